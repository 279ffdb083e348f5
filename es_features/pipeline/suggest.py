"""List the unlabeled documents that are most worth labelling next."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from es_features.corpus.cells import as_strings
from es_features.corpus.columns import plain
from es_features.corpus.locate import as_cell
from es_features.corpus.overlay import read_batches
from es_features.errors import UserError, printable
from es_features.job import Job
from es_features.pipeline.freshness import check_data
from es_features.pipeline.pool import MOST_DOCUMENTS, Collection, Pool, Round
from es_features.pipeline.predictions import predictions

_MOST = MOST_DOCUMENTS // 2  # More would leave little to choose between.
log = logging.getLogger(__name__)


def suggest(job: Job, count: int, *, required: bool = False) -> pl.DataFrame:
    """id, an empty label, suggested, probability and text. See `check_data` for `required`."""
    if not 1 <= count <= _MOST:
        raise UserError(f"--count must be from 1 to {_MOST:,}.")
    collection = Collection(job)
    check_data(job, collection.index.meta, required=required)
    labels = collection.labels()
    if job.data.labels and not Path(job.data.labels).expanduser().exists():
        labels.notes.append(f"{job.data.labels} does not exist yet, so it adds no label")
    for note in labels.notes:
        log.info("%s", printable(note))
    labeled = collection.labeled(labels)
    if not len(collection.open_rows(labeled)):
        raise UserError(
            "Every document has a label, or is a copy of one that has. Add data.unlabeled, or "
            "use `es-features audit` to check the labels."
        )
    passed = np.zeros_like(labeled)
    now = Round(pool := Pool(collection, labeled, passed, 2 * count), labels)
    rows = now.choose(count, passed)
    table = pl.DataFrame({"id": pool.rows["id"][rows], "text": [pool.texts[row] for row in rows]})
    nothing = pl.lit(None, pl.String)
    table = table.with_columns(suggested=nothing, probability=pl.lit(None, pl.Float64))
    if now.model:
        answers = predictions(now.model.task, now.model.decide(rows))
        table = table.with_columns(answers.rename({"label": "suggested"}))
    log.info(
        "Chose %s documents, %s of them at random so that the model can be scored. Fill in "
        "`label`, keep the other columns, and name the file in data.labels",
        f"{len(rows):,}",
        f"{pool.reserved[rows].sum():,}",
    )
    text = as_cell(pl.col("text"))
    return table.select("id", nothing.alias("label"), "suggested", "probability", text=text)


def refuse_filled_in(output: Path, job: Job) -> None:
    """The last round's table may have been filled in, and not yet be named in data.labels."""
    has_labels = False
    with suppress(UserError, OSError):  # It is not a table of labels.
        has_labels = any(
            as_strings(name, cells, " ").str.contains(r"\S").any()
            for batch in read_batches(output.expanduser(), job.data)
            for name, cells in batch.items()
            if plain(name) == "label"
        )
    if has_labels:
        raise UserError(f"--output {output} holds labels. Choose another, or delete it first.")
