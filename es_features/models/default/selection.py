"""Some of a block's columns, picked out as its rows are read.

A budget keeps few of a large corpus's columns. Numbered without gaps, their weights fit the cache,
and a copy of the matrix would cost as much disk again.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.compiled import bit_count, data_pointer, jitable, kernel, prefetch
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View

_MOST_COPIED = 2**23  # values of one block, which take 64 MB


class Selection(NamedTuple):
    columns: Ints  # ascending
    #: For each 32 columns: how many selected ones come before, in bits 63..32, and a bit for each.
    #: Empty if all columns are selected.
    bitmap: Ints

    @classmethod
    def covering(cls, needed: Flags) -> Self:
        """These columns, or all of them where leaving out the rest would not repay the work."""
        if 2 * np.count_nonzero(needed) > len(needed):
            return cls(np.arange(len(needed), dtype=np.int32), np.zeros(0, np.int64))
        bits = np.packbits(np.pad(needed, (0, -len(needed) % 32)), bitorder="little").view("<u4")
        counts = np.bitwise_count(bits).astype(np.int64)
        return cls(np.flatnonzero(needed).astype(np.int32), (counts.cumsum() - counts) << 32 | bits)

    @classmethod
    def held_by(cls, block: View, rows: Ints, squares: Floats) -> Self:
        """The columns that these rows hold, apart from those whose squared scale is zero."""
        bitmap = np.zeros(block.n_columns // 32 + 1, np.int64)
        columns = np.empty(block.n_columns + 1, np.int32)
        return cls(columns[: _select(block.take(rows), squares, bitmap, columns)].copy(), bitmap)


def copied(block: View, bitmap: Ints) -> View:
    """The selected values of all rows."""
    size, indptr = int(block.sizes.sum()) + 1, np.zeros(len(block.starts) + 1, np.int64)
    data, indices = np.empty(size, np.float32), np.empty(size, np.uint32)
    _copy(block, bitmap, data, indices, indptr)
    return View.of(Rows(data, indices, indptr, block.n_columns))


class Copies:
    """A growing list of a block's rows. While they are few, their selected values are copied."""

    def __init__(self, block: View, bitmap: Ints, expected_rows: int) -> None:
        self.rows: Ints = np.zeros(0, np.int64)
        self._block, self._bitmap, self._indptr = block, bitmap, np.zeros(1, np.int64)
        expected = expected_rows * len(block.data) / len(block.starts)
        capacity = _MOST_COPIED if len(bitmap) and 0 < expected < _MOST_COPIED else 0
        self._data, self._indices = np.empty(capacity, np.float32), np.empty(capacity, np.uint32)

    def extended(self, rows: Ints) -> tuple[View, Ints]:
        """All rows so far, and the bitmap that they must be read with."""
        done, self.rows = len(self.rows), np.append(self.rows, rows)
        new = self._block.take(rows)
        if done >= len(self._indptr) or self._indptr[-1] + new.sizes.sum() >= len(self._data):
            return self._block.take(self.rows), self._bitmap
        self._indptr = np.pad(self._indptr, (0, len(rows)))
        _copy(new, self._bitmap, self._data, self._indices, self._indptr[done:])
        copied = Rows(self._data, self._indices, self._indptr, self._block.n_columns)
        return View.of(copied), self._bitmap[:0]


@kernel
def _select(block: View, squares: Floats, bitmap: Ints, columns: Ints) -> int:
    """Fill a selection's `bitmap`, which is all zeros, and its `columns`. Returns their number."""
    words, indices, last = data_pointer(bitmap), data_pointer(block.indices), len(block.starts) - 1
    for row in range(last + 1):
        prefetch_row(block, min(row + 4, last), min(row + 2, last))
        for i in range(block.starts[row], block.stops[row]):
            words[indices[i] >> 5] |= 1 << np.int64(indices[i] & 31)
    count = 0
    for at in range(len(bitmap)):
        left, words[at] = words[at], count << 32
        while left:
            lowest = left & -left
            columns[count] = column = 32 * at + bit_count(lowest - 1)
            words[at] |= lowest * (squares[column] > 0)
            count += squares[column] > 0
            left ^= lowest
    return count


@kernel
def _copy(block: View, bitmap: Ints, data: Floats, indices: Ints, indptr: Ints) -> None:
    """Append the selected values of all rows to the CSR arrays, from the place `indptr[0]`."""
    last = len(block.starts) - 1
    for row in range(last + 1):
        prefetch_row(block, min(row + 4, last), min(row + 2, last))
        start = indptr[row]
        indptr[row + 1] = start + read_row(block, row, bitmap, data[start:], indices[start:])[2]


@jitable
def prefetch_row(block: Any, later: int, soon: int) -> None:
    """Start loading where the row `later` lies, and the first values of the row `soon`."""
    prefetch(data_pointer(block.starts), later)
    prefetch(data_pointer(block.stops), later)
    for i in range(block.starts[soon], min(block.stops[soon], block.starts[soon] + 192), 16):
        prefetch(data_pointer(block.data), i)
        prefetch(data_pointer(block.indices), i)


@jitable
def read_row(block: Any, row: int, bitmap: Ints, data: Floats, indices: Ints) -> Any:
    """A row's selected values, their numbers in the selection, and how many they are.

    `bitmap` is the selection's. `data` and `indices` are room for the row and one more value.
    """
    start, size = block.starts[row], block.stops[row] - block.starts[row]
    values, columns = data_pointer(block.data[start:]), data_pointer(block.indices[start:])
    if not len(bitmap):
        return values, columns, size
    kept_values, kept_columns, words = (
        data_pointer(data),
        data_pointer(indices),
        data_pointer(bitmap),
    )
    for i in range(size):  # apart from the next loop, whose stores would make each load wait
        word, bit = words[columns[i] >> 5], np.int64(columns[i] & 31)
        number = (word >> 32) + bit_count(word & (1 << bit) - 1)
        kept_columns[i] = number << 1 | word >> bit & 1
    kept = 0
    for i in range(size):
        found: Any = np.int64(kept_columns[i])
        kept_values[kept], kept_columns[kept] = values[i], found >> 1
        kept += found & 1
    return kept_values, kept_columns, kept


@jitable
def reread_row(block: Any, row: int, bitmap: Ints, data: Floats, indices: Ints, size: int) -> Any:
    """What `read_row` last gave for this block, without selecting the values again."""
    if len(bitmap):
        return data_pointer(data), data_pointer(indices), size
    start = block.starts[row]
    return data_pointer(block.data[start:]), data_pointer(block.indices[start:]), size
