"""The test documents on which the model is furthest from the label."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from es_features.kernels.arrays import Floats
from es_features.models.explanations.explanation import Explanation, explain
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.tasks import Classes, Tags, Task
from es_features.reports.written import read_texts
from es_features.store.index import LocalIndex

_SHOWN = 6
_LONGEST_TEXT = 50_000  # characters, since a book would swamp the page
_LISTED = 100  # terms of an explanation, which allows ten tags


class Mistake(NamedTuple):
    id: str
    label: Any
    predicted: Any
    text: str
    why: Explanation | None


def find_mistakes(
    model: TextModel, index: LocalIndex, test: pl.DataFrame, labels: list[Any], decisions: Floats
) -> list[Mistake]:
    """Worst first. `test` has each document's `id`, and its `row` in the index."""
    severity = _severity(model.task, labels, decisions)
    worst = np.argsort(-severity, kind="stable")[:_SHOWN]
    worst = worst[severity[worst] > 0]
    rows = sorted(test["row"][worst])
    texts = dict(zip(rows, read_texts(index, rows), strict=True))
    mistakes = []
    predictions = model.task.verdicts(decisions[worst]).labels
    for i, predicted in zip(worst.tolist(), predictions, strict=True):
        text, why = texts[test["row"][i]], None
        if len(text) > _LONGEST_TEXT:
            text = text[:_LONGEST_TEXT] + "…"
        elif isinstance(model, SkipGramModel):
            why = explain(model, text, truth=labels[i], limit=_LISTED)
        mistakes.append(Mistake(test["id"][i], labels[i], predicted, text, why))
    return mistakes


def _severity(task: Task, labels: list[Any], decisions: Floats) -> Any:
    """Zero where the model is right, and else higher the surer or further off it is."""
    truth = task.encode(labels)
    if isinstance(task, Classes):
        has_rivals = task.n_outputs > 1 and task.link != "none"
        scores = task.probabilities(decisions) if has_rivals else decisions
        sureness = np.abs(scores[:, 0]) if task.n_outputs == 1 else scores.max(axis=1)
        return (task.winners(decisions) != truth) * (1 + sureness - sureness.min(initial=0))
    if isinstance(task, Tags):
        # A tag that is wrongly given counts as worse than any that is missed.
        given, chances = task.chosen(decisions), task.probabilities(decisions)
        return ((given != truth) * np.where(given, 1 + chances, 1 - chances)).max(axis=1)
    return np.abs(task.predict(decisions) - truth)
