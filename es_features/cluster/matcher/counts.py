"""How many times grams match at each gap, worked out from `span_near` frequencies.

Lucene's frequency at slop s is f_s = sum(c_k / (1 + k) for k <= s), where c_k counts the matches
that skipped k tokens. For most hits, only one set of counts gives the frequency at the widest
slop and stays within what the gram's parents allow. The other hits are asked about again, from
slop 0 up, until their counts are certain.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from es_features.cluster.matcher.candidates import Candidates, Known, candidates, most_matches
from es_features.cluster.matcher.frequencies import MAX_LISTED, Grams, frequencies
from es_features.cluster.published.index import ClusterIndex
from es_features.kernels.arrays import Floats, Ints

_UNIT = 60  # up to slop 4, 60 f is a whole number
_TABLE = 3 * _UNIT  # the largest 60 f that is looked up
_MOST = 15  # the most matches at one gap that a frequency in the table can stand for
_EXACT = 16  # a larger f may have drifted by 1/120, as Lucene sums in float32


class Counts(NamedTuple):
    """One entry per gram and matching row, ordered by gram and then by row."""

    gram: Ints
    row: Ints
    by_gap: Floats  # entries x gaps


def count(
    index: ClusterIndex, rows: range, grams: Grams, slops: Ints, known: Known, parents: Ints
) -> Counts:
    among = candidates(known, parents, MAX_LISTED)
    gram, row, widest = frequencies(index, rows, grams, slops, among, whole=True)
    most, slop = most_matches(known, parents, gram, row), slops[gram]
    by_gap = np.zeros((len(row), slops.max(initial=0) + 1))
    below = np.zeros(len(row))  # f at the widest slop whose counts are settled
    unsure = np.arange(len(row))
    for gap in range(by_gap.shape[1]):
        last, unsure = unsure[slop[unsure] == gap], unsure[slop[unsure] > gap]
        by_gap[last, gap] = np.rint((widest[last] - below[last]) * (1 + gap))

        rest = np.rint(_UNIT * (widest[unsure] - below[unsure])).astype(np.int64)
        rest[(rest < 0) | (rest > _TABLE) | (widest[unsure] > _EXACT)] = _TABLE + 1
        table = _solutions(gap, by_gap.shape[1])
        solution = table[slop[unsure], most[unsure].clip(max=_MOST), rest]
        solved = solution[:, 0] >= 0
        by_gap[unsure[solved], gap:] = solution[solved]
        unsure = unsure[~solved]
        if not len(unsure):
            break
        narrow = _ask_again(index, rows, grams, gap, gram[unsure], row[unsure], most[unsure])
        by_gap[unsure, gap] = np.rint((narrow - below[unsure]) * (1 + gap))
        below[unsure] = narrow
    return Counts(gram, row, by_gap)


def _ask_again(
    index: ClusterIndex, rows: range, grams: Grams, slop: int, gram: Ints, row: Ints, most: Ints
) -> Floats:
    """The frequencies of some hits at a narrower slop."""
    again, sizes = np.unique(gram, return_counts=True)
    starts = np.append(0, np.cumsum(sizes))
    among = Candidates(starts, row.astype(np.int32), most, sizes <= MAX_LISTED)
    slops = np.full(len(again), slop)
    hits = frequencies(index, rows, grams.take(again), slops, among, whole=False)
    found, wanted = np.append(again[hits.gram] << 32 | hits.row, 2**62), gram << 32 | row
    place = np.searchsorted(found, wanted)
    return np.where(found[place] == wanted, np.append(hits.value, 0)[place], 0)


@cache
def _solutions(first: int, gaps: int) -> Ints:
    """A table of the counts from gap `first` on, indexed by slop, bound on a count, and 60 f.

    An entry is -1 unless exactly one set of counts gives that frequency.
    """
    table = np.full((gaps, _MOST + 1, _TABLE + 2, gaps - first), -1, np.int8)
    weights = _UNIT // np.arange(first + 1, gaps + 1)
    counts = np.indices((_TABLE // weights + 1).tolist()).reshape(len(weights), -1).T
    counts = counts[counts @ weights <= _TABLE]
    for slop in range(first, gaps):
        within = counts[~counts[:, slop - first + 1 :].any(axis=1)]
        for most in range(_MOST + 1):
            allowed = within[within.max(axis=1) <= most]
            sums = allowed @ weights
            unique = np.bincount(sums)[sums] == 1
            table[slop, most, sums[unique]] = allowed[unique]
    return table
