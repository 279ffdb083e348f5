"""Some of a block's columns, picked out as its rows are read.

A budget keeps few of a large corpus's columns. Numbered without gaps, their weights fit the cache,
and a copy of the matrix would cost as much disk again.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.compiled import bit_count, data_pointer, jitable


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
