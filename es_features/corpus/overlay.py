"""The file in data.labels, laid over the documents' own labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from es_features.corpus.cells import LIST, as_strings, filled
from es_features.corpus.columns import listed, plain
from es_features.corpus.export import unguarded
from es_features.corpus.fingerprint import fingerprint
from es_features.corpus.formats.batches import Batch, Repeated
from es_features.corpus.formats.files import read_file
from es_features.corpus.journal import journal_of, lost_rows
from es_features.corpus.labels import label_rows, names_in
from es_features.corpus.locate import locate
from es_features.corpus.numbers import parse_number
from es_features.corpus.sample import in_random_sample
from es_features.corpus.settings import DataSettings
from es_features.corpus.sources import naming, sources_of
from es_features.corpus.task import refuse_lists
from es_features.errors import UserError
from es_features.models.label_keys import label_key

_COLUMNS = ("id", "label", "text", "chosen", "entry")


class Overlaid(NamedTuple):
    #: `label` and `picked` for each document of the index, in order. A picked document was labelled
    #: because a model asked for it, so it is no part of a random sample.
    rows: pl.DataFrame
    task: str
    notes: list[str]


def labels_digest(settings: DataSettings) -> str | None:
    """A hash of the labels file, or None if the job has none or it does not exist yet."""
    return fingerprint(DataSettings(train=settings.labels)) if _exists(settings) else None


def require_labels_file(settings: DataSettings) -> None:
    if not _exists(settings):
        raise UserError(f"{settings.labels} does not exist. Correct data.labels, or unset it.")


def lay_over(
    documents: pl.LazyFrame,
    index_meta: dict[str, Any],
    settings: DataSettings,
    *,
    missing_ok: bool = False,
) -> Overlaid:
    """The labels to train on. `documents` has `id, split, label`, and `text` if that is at hand.

    With `missing_ok`, a file that does not exist yet counts as empty.
    """
    own = documents.select("label").collect().with_row_index("row")
    if not settings.labels or (missing_ok and not _exists(settings)):
        return Overlaid(own.select("label", picked=False), _task_of(index_meta), [])
    require_labels_file(settings)
    notes: list[str] = []
    [source, *others] = sources_of(settings.labels, "train", "auto")
    with naming(settings.labels):
        files = [file.path for part in (source, *others) for file in part.files]
        given = pl.concat([frame for file in files for frame in _read(file, settings)])
        if (journal := journal_of(Path(settings.labels).expanduser())).exists():
            if (lost := lost_rows(given, pl.concat(_read(journal, settings)))).height:
                notes.append(f"it lacks {lost.height:,} labels from `annotate`; {journal} has them")
            given = given.vstack(lost)
        given, task = _interpreted(given, own, index_meta, settings, notes)
        # Where an earlier release did not record it, ids are row numbers unless a column gave them.
        numbered = index_meta.get("numbered", not index_meta.get("id"))
        given = locate(given, documents, numbered, Path(settings.labels).expanduser(), notes)
    latest = given.group_by("row").agg(
        new=pl.col("label").last(),
        chosen=pl.col("chosen").drop_nulls().last().str.to_lowercase(),
        suggested=pl.col("suggested").first(),  # A later correction does not change how it came.
        text=pl.col("text").first(),
    )
    latest = _with_random_rows(latest, documents)
    rows = own.join(latest, on="row", how="left", maintain_order="left")
    had_none, new = pl.col("label").is_null(), pl.col("new")
    added, changed = rows.select(
        added=(had_none & new.is_not_null()).sum(), changed=(new != pl.col("label")).sum()
    ).row(0)
    picked = pl.coalesce(pl.col("chosen") != "random", pl.col("suggested") & had_none, False)
    rows = rows.select(label=pl.coalesce(new, "label"), picked=picked)
    notes.insert(0, f"{added:,} labels added and {changed:,} changed")
    if unseen := sorted(set(names_in(rows, task)) - set(names_in(own, task))):
        kind = "tags" if task == "multilabel" else "classes"
        notes.append(f"{len(unseen):,} new {kind}: {listed(unseen)}")
    return Overlaid(rows, task, [f"{settings.labels}: {note}" for note in notes])


def as_read(
    cells: list[str], own: pl.Series, index_meta: dict[str, Any], settings: DataSettings
) -> tuple[str | None, str]:
    """The label that a file with these label `cells` would give its last row, and the task."""
    given = pl.DataFrame({"label": cells}).with_row_index("line")
    rows, task = _interpreted(given, own.to_frame(), index_meta, settings, [])
    return rows.filter(line=len(cells) - 1)["label"].first(), task  # type: ignore[return-value]


def _with_random_rows(latest: pl.DataFrame, documents: pl.LazyFrame) -> pl.DataFrame:
    """Set `chosen` for the rows of a table from `suggest` that it drew at random."""
    asked = latest.filter(pl.col("chosen").is_null(), "suggested").select("row", "text")
    if asked.height and "text" in documents.collect_schema():
        own = documents.with_row_index("row").filter(pl.col("row").is_in(asked["row"].implode()))
        asked = asked.vstack(own.select("row", "text").collect())
    # If a text has been edited since, in the table or at its source, both versions must qualify.
    asked = asked.drop_nulls()
    drawn = asked.with_columns(in_random_sample(asked["text"])).filter(
        pl.col("random").all().over("row")
    )
    is_drawn = pl.col("row").is_in(drawn["row"].implode())
    return latest.with_columns(chosen=pl.when(is_drawn).then(pl.lit("random")).otherwise("chosen"))


def _exists(settings: DataSettings) -> bool:
    return bool(settings.labels and Path(settings.labels).expanduser().exists())


def _task_of(index_meta: dict[str, Any]) -> str:
    return str(index_meta.get("task", "multiclass"))  # Format 1 knew only classes.


def read_batches(file: Any, settings: DataSettings) -> Iterator[Batch]:
    """The columns of a labels file, as they are written."""
    # The job's format, columns and encoding describe its documents, so they do not apply here.
    reading = DataSettings(text="id", label="label", max_document_chars=settings.max_document_chars)
    for batch in read_file(file, reading, []):
        if not {"id", "label"} <= set(map(plain, batch)):
            raise UserError(f"it needs the columns id and label, and has {listed(list(batch))}")
        yield batch


def _read(file: Any, settings: DataSettings) -> list[pl.DataFrame]:
    """`_COLUMNS` as strings, and whether the file has a `suggested` column."""
    schema: dict[str, Any] = dict.fromkeys(_COLUMNS, pl.String) | {"suggested": pl.Boolean}
    frames = [pl.DataFrame(schema=schema)]
    for batch in read_batches(file, settings):
        names = {plain(name): name for name in batch}
        cells = dict.fromkeys(_COLUMNS, pl.lit(None, pl.String))
        for role in names.keys() & _COLUMNS:
            if isinstance(values := batch[names[role]], Repeated):
                raise UserError(f"several columns are named {names[role]!r}; rename all but one")
            strings = as_strings(role, values, LIST if role == "label" else "\n")
            cells[role] = filled(unguarded(strings) if role == "label" else strings)
        frames.append(
            pl.select(*(cells[role].alias(role) for role in cells), suggested="suggested" in names)
        )
    return frames


def _interpreted(
    given: pl.DataFrame,
    own: pl.DataFrame,
    index_meta: dict[str, Any],
    settings: DataSettings,
    notes: list[str],
) -> tuple[pl.DataFrame, str]:
    """The rows that give a label, written as the index would hold it, and the task."""
    task, reading = _task_of(index_meta), index_meta.get("reading") or {}
    known = names_in(own, task)
    unset = [key for key in ("missing", "decimal") if getattr(settings, key) is None]
    update = {key: reading.get(key) for key in unset}
    if own["label"].count() or task != "multiclass":  # Or else the file decides the task.
        if settings.task not in ("auto", task):
            raise UserError(f"the index holds labels for data.task={task}; run `index` again")
        update["task"] = task
    if known and task == "multiclass":
        new = {c for c in given["label"].drop_nulls() if not c.startswith(LIST)} - set(known)
        if index_meta.get("rated") and (stars := sorted(filter(parse_number, new))):
            raise UserError(f"the ratings were read as neg and pos; write those, not {stars[0]!r}")
        if settings.task == "auto":
            refuse_lists(new, known)
    # The documents that the file leaves out count as unlabeled rows when the task is chosen.
    rows = given.vstack(given.clear(max(0, own.height - given.height)))
    rows = rows.with_columns(rating=pl.lit(None, pl.String), file=pl.lit(settings.labels))
    # A class is spelled as the documents spell it, or else as data.classes does.
    own_keys = set(map(label_key, known))
    known += [name for name in settings.classes or () if label_key(name) not in own_keys]
    rows, task, _ = label_rows(rows, settings.model_copy(update=update), notes, known)
    return rows.drop_nulls("label").select(given.columns), task
