"""Matching a vocabulary against one run of rows, and checking what comes back."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from es_features.arrays import Ints, runs
from es_features.cluster.matcher import msearch
from es_features.cluster.matcher.counts import Ask, Counts, count
from es_features.cluster.matcher.plan import Plan
from es_features.cluster.matcher.spool import Columns, Spool
from es_features.cluster.published import queries
from es_features.cluster.published.index import ClusterIndex
from es_features.compiled import kernel
from es_features.errors import UserError
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.score import match_weight, score

SAMPLE = 100  # documents whose every value is worked out again locally
FILTER_ROWS = 4_000  # a longer filter costs the server more than it saves
BATCH_HITS = 200_000


class Window:
    """Rows that are matched together. `df`, if given, is each column's training hits there."""

    def __init__(self, index: ClusterIndex, plan: Plan, rows: range, df: Ints | None) -> None:
        self._index, self._plan, self._rows, self._df = index, plan, rows, df
        self._filter = b"" if rows == index.all_rows else queries.within(rows)
        self._expected = plan.share * len(rows)
        self._lengths = index.lengths(rows)
        random = np.random.default_rng(rows.start)
        sample = np.sort(random.choice(len(rows), min(SAMPLE, len(rows)), replace=False))
        self._sampled = np.zeros(len(rows), bool)
        self._sampled[sample] = True
        self._sample = sample + rows.start
        self._truth = Scanner(plan.vocabulary).rows(index.documents(self._sample)).csr().tocsc()

    def fill(self, spool: Spool) -> Iterator[int]:
        """Append the columns that `spool` lacks, yielding how many each time."""
        for n in np.unique(self._plan.n):  # upwards, so that parents' rows can filter
            todo = (self._plan.n == n) & (self._plan.columns[1:] > spool.columns)
            known = spool.read()
            work = partial(self._batch, known.rows, np.append(0, np.cumsum(known.sizes)))
            for columns in self._index.connection.map(work, self._batches(np.flatnonzero(todo))):
                spool.append(columns)
                yield len(columns.sizes)

    def asks(self, entries: Ints) -> list[Ask]:
        """Unfiltered questions for entries of equal n."""
        sizes = (1.5 * self._expected[entries] + 20).astype(np.int64).tolist()
        slops = self._plan.slop[entries].tolist()
        return [
            Ask(clauses, distinct, slop, self._filter, size)
            for (clauses, distinct), slop, size in zip(
                self._plan.clauses(entries), slops, sizes, strict=True
            )
        ]

    def _batches(self, entries: Ints) -> Iterator[Ints]:
        least = -(-BATCH_HITS // msearch.request_size(self._index))
        load = np.maximum(self._expected[entries].astype(np.int64), least)
        return (entries[slice(*run)] for run in runs(np.append(0, load.cumsum()), BATCH_HITS))

    def _batch(self, known: Ints, bounds: Ints, entries: Ints) -> Columns:
        """The checked columns of consecutive entries of equal n."""
        column, found = self._score(entries, self._count(known, bounds, entries))
        self._check(self._plan.columns[entries[0]], column, found)
        return found

    def _count(self, known: Ints, bounds: Ints, entries: Ints) -> Counts:
        """Ask the cluster, only about the rows where a gram's parents are `known` to match."""
        plan, asks = self._plan, self.asks(entries)
        filters = np.empty((len(entries), FILTER_ROWS), np.int32)
        sizes = _candidates(known, bounds, plan.parents[entries], filters)
        for i, size in enumerate(sizes.tolist()):
            if size > 0:
                asks[i] = asks[i]._replace(only=queries.among(filters[i, :size]), size=size + 1)
        asked = np.flatnonzero(sizes)  # without candidates there is nothing to ask
        owner, row, by_gap = count(self._index, [asks[i] for i in asked])
        owner = asked[owner]
        inside = (row >= self._rows.start) & (row < self._rows.stop)
        if not inside.all() or (np.diff(owner << 32 | row) <= 0).any():
            raise self._wrong("rows that were not asked for")
        return Counts(owner, row, by_gap)

    def _score(self, entries: Ints, counts: Counts) -> tuple[Ints, Columns]:
        """The entries' columns, and which of them each score is in."""
        plan, (owner, row, by_gap) = self._plan, counts
        bounds = plan.columns[entries[0] : entries[-1] + 2]
        entry = np.repeat(np.arange(len(entries)), np.diff(bounds))
        starts = np.searchsorted(owner, np.arange(len(entries) + 1))
        slops = plan.vocabulary.slop[bounds[0] : bounds[-1]].astype(np.int64)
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
        return column, Columns(sizes, row.astype(np.int32), scores)

    def _check(self, first: int, column: Ints, found: Columns) -> None:
        columns = slice(first, first + len(found.sizes))
        if self._df is not None:
            training = column[found.rows < self._index.span("train").stop]
            if (np.bincount(training, minlength=len(found.sizes)) != self._df[columns]).any():
                raise self._wrong("hits that differ from the mined document frequencies")
        truth = self._truth[:, columns].tocoo()
        sampled = self._sampled[found.rows - self._rows.start]
        if not (
            np.array_equal(column[sampled], truth.col)
            and np.array_equal(found.rows[sampled], self._sample[truth.row])
            # Lucene sums in float32, which drifts over many thousand matches in one document.
            and np.allclose(found.scores[sampled], truth.data, rtol=1e-4, atol=0)
        ):
            raise self._wrong("scores that differ from a sample worked out here")

    def _wrong(self, what: str) -> UserError:
        return UserError(
            f'index {self._index.name} returned {what}: run again, or set features.matcher = "scan"'
        )


@kernel
def _candidates(rows: Ints, bounds: Ints, parents: Ints, out: Ints) -> Ints:
    """Per gram, put the rows that its parent columns share in `out`. -1 means too many to list."""
    sizes = np.full(len(parents), -1)
    for i in range(len(parents)):
        few, many = max(parents[i, 0], parents[i, 1]), min(parents[i, 0], parents[i, 1])
        if few < 0:
            continue
        if many < 0:
            many = few
        if bounds[few + 1] - bounds[few] > bounds[many + 1] - bounds[many]:
            few, many = many, few
        size, low = 0, bounds[many]
        for row in rows[bounds[few] : bounds[few + 1]]:
            high = bounds[many + 1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
            if low < bounds[many + 1] and rows[low] == row:
                if size == out.shape[1]:
                    size = -1
                    break
                out[i, size] = row
                size += 1
        sizes[i] = size
    return sizes
