"""The exports of labelling tools, whose fields do not all mean what they seem to.

A tool is one row of `TOOLS`: how to recognize its export, and how to rewrite each record.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from es_features.corpus.columns import plain, text_names
from es_features.corpus.formats.batches import Batch
from es_features.corpus.formats.records import Record, from_records, records_of
from es_features.corpus.settings import DataSettings
from es_features.models.label_keys import label_key

_TEXT_NAMES = text_names(DataSettings())


class Tool(NamedTuple):
    note: str
    recognizes: Callable[[Batch], bool]
    rewrite: Callable[[Record], Record]


def _is_prodigy(batch: Batch) -> bool:
    if "answer" not in batch or not ("label" in batch or "accept" in batch):
        return False
    answers = [label_key(a) for a in batch["answer"] if isinstance(a, str) and a]
    return 2 * sum(answer in ("accept", "reject", "ignore") for answer in answers) > len(answers)


def _prodigy(record: Record) -> Record:
    """`label` is the question that was asked, and `accept` lists the options that were chosen."""
    answer = label_key(record.get("answer") or "ignore")
    label = record.get("accept", record.get("label")) if answer == "accept" else None
    chosen = {"accept": label} if "accept" in record else {}
    return record | chosen | {"label": label, "answer": None if answer == "ignore" else answer}


def _is_label_studio(batch: Batch) -> bool:
    return {"data", "annotations"} <= {name.partition(".")[0] for name in batch}


def _label_studio(task: Record) -> Record:
    """Each question becomes a field, with the answer that most annotators gave."""
    annotations = [a for a in _objects(task.get("annotations")) if not a.get("was_cancelled")]
    votes: dict[str, Counter[str]] = {}
    for annotation in [a for a in annotations if a.get("ground_truth")] or annotations:
        for result in _objects(annotation.get("result")):
            for value in _objects(result.get("value")):
                answer = value.get("choices") or value.get("rating") or value.get("number")
                if answer and "start" not in value:  # A span's label is not the document's.
                    vote = sorted(map(str, answer)) if isinstance(answer, list) else answer
                    question = str(result.get("from_name", "label"))
                    votes.setdefault(question, Counter())[json.dumps(vote)] += 1
    answers = {}
    for question, counts in votes.items():
        [(vote, count)] = counts.most_common(1)
        answers[question] = json.loads(vote) if 2 * count > counts.total() else None
    if "annotations" in task:  # data.label may name the answers by their dotted path.
        choices = [c for answer in answers.values() if isinstance(answer, list) for c in answer]
        answers["annotations.result.value.choices"] = choices or None
    data = next(iter(_objects(task.get("data"))), {})
    return {name: data[name] for name in data if plain(name) in _TEXT_NAMES} | task | answers


def _label_studio_min(task: Record) -> Record:
    """One choice is written as a string, and several as an object that holds their list."""
    return {
        name: value["choices"] if type(value) is dict and value.keys() == {"choices"} else value
        for name, value in task.items()
    }


def _objects(value: Any) -> list[Record]:
    return [item for item in (value if type(value) is list else [value]) if type(item) is dict]


TOOLS = [
    Tool("Prodigy's export, where only an accepted label counts", _is_prodigy, _prodigy),
    Tool(
        "Label Studio's export, where most annotators must agree", _is_label_studio, _label_studio
    ),
    Tool(
        "Label Studio's short export",
        lambda batch: any(name.partition(".")[2] == "choices" for name in batch),
        _label_studio_min,
    ),
]


def rewritten(batches: Iterator[Batch], notes: list[str]) -> Iterator[Batch]:
    """The batches of a file, rewritten if the first one shows that a tool exported it."""
    if (first := next(batches, None)) is None:
        return
    batches = chain([first], batches)
    if tool := next((tool for tool in TOOLS if tool.recognizes(first)), None):
        notes.append(tool.note)
        batches = from_records(tool.rewrite(r) for batch in batches for r in records_of(batch))
    yield from batches


def hugging_face_classes(
    metadata: dict[str, str], schema: pl.Schema, settings: DataSettings
) -> list[pl.Expr]:
    """Expressions that name the classes in each ClassLabel column of a Parquet file.

    The file holds their numbers, and -1 for no label. Its `metadata` holds their names.
    """
    try:
        features = dict(json.loads(metadata["huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return []
    found = []
    for column, kind in schema.items():
        items = [outer.get("feature", outer) for outer in _objects(features.get(column))]
        for feature in (item for item in _objects(items) if item.get("_type") == "ClassLabel"):
            names = [] if settings.task == "regression" else feature.get("names") or []
            named = {"-1": None} | {str(i): str(name) for i, name in enumerate(names)}
            cells = pl.element() if kind.is_nested() else pl.col(column)
            cells = cells.cast(pl.String).replace(named)
            lists = pl.col(column).cast(pl.List(pl.String))
            found.append(lists.list.eval(cells) if kind.is_nested() else cells)
    return found
