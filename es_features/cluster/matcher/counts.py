"""How many times grams match at each gap, worked out from `span_near` scores.

Lucene's frequency at slop s is f_s = sum(c_k / (1 + k) for k <= s), where c_k counts the matches
that skipped k tokens. The index's similarity returns f_s for each distinct lemma of the gram, so
c_k = (f_k - f_(k-1)) * (1 + k).

Up to slop 2, 6 * f_s is a whole number, and a boosted query returns boost * 6 * f_s. One search
then gives every slop, as the digits of its score.
"""

from typing import NamedTuple

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.cluster.matcher.msearch import fetch
from es_features.cluster.published import queries
from es_features.cluster.published.index import ClusterIndex

PACKED_SLOP = 2
BITS = 7  # per digit: three digits, times up to 8 distinct lemmas, fill a float32's 24 bits
BOOSTS = [2 << BITS * slop for slop in range(PACKED_SLOP + 1)]  # above 1, to ask for rounding


class Ask(NamedTuple):
    """One gram to count."""

    clauses: bytes
    distinct: int  # lemmas
    slop: int  # the widest wanted
    only: bytes  # a filter, or nothing
    size: int  # of the first page


class Counts(NamedTuple):
    """One entry per gram and matching row, ordered so. Gaps past a gram's slop mean nothing."""

    ask: Ints
    row: Ints
    by_gap: Floats  # entries x gaps


def searches_needed(slop: Ints) -> Ints:
    """Per gram, not counting further pages."""
    return np.where(slop > PACKED_SLOP, slop + 1, 1)


def count(index: ClusterIndex, asks: list[Ask]) -> Counts:
    slops = np.array([ask.slop for ask in asks], np.int64)
    distinct = np.array([ask.distinct for ask in asks], np.float64)
    gaps = np.arange(slops.max(initial=0) + 1)
    packed = (slops > 0) & (slops <= PACKED_SLOP)

    first = [
        _packed(ask) if pack else _plain(ask, ask.slop)
        for ask, pack in zip(asks, packed.tolist(), strict=True)
    ]
    owner, row, score = fetch(index, first, [ask.size for ask in asks])
    value = score / distinct[owner]
    digits = np.rint(value / BOOSTS[0]).astype(np.int64)
    frequency = (digits[:, None] >> BITS * gaps & (1 << BITS) - 1) / 6
    plain = np.flatnonzero(~packed[owner])
    frequency[plain, slops[owner[plain]]] = value[plain]

    # The top digit is the largest, so if any digit has carried, the top one has overflowed.
    overflowed = packed[owner] & (digits >> BITS * (slops[owner] + 1) > 0)
    again = [(i, slop) for i in np.unique(owner[overflowed]) for slop in range(slops[i] + 1)]
    again += [(i, slop) for i in np.flatnonzero(slops > PACKED_SLOP) for slop in range(slops[i])]
    if again:
        gram, slop = np.array(again).T
        starts = np.searchsorted(owner, np.arange(len(asks) + 1))
        for i, k in again:
            frequency[starts[i] : starts[i + 1], k] = 0
        sizes = (np.diff(starts)[gram] + 1).tolist()
        hits = fetch(index, [_plain(asks[i], k) for i, k in again], sizes)
        gram, slop = gram[hits.query], slop[hits.query]
        # A narrower slop hits no new rows. If a reply says otherwise, the checks will see it.
        entry = np.searchsorted(owner << 32 | row, gram << 32 | hits.row).clip(max=len(row) - 1)
        frequency[entry, slop] = hits.score / distinct[gram]
    return Counts(owner, row, np.rint(np.diff(frequency, prepend=0) * (1 + gaps)))


def _plain(ask: Ask, slop: int) -> bytes:
    return queries.scored(queries.span_near(ask.clauses, slop), b"", ask.only)


def _packed(ask: Ask) -> bytes:
    # Only the widest slop is required, so the others run on its hits alone.
    *narrow, wide = [queries.span_near(ask.clauses, k, BOOSTS[k]) for k in range(ask.slop + 1)]
    return queries.scored(wide, b",".join(narrow), ask.only)
