"""Read a labeled file in the same way as a model's training data was read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from es_features.corpus.columns import Columns, listed
from es_features.corpus.documents import Reader, opened, rebatched
from es_features.corpus.labels import label_rows, names_in, require_known
from es_features.corpus.settings import DataSettings, as_list
from es_features.corpus.sources import naming
from es_features.errors import UserError


def read_labeled(
    path: str,
    settings: DataSettings,
    task: str,
    classes: Sequence[str],
    reading: Mapping[str, Any] | None = None,
    notes: list[str] | None = None,
) -> Iterator[pl.DataFrame]:
    """Batches of `id, text, label` and any `keywords`, without neutral ratings. Null is no label.

    `classes` are the model's classes or tags. `reading` holds the settings that training used,
    which apply wherever `settings` has none. Lines about what was read are added to `notes` before
    the first batch is yielded.
    """
    reading, notes = reading or {}, [] if notes is None else notes
    if settings.task not in ("auto", task):
        raise UserError(f"The model's task is {task}. Unset data.task.")
    unset = [key for key in ("missing", "decimal") if getattr(settings, key) is None]
    update = {key: reading.get(key) for key in unset} | {"task": task, "group": None}
    update["keywords"] = reading.get("keywords")
    like = Columns(*(as_list(reading.get(role)) for role in ("text", "id", "label", "rating")))
    settings = settings.model_copy(update=update)
    reader = Reader(settings, like)
    with opened(path, "test", settings) as sources:
        # What a cell means can depend on the last row, so the labels get a pass of their own.
        cells = [
            f.select("label", "rating", "file") for s in sources for f in reader.read(s, notes)
        ]
        with naming(sources[0].name):
            if not cells:
                raise UserError("there are no documents in it")
            scale = reading.get("rating_scale")
            rows = label_rows(pl.concat(cells), settings, notes, classes, scale).rows
            if not rows["label"].count():
                raise no_labels(reader.names, rows["neutral"].any())
            require_known(names_in(rows, task), classes)
        if neutral := rows["neutral"].sum():
            notes.append(f"{neutral:,} neutral ratings dropped")
        start = 0
        frames = (f.select("id", "text", "^keywords$") for s in sources for f in reader.read(s))
        for frame in rebatched(frames):
            labels = rows.slice(start, frame.height).select("label", "neutral")
            start += frame.height
            if (kept := frame.hstack(labels).filter(~pl.col("neutral"))).height:
                yield kept.drop("neutral")


def no_labels(names: Sequence[str], all_neutral: bool = False) -> UserError:
    if all_neutral:
        return UserError(
            "there are no documents, as every rating is neutral; "
            "set data.task=regression to keep them"
        )
    if not names:
        return UserError("it has no labels, and no columns; if it is a table, set data.format")
    return UserError(f"it has no labels; set data.label or data.rating to one of {listed(names)}")
