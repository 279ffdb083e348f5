"""Weigh a job's raw scores, and write them in the formats that other programs read."""

import logging
from collections.abc import Iterator

import numpy as np
import polars as pl

from es_features.errors import UserError
from es_features.job import Job
from es_features.kernels.arrays import Flags
from es_features.kernels.matrix import Rows, stack
from es_features.kernels.threads import in_threads, run_all
from es_features.models.records import parse_keywords
from es_features.models.training import document_hashes
from es_features.pipeline.keys import export_key
from es_features.pipeline.training import Stored, holdout_of, own_labels, targets_of
from es_features.skipgrams.settings import SHORT_N
from es_features.store import export as formats
from es_features.store import folder
from es_features.store.scores import MATCHED, ROWS, Scores

log = logging.getLogger(__name__)


def export(job: Job) -> None:
    stored, path = Stored(job, Scores(job.out / "scores")), job.out / "features"
    scores, weighting = stored.scores, job.features.weighting
    key = export_key(job, scores.folder.key, stored.meta)
    if folder.is_fresh(path, key):
        log.info("features: fresh")
        return
    with folder.writing(path, "features", key) as draft:
        values, matrices = sum(scores.meta["values"].values()), _Matrices(stored)
        vocabulary, rows = matrices.vocabulary, matrices.rows
        draft.meta |= {"scores": scores.folder.key, "weighting": weighting}
        draft.meta["index"] = {"key": stored.meta["key"]}
        draft.meta |= {name: stored.meta.get(name) for name in ("analysis", "text", "id")}
        vocabulary.write(draft)
        formats.write_parquet(rows, draft.path / ROWS)

        def write(name: str) -> None:
            if name == "vocabulary":
                formats.write_parquet(vocabulary.table(), draft.path / "vocabulary.parquet")
            else:
                matrix = vocabulary.weigh(matrices.whole(name), weighting)
                formats.write_npz(matrix, draft.path / f"{name}.npz")

        run_all(write, ["vocabulary", *(MATCHED if formats.fits(values) else [])])
        if not formats.fits(values):
            log.info("features: too large for .npz files; see %s", scores.folder.path)
        if job.features.libsvm:
            classes = sorted(rows["label"].drop_nulls().unique())
            draft.json("libsvm-classes", classes)
            number = {label: i for i, label in enumerate(classes)}
            for split in MATCHED:
                blocks = (vocabulary.weigh(b, weighting) for b in matrices.blocks(split))
                y = [number.get(label, -1) for label in rows.filter(split=split)["label"]]
                formats.write_libsvm(blocks, y, draft.path / f"{split}.libsvm")
    log.info("features: %s columns in %s", f"{len(vocabulary):,}", path)


class _Matrices:
    """The raw scores of the two splits.

    With no test documents, a share of the training rows becomes the test matrix. Each column's df
    is then counted again without those rows, and the columns are chosen again, as if only the
    remaining rows had been mined.
    """

    def __init__(self, stored: Stored) -> None:
        scores, (rows, _) = stored.scores, own_labels(stored.job, stored.scores)
        self.vocabulary, self._held = scores.vocabulary, _held_out(stored)
        self._matrices = {split: scores.matrix(split) for split in MATCHED}
        rows = rows.filter(pl.col("split").is_in(MATCHED)).drop("row", "picked")
        if self._held.any():
            df = self.vocabulary.df.copy()
            for block in self._flagged(self._held):
                np.subtract.at(df, block.indices, np.int32(1))
            mining, n = scores.meta["features"], self.vocabulary.n[self.vocabulary.gram]
            least = np.maximum(
                scores.meta["min_df"], 2 * (n > SHORT_N) * (mining["min_df"] == "auto")
            )
            kept = df >= least
            if mining["drop_redundant"]:
                kept[1:] &= (np.diff(self.vocabulary.gram) != 0) | (np.diff(df) > 0)
            self._columns, left = (
                np.flatnonzero(kept),
                self.vocabulary.n_documents - self._held.sum(),
            )
            self.vocabulary = self.vocabulary.recounted(df, int(left)).select(self._columns)
            test = rows.filter(self._held).with_columns(split=pl.lit("test"))
            rows = pl.concat([rows.filter(~self._held), test])
        self.rows = rows.cast({"length": pl.Int64})

    def whole(self, split: str) -> Rows:
        if not self._held.any():
            return self._matrices[split]
        return stack(self.blocks(split), len(self.rows.filter(split=split)), len(self.vocabulary))

    def blocks(self, split: str) -> Iterator[Rows]:
        if not self._held.any():
            return self._matrices[split].blocks()
        narrow = self._matrices["train"].narrower(self._columns)
        return in_threads(narrow, self._flagged(self._held if split == "test" else ~self._held))

    def _flagged(self, flags: Flags) -> Iterator[Rows]:
        done = 0
        for block in self._matrices["train"].blocks():
            if (part := flags[done : (done := done + len(block))]).any():
                yield block.select(part)


def _held_out(stored: Stored) -> Flags:
    rows, kind = own_labels(stored.job, stored.scores)
    rows = rows.filter(split="train")
    if not (holdout := holdout_of(stored.meta)):
        return np.zeros(len(rows), bool)
    hashes = document_hashes(stored.tokens("train").rows(0, len(rows)), parse_keywords(rows))
    try:
        return targets_of(rows, kind, hashes).held_out(holdout)
    except UserError:  # Matrices need no valid labels. `train` will report what is wrong.
        return np.zeros(len(rows), bool)
