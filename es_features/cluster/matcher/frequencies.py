"""Lucene's match frequency of many grams, each at one slop, in few searches.

The index's similarity returns the frequency f once for each distinct lemma of a gram. Under a
boost above 1 it returns boost * round(6 f), which up to slop 2 is a whole number to pack.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from es_features.cluster.client.failures import TooLarge, WrongReply
from es_features.cluster.matcher import msearch
from es_features.cluster.matcher.candidates import Candidates
from es_features.cluster.matcher.packing import BITS, Fields, pack, unpack
from es_features.cluster.published import queries
from es_features.cluster.published.index import ClusterIndex
from es_features.kernels.arrays import Floats, Ints

MAX_GRAMS = 64  # per search: with 8 lemmas and a filter each, under the servers' 1,024 clauses
MAX_LISTED = 4_000  # candidate rows of one gram
MAX_ENTRIES = 30_000  # candidate rows of one search, which keeps it short
FILTER_GAIN = 5  # listing a row in a filter costs the server about as much as passing this many
_SIXTHS = np.array([6, 9, 11, 0, 0])  # by slop, 6 f for one match at each gap; 0 if not whole
_BOOST = 16  # of the lowest bit: still above 1 when divided among 8 lemmas


class Grams(NamedTuple):
    """What the queries for some grams are made of."""

    clauses: list[bytes]
    distinct: Ints  # lemmas
    rarest: Floats  # the rows that its rarest lemma should be in
    expected: Floats  # hits

    def take(self, grams: Ints) -> "Grams":
        clauses = [self.clauses[i] for i in grams.tolist()]
        return Grams(clauses, self.distinct[grams], self.rarest[grams], self.expected[grams])


class Frequencies(NamedTuple):
    """One entry per hit, ordered by gram and then by row."""

    gram: Ints
    row: Ints
    value: Floats


def frequencies(
    index: ClusterIndex, rows: range, grams: Grams, slops: Ints, among: Candidates, *, whole: bool
) -> Frequencies:
    """The hits in `rows`. `whole` says that a listed gram matches nowhere but `among` its rows."""
    while True:
        room = index.connection.max_bytes
        try:
            return _ask(index, rows, grams, slops, among, whole, room)
        except TooLarge:  # for one search alone, so smaller ones are the only cure
            if index.connection.max_bytes >= room or room < 4096:
                raise


def _ask(
    index: ClusterIndex,
    rows: range,
    grams: Grams,
    slops: Ints,
    among: Candidates,
    whole: bool,
    room: int,
) -> Frequencies:
    max_entries = min(MAX_ENTRIES, room // 20)
    sizes = np.diff(among.starts)
    listed = among.listed & (sizes <= max_entries)
    keep, sizes = np.repeat(listed, sizes), sizes * listed
    owner, candidate = np.repeat(np.arange(len(sizes)), sizes), among.rows[keep]
    starts = np.append(0, np.cumsum(sizes))

    # A gram whose frequency does not fit some bits is `plain`: unboosted, and alone on its rows.
    widths = np.frexp(among.most[keep] * _SIXTHS[slops][owner])[1]
    plain = np.zeros(len(sizes), bool)
    plain[owner[(widths == 0) | (widths > BITS)]] = True
    widths[plain[owner]] = BITS
    fields = Fields(starts, candidate - np.int32(rows.start), widths)
    packing = pack(fields, len(rows), min(MAX_GRAMS, max(1, room // 1000)), max_entries)

    boosts = np.where(plain | ~listed, 1, (_BOOST << packing.shifts) / grams.distinct)
    parts = list(map(queries.span_near, grams.clauses, slops.tolist(), boosts.tolist()))
    filtered = (sizes > 0) & ((FILTER_GAIN * sizes < grams.rarest) | (not whole))
    bounds = starts.tolist()
    for i in np.flatnonzero(filtered).tolist():
        parts[i] = queries.filtered(parts[i], queries.among(candidate[bounds[i] : bounds[i + 1]]))
    order, alone = packing.grams.tolist(), np.flatnonzero(~listed)
    asked = [
        queries.summed([parts[i] for i in order[first:last]])
        for first, last in pairwise(packing.starts.tolist())
    ]
    shared = len(asked)
    asked += [parts[i] for i in alone.tolist()]
    if rows != index.all_rows:
        asked = [queries.filtered(query, queries.within(rows)) for query in asked]
    pages = np.append(packing.sizes + 1, 1.5 * grams.expected[alone] + 20).astype(np.int64)
    search, row, score = msearch.fetch(index, asked, pages.tolist())
    inside = (row >= rows.start) & (row < rows.stop) & (score > 0)
    if not inside.all() or (np.diff(search << 32 | row) <= 0).any():
        raise WrongReply(index.name, "rows that were not asked for")

    cut = np.searchsorted(search, shared)
    hits = search[:cut], row[:cut] - rows.start, score[:cut].astype(np.float64) / _BOOST
    numbers = unpack(fields, packing, plain, hits, len(rows))
    if numbers is None:
        raise WrongReply(index.name, "matches that its earlier replies rule out")
    found = np.flatnonzero(numbers)
    units = np.where(plain, _BOOST / grams.distinct, 1 / 6)
    lone = alone[search[cut:] - shared]
    gram = np.append(owner[found], lone)
    row = np.append(candidate[found], row[cut:])
    value = np.append(numbers[found] * units[owner[found]], score[cut:] / grams.distinct[lone])
    by_gram = np.argsort(gram, kind="stable")
    return Frequencies(gram[by_gram], row[by_gram], value[by_gram])
