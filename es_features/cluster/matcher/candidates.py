"""What the columns that are already matched say about longer grams.

Wherever a gram matches, so does each run of its lemmas, at the same slop. And two matches with
the same gap share no token, so a gram has at most as many of them as such a run has matches.
"""

from typing import NamedTuple

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.compiled import jitable, kernel

UNBOUNDED = 2**20


class Known(NamedTuple):
    """Matched columns. Column i has the hits from starts[i] up to starts[i + 1]."""

    starts: Ints
    rows: Ints
    scores: Floats
    spans: Ints  # per column: n + 1 + slop, the inverse of its lightest match's weight
    first_row: int
    lengths: Ints  # per row, starting at `first_row`


class Candidates(NamedTuple):
    """Rows to ask about. Gram i has those from starts[i] up to starts[i + 1], ascending."""

    starts: Ints
    rows: Ints
    most: Ints  # per row: a bound on the matches at any one gap
    listed: Flags  # per gram: false if its rows are unknown, or too many to list


def candidates(known: Known, parents: Ints, limit: int) -> Candidates:
    """The rows that each gram's two `parents` share. A parent is a column, or -1."""
    sizes = np.where(parents >= 0, known.starts[parents + 1] - known.starts[parents], limit)
    rows, most = np.empty((2, sizes.min(axis=1).clip(max=limit).sum() + 1), np.int32)
    starts, listed = np.zeros(len(parents) + 1, np.int64), np.zeros(len(parents), bool)
    _intersect(known, parents, limit, starts, rows, most, listed)
    return Candidates(starts, rows[: starts[-1]], most[: starts[-1]], listed)


def most_matches(known: Known, parents: Ints, gram: Ints, row: Ints) -> Ints:
    """For each hit, ordered by gram and row, a bound on its matches at any one gap."""
    most = np.full(len(row), UNBOUNDED)
    _bound(known, parents, gram, row, most)
    return most


@jitable
def _matches(score: float, length: int, span: int) -> int:
    """The most matches that a score can stand for. The margin covers its rounding."""
    return int(min(1.001 * score * score * length * span, UNBOUNDED))


@jitable
def _seek(rows: Ints, low: int, end: int, row: int) -> int:
    """The first place from `low` on whose row is at least `row`, by galloping search."""
    step = 1
    while low + step < end and rows[low + step - 1] < row:
        low, step = low + step, 2 * step
    high = min(low + step, end)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@kernel
def _intersect(
    known: Known,
    parents: Ints,
    limit: int,
    out_starts: Ints,
    out_rows: Ints,
    out_most: Ints,
    listed: Flags,
) -> None:
    """Walk each gram's rarer parent, and seek its rows in the other. Stop past `limit` rows."""
    starts, rows, scores, spans, first_row, lengths = known
    for gram in range(len(parents)):
        few, many = max(parents[gram, 0], parents[gram, 1]), min(parents[gram, 0], parents[gram, 1])
        out_starts[gram + 1] = filled = out_starts[gram]
        if few < 0:
            continue
        if many < 0:
            many = few
        if starts[few + 1] - starts[few] > starts[many + 1] - starts[many]:
            few, many = many, few
        j, end = starts[many], starts[many + 1]
        for i in range(starts[few], starts[few + 1]):
            j = _seek(rows, j, end, rows[i])
            if j < end and rows[j] == rows[i]:
                length = lengths[rows[i] - first_row]
                out_rows[filled] = rows[i]
                out_most[filled] = min(
                    _matches(scores[i], length, spans[few]),
                    _matches(scores[j], length, spans[many]),
                )
                filled += 1
                if filled - out_starts[gram] > limit:
                    break
        if filled - out_starts[gram] <= limit:
            out_starts[gram + 1], listed[gram] = filled, True


@kernel
def _bound(known: Known, parents: Ints, gram: Ints, row: Ints, most: Ints) -> None:
    """Lower `most` to each parent's number of matches in the hit's row."""
    starts, rows, scores, spans, first_row, lengths = known
    for side in range(2):
        at = 0
        for hit in range(len(row)):
            column = parents[gram[hit], side]
            if column < 0:
                continue
            if not hit or gram[hit] != gram[hit - 1]:
                at = starts[column]
            at = _seek(rows, at, starts[column + 1], row[hit])
            if at < starts[column + 1] and rows[at] == row[hit]:
                length = lengths[row[hit] - first_row]
                most[hit] = min(most[hit], _matches(scores[at], length, spans[column]))
