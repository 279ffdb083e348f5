"""Many grams in one search: its score is their sum, so each gets its own bits of it.

A gram can match only its candidate rows, and only so many times in each. Two grams therefore
share a search if, on every row that is a candidate of both, their bits do not overlap.
"""

from typing import NamedTuple

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.compiled import kernel

BITS = 20  # A float32 has 24 bits. The other four absorb the rounding of boosts and sums.
_LOOK_AHEAD = 400  # A search is full once this many consecutive grams have not fitted in it.


class BitFields(NamedTuple):
    """The bits that grams need. Gram i has the entries from starts[i] up to starts[i + 1]."""

    starts: Ints
    rows: Ints  # per entry: a candidate, counted from the window's first row
    widths: Ints  # per entry: its bits, from 1 to BITS


class Packing(NamedTuple):
    """Search j asks about grams[starts[j] : starts[j + 1]]."""

    starts: Ints
    grams: Ints
    shifts: Ints  # per gram: its lowest bit
    sizes: Ints  # per search: the most hits that it can have


def pack(fields: BitFields, n_rows: int, max_grams: int, max_entries: int) -> Packing:
    """Put each gram in the first search that it fits. One with no candidates needs no search."""
    waiting = np.flatnonzero(np.diff(fields.starts))
    # Neighbours in a vocabulary share a prefix, and so most of their rows.
    np.random.default_rng(0).shuffle(waiting)
    starts, sizes = np.zeros((2, len(waiting) + 1), np.int64)
    shifts, taken = np.zeros(len(fields.starts) - 1, np.int64), np.zeros(n_rows, np.int32)
    count = _first_fit(*fields, max_grams, max_entries, taken, waiting, starts, shifts, sizes)
    return Packing(starts[: count + 1], waiting, shifts, sizes[:count])


def unpack(
    fields: BitFields, packing: Packing, plain: Flags, hits: tuple[Ints, Ints, Floats], n_rows: int
) -> Floats | None:
    """Per entry, the number in its bits, or the whole score if its gram is `plain`.

    `hits` are the search, row and value of each, ordered by search. None means that some hit
    belongs to no gram.
    """
    search, rows, values = hits
    hit_starts = np.searchsorted(search, np.arange(len(packing.starts)))
    out, by_row = np.zeros(len(fields.rows)), np.zeros(n_rows)
    sound = _unpack(*fields, *packing[:3], plain, hit_starts, rows, values, by_row, out)
    return out if sound else None


@kernel
def _first_fit(
    starts: Ints,
    rows: Ints,
    widths: Ints,
    max_grams: int,
    max_entries: int,
    taken: Ints,
    grams: Ints,
    search_starts: Ints,
    shifts: Ints,
    sizes: Ints,
) -> int:
    """Reorder `grams` into searches, and return their number. `taken` is each row's used bits."""
    search = placed = 0
    while placed < len(grams):
        first, entries, misses = placed, 0, 0
        for i in range(first, len(grams)):
            gram = grams[i]
            size = starts[gram + 1] - starts[gram]
            free = (1 << BITS) - 1 if placed == first or entries + size <= max_entries else 0
            for entry in range(starts[gram], starts[gram + 1]):  # keep the shifts that fit
                free &= (2 << BITS - widths[entry]) - 1
                used = taken[rows[entry]]
                if used:
                    for bit in range(widths[entry]):
                        free &= ~(used >> bit)
                if not free:
                    break
            misses = 0 if free else misses + 1
            if free:
                while not free >> shifts[gram] & 1:
                    shifts[gram] += 1
                for entry in range(starts[gram], starts[gram + 1]):
                    sizes[search] += taken[rows[entry]] == 0
                    taken[rows[entry]] |= (1 << widths[entry]) - 1 << shifts[gram]
                grams[i], grams[placed] = grams[placed], gram
                placed, entries = placed + 1, entries + size
            if placed - first == max_grams or misses == _LOOK_AHEAD:
                break
        for i in range(first, placed):
            for entry in range(starts[grams[i]], starts[grams[i] + 1]):
                taken[rows[entry]] = 0
        search += 1
        search_starts[search] = placed
    return search


@kernel
def _unpack(
    starts: Ints,
    rows: Ints,
    widths: Ints,
    search_starts: Ints,
    grams: Ints,
    shifts: Ints,
    plain: Flags,
    hit_starts: Ints,
    hit_rows: Ints,
    values: Floats,
    by_row: Floats,
    out: Floats,
) -> bool:
    """Take each gram's bits out of its search's values. Returns whether none were left over."""
    for search in range(len(search_starts) - 1):
        for hit in range(hit_starts[search], hit_starts[search + 1]):
            by_row[hit_rows[hit]] = values[hit]
        for gram in grams[search_starts[search] : search_starts[search + 1]]:
            for entry in range(starts[gram], starts[gram + 1]):
                value = by_row[rows[entry]]
                if value and plain[gram]:
                    out[entry], by_row[rows[entry]] = value, 0
                elif value:
                    packed = int(value + 0.5)
                    number = packed >> shifts[gram] & (1 << widths[entry]) - 1
                    out[entry], by_row[rows[entry]] = number, packed - (number << shifts[gram])
        for hit in range(hit_starts[search], hit_starts[search + 1]):
            if by_row[hit_rows[hit]]:
                return False
    return True
