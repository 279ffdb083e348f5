"""Matching a vocabulary against one run of rows, and checking what comes back."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from es_features.cluster.client.failures import WrongReply
from es_features.cluster.matcher.candidates import Known
from es_features.cluster.matcher.counts import Counts, count
from es_features.cluster.matcher.plan import Plan
from es_features.cluster.matcher.spool import SparseColumns, Spool
from es_features.cluster.published.index import ClusterIndex
from es_features.kernels.arrays import Ints, runs
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.score import match_weight, score

SAMPLE = 100  # documents that are also scored locally, to check the cluster's answers
BATCH_GRAMS = 2_000
BATCH_HITS = 200_000


class Window:
    """Rows that are matched together. `df`, if given, is each column's training hits there."""

    def __init__(self, index: ClusterIndex, plan: Plan, rows: range, df: Ints | None) -> None:
        self._index, self._plan, self._rows, self._df = index, plan, rows, df
        self._lengths = index.lengths(rows)
        random = np.random.default_rng(rows.start)
        sample = np.sort(random.choice(len(rows), min(SAMPLE, len(rows)), replace=False))
        self._sampled = np.zeros(len(rows), bool)
        self._sampled[sample] = True
        self._sample = sample + rows.start
        self._truth = Scanner(plan.vocabulary).rows(index.documents(self._sample)).csr().tocsc()

    def fill(self, spool: Spool) -> Iterator[int]:
        """Append the columns that `spool` lacks, yielding how many each time."""
        for n in np.unique(self._plan.n):  # Short grams come first: their hits bound longer ones.
            todo = (self._plan.n == n) & (self._plan.columns[1:] > spool.columns)
            for columns in self.match(self.batches(np.flatnonzero(todo)), spool.read()):
                spool.append(columns)
                yield len(columns.sizes)

    def batches(self, entries: Ints) -> list[Ints]:
        hits = (self._plan.share[entries] * len(self._rows)).astype(np.int64)
        load = np.maximum(hits, BATCH_HITS // BATCH_GRAMS)
        return [entries[slice(*run)] for run in runs(np.append(0, load.cumsum()), BATCH_HITS)]

    def match(self, batches: list[Ints], parents: SparseColumns) -> Iterator[SparseColumns]:
        """The checked columns of each batch of entries of equal n, given their parents' columns."""
        starts = np.append(0, np.cumsum(parents.sizes))
        known = Known(starts, *parents[1:], self._plan.spans, self._rows.start, self._lengths)
        return self._index.connection.map(partial(self._batch, known), batches)

    def _batch(self, known: Known, entries: Ints) -> SparseColumns:
        plan, rows = self._plan, self._rows
        grams = plan.describe(entries, len(rows))
        counts = count(self._index, rows, grams, plan.slop[entries], known, plan.parents[entries])
        column, found = self._score(entries, counts)
        self._check(plan.columns_of(entries)[0], column, found)
        return found

    def _score(self, entries: Ints, counts: Counts) -> tuple[Ints, SparseColumns]:
        """The entries' columns, and which of them each score is in."""
        plan, (owner, row, by_gap) = self._plan, counts
        columns, entry = plan.columns_of(entries)
        starts = np.searchsorted(owner, np.arange(len(entries) + 1))
        slops = plan.vocabulary.slop[columns].astype(np.int64)
        weights = match_weight(int(plan.n[entries[0]]), np.arange(by_gap.shape[1]))
        frequency = np.cumsum(by_gap * weights, axis=1)

        # Lay each gram's hits out once per column, then drop those that need a wider slop.
        repeats = np.diff(starts)[entry]
        column = np.repeat(np.arange(len(entry)), repeats)
        hit = np.arange(len(column)) + (starts[entry + 1] - np.cumsum(repeats))[column]
        values = frequency[hit, slops[column]]
        keep = values > 0
        column, row = column[keep], row[hit[keep]]
        scores = score(values[keep], self._lengths[row - self._rows.start]).astype(np.float32)
        sizes = np.bincount(column, minlength=len(entry)).astype(np.int32)
        return column, SparseColumns(sizes, row.astype(np.int32), scores)

    def _check(self, columns: Ints, column: Ints, found: SparseColumns) -> None:
        if self._df is not None:
            training = column[found.rows < self._index.span("train").stop]
            if (np.bincount(training, minlength=len(found.sizes)) != self._df[columns]).any():
                raise WrongReply(
                    self._index.name, "hits that differ from the mined document frequencies"
                )
        truth = self._truth[:, columns].tocoo()
        sampled = self._sampled[found.rows - self._rows.start]
        if not (
            np.array_equal(column[sampled], truth.col)
            and np.array_equal(found.rows[sampled], self._sample[truth.row])
            # Lucene sums in float32, which drifts over many thousand matches in one document.
            and np.allclose(found.scores[sampled], truth.data, rtol=1e-4, atol=0)
        ):
            raise WrongReply(self._index.name, "scores that differ from a sample worked out here")
