"""Choose the documents that are most worth labelling next.

The method is uncertainty herding (Bae, Oliveira and Sutherland 2025). A document is covered as far
as it resembles a labeled one. Each pick is the document that adds the most coverage, where a
document counts for more the nearer it lies to one of the model's boundaries.
"""

import heapq
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.default.quick import QuickModel
from es_features.models.splits import RANDOM_EVERY, shuffled
from es_features.models.training import TrainingSet

# Held-out parts of training sets chose the next three.
_COVERING_LABELS = 100  # With fewer, the model's boundaries say too little to follow.
_CANDIDATES = 2000  # the documents that are compared with each other for one run of picks
_RANK_POWER = 3  # A document counts by this power of the share of documents that are surer.
_RUN = 200  # the most picks from one set of candidates
_DENSE_LEMMAS = 200  # The commonest lemmas fill a product, so a dense one is quicker for them.
_BATCH = 5000  # rows


class Points(NamedTuple):
    """A unit vector for each document. Its first columns are `dense`, and the rest `sparse`."""

    dense: Floats
    sparse: Any

    @classmethod
    def of(cls, training: TrainingSet) -> Self:
        """The encoder's vectors if there are any, or else the idf of each document's lemmas."""
        if training.encoder and training.documents.texts:
            vectors = training.encoder.cached(training.documents.texts)
            return cls(vectors, csr_array((len(vectors), 0), dtype=np.float32))
        df = training.vocabulary.df[: training.skipgrams.unigrams.n_columns]
        shared = np.flatnonzero(df > 1)
        rows = csr_array(training.scores.columns(shared).csr())
        rows.data = np.log((rows.shape[0] + 1) / df[shared]).astype(np.float32)[rows.indices]
        rows.data /= np.repeat(np.sqrt((rows * rows).sum(axis=1)), np.diff(rows.indptr))
        common, rare = np.split(np.argsort(-df[shared], kind="stable"), [_DENSE_LEMMAS])
        return cls(rows[:, common].toarray(), rows[:, rare])

    def cosines(self, rows: Ints, others: Ints) -> Floats:
        found: Floats = self.dense[rows] @ self.dense[others].T
        found += (self.sparse[rows] @ self.sparse[others].T).toarray()
        return found


def choose(
    points: Points,
    hashes: Ints,
    labeled: Flags,
    passed: Flags,
    reserved: Flags,
    model: QuickModel | None,
    wanted: int,
) -> Ints:
    """Up to `wanted` rows, in the order in which to label them.

    None is empty, or a copy of another, of a labeled row, or of one that a person has `passed`
    over. The `reserved` rows are a random sample. They come in an order that no model affects,
    so those that get a label are a random sample too.
    """
    seen, n_labels = labeled | passed, int(labeled.sum())
    rows = np.unique(shuffled(hashes, 0), return_index=True)[1]
    rows = rows[(hashes[rows] != 0) & ~np.isin(hashes[rows], hashes[seen])]
    drawn, rows = iter(rows[reserved[rows]].tolist()), rows[~reserved[rows]]
    margins = model.margins(rows) if model and n_labels >= _COVERING_LABELS else None
    if margins is not None:
        rows = rows[np.argsort(margins, kind="stable")]
    else:  # Each round looks at another sample.
        rows = rows[np.argsort(shuffled(hashes[rows], n_labels + 1))]
    picked = _picks(points, rows, np.flatnonzero(seen).tolist(), margins is not None)

    def in_turn() -> Iterator[int]:
        for place in count(n_labels + 1):
            first, second = (picked, drawn) if place % RANDOM_EVERY else (drawn, picked)
            if (row := next(first, None)) is None and (row := next(second, None)) is None:
                return
            yield row

    return np.fromiter(islice(in_turn(), wanted), np.int64)


def _picks(points: Points, rows: Ints, seen: list[int], by_margin: bool) -> Iterator[int]:
    """All of `rows`, the most useful first. With `by_margin`, they start with the least sure."""
    while len(rows):
        # Candidates stand in for all rows. They lie closer together where rows count for more.
        quantiles = (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES
        ranks = 1 - quantiles ** (1 / (1 + _RANK_POWER * by_margin))
        places, counts = np.unique((ranks * len(rows)).astype(np.int64), return_counts=True)
        candidates, weights = rows[places], counts.astype(np.float32)
        covered = np.zeros(len(candidates), np.float32)
        for start in range(0, len(seen), _BATCH):
            nearest = points.cosines(np.array(seen[start : start + _BATCH]), candidates).max(axis=0)
            covered = np.maximum(covered, nearest)
        for place in islice(_herd(points.cosines(candidates, candidates), covered, weights), _RUN):
            seen.append(int(candidates[place]))
            yield seen[-1]
        rows = rows[~np.isin(rows, seen[-_RUN:])]


def _herd(cosines: Floats, covered: Floats, weights: Floats) -> Iterator[int]:
    """The candidates in greedy order, by the weighted coverage that each one adds.

    A candidate's gain can only fall, so only the best one's is recomputed (Minoux 1978).
    """

    def loss(rows: Any) -> Any:
        return np.minimum(covered - cosines[rows], 0) @ weights

    heap = sorted(zip(loss(slice(None)).tolist(), count()))
    while heap:
        _, place = heapq.heappop(heap)
        if heap and (now := float(loss(place))) > heap[0][0]:
            heapq.heappush(heap, (now, place))
        else:
            covered = np.maximum(covered, cosines[place])
            yield place
