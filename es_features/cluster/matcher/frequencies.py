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
from es_features.cluster.matcher.packing import BITS, BitFields, pack, unpack
from es_features.cluster.published import queries
from es_features.cluster.published.index import ClusterIndex
from es_features.kernels.arrays import Floats, Ints

MAX_GRAMS = 64  # per search: with 8 lemmas and a filter each, under the servers' 1,024 clauses
MAX_LISTED = 4_000  # the most candidate rows that are listed for one gram
MAX_ENTRIES = 30_000  # the most candidate rows in one search, which keeps a search short
FILTER_GAIN = 5  # A row in a filter costs the server about as much as visiting this many rows.
_SIXTHS = np.array([6, 9, 11, 0, 0])  # by slop, 6 f for one match at each gap; 0 if not whole
_BOOST = 16  # The boost of the lowest bit. Divided among 8 lemmas, it is still above 1.


class Grams(NamedTuple):
    """What the queries for some grams are made of."""

    clauses: list[bytes]
    distinct: Ints  # the number of different lemmas in each gram
    rarest: Floats  # the expected number of rows that hold its rarest lemma
    expected: Floats  # the expected number of hits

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
        max_bytes = index.connection.max_bytes
        try:
            return _ask(index, rows, grams, slops, among, whole, max_bytes)
        except TooLarge:  # A single search was too large, so pack fewer grams into each.
            if index.connection.max_bytes >= max_bytes or max_bytes < 4096:
                raise


def _ask(
    index: ClusterIndex,
    rows: range,
    grams: Grams,
    slops: Ints,
    among: Candidates,
    whole: bool,
    max_bytes: int,
) -> Frequencies:
    max_entries = min(MAX_ENTRIES, max_bytes // 20)
    sizes = np.diff(among.starts)
    listed = among.listed & (sizes <= max_entries)
    keep, sizes = np.repeat(listed, sizes), sizes * listed
    owner, candidate = np.repeat(np.arange(len(sizes)), sizes), among.rows[keep]
    starts = np.append(0, np.cumsum(sizes))

    # A gram is `plain` if its frequency cannot be packed. It gets no boost, and shares no row.
    widths = np.frexp(among.most[keep] * _SIXTHS[slops][owner])[1]
    plain = np.zeros(len(sizes), bool)
    plain[owner[(widths == 0) | (widths > BITS)]] = True
    widths[plain[owner]] = BITS
    fields = BitFields(starts, candidate - np.int32(rows.start), widths)
    packing = pack(fields, len(rows), min(MAX_GRAMS, max(1, max_bytes // 1000)), max_entries)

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
