"""Sparse rows, as the three arrays of a CSR matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from es_features.arrays import Floats, Ints
from es_features.compiled import run_all

_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Rows:
    """A CSR matrix whose arrays may be memory-mapped.

    SciPy wants both index arrays to have one type, so past 2^31 values it would copy all the
    column indices to 64 bits. Here only `indptr` is that wide.
    """

    data: Floats
    indices: Ints  # int32
    indptr: Ints  # int64, from 0
    n_columns: int

    @classmethod
    def of(cls, matrix: csr_matrix) -> Self:
        indices = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.data, indices, matrix.indptr.astype(np.int64), matrix.shape[1])

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def csr(self) -> csr_matrix:
        return csr_matrix((self.data, self.indices, self.indptr), (len(self), self.n_columns))

    def rows(self, start: int, stop: int) -> "Rows":
        indptr = self.indptr[start : stop + 1]
        values = slice(indptr[0], indptr[-1])
        return Rows(self.data[values], self.indices[values], indptr - indptr[0], self.n_columns)

    def blocks(self) -> Iterator["Rows"]:
        """Runs of rows, each small enough to copy."""
        marks = np.arange(_BLOCK_VALUES, len(self.data), _BLOCK_VALUES)
        cuts = sorted({0, *np.searchsorted(self.indptr, marks).tolist(), len(self)})
        return (self.rows(start, stop) for start, stop in pairwise(cuts))

    def is_sound(self) -> bool:
        """Whether every index is in bounds: the kernels trust them."""
        return bool(
            are_offsets(self.indptr, len(self.data))
            and len(self.indices) == len(self.data)
            and are_indices(self.indices, self.n_columns)
        )


def are_offsets(offsets: Ints, size: int) -> bool:
    ends = len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == size
    return bool(ends and (offsets[1:] >= offsets[:-1]).all())


def are_indices(indices: Ints, size: int) -> bool:
    # Read as unsigned, a negative index is a huge one.
    return not len(indices) or bool(indices.view(np.uint32).max() < size)


def stack(blocks: list[Rows], n_columns: int) -> Rows:
    """Join blocks of rows on all cores, emptying the list so that memory never doubles."""
    starts = np.cumsum([0, *(len(block.data) for block in blocks)])
    ends = (block.indptr[1:] + start for block, start in zip(blocks, starts, strict=False))
    indptr = np.concatenate([[0], *ends]).astype(np.int64)
    data, indices = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
    waiting = dict(enumerate(blocks))
    blocks.clear()

    def move(i: int) -> None:
        block = waiting.pop(i)
        data[starts[i] : starts[i + 1]] = block.data
        indices[starts[i] : starts[i + 1]] = block.indices

    run_all(move, waiting)
    return Rows(data, indices, indptr, n_columns)
