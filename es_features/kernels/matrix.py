"""Sparse rows, as the three arrays of a CSR matrix."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints, are_indices, are_offsets, runs, spilled
from es_features.kernels.compiled import kernel
from es_features.kernels.resources import memory_budget
from es_features.kernels.threads import in_threads, run_all

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_BLOCK_VALUES = 2**20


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
    def of(cls, matrix: "csr_matrix") -> Self:
        # SciPy allows strided arrays, and the kernels do not.
        data = np.ascontiguousarray(matrix.data)
        indices = np.ascontiguousarray(matrix.indices, np.int32)
        return cls(data, indices, matrix.indptr.astype(np.int64), matrix.shape[1])

    @classmethod
    def listed(cls, rows: Ints, columns: Ints, values: Floats, shape: tuple[int, ...]) -> Self:
        """Build from each value's row and column. Within a row, the values keep their order."""
        indptr = np.append(0, np.bincount(rows, minlength=shape[0]).cumsum())
        data, indices = np.empty(len(rows), np.float32), np.empty(len(rows), np.int32)
        _place(rows, columns, values, indptr[:-1].copy(), data, indices)
        return cls(data, indices, indptr, shape[1])

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def csr(self) -> "csr_matrix":
        from scipy.sparse import csr_matrix  # slow to import, and predicting does without

        return csr_matrix((self.data, self.indices, self.indptr), (len(self), self.n_columns))

    def arrays(self) -> tuple[Floats, Ints, Ints]:
        """`data, indices, indptr` for a kernel. The indices are unsigned, which is faster there.

        All three are read-only, so that mapped and ordinary arrays share one compiled kernel.
        """
        arrays = (self.data.view(), self.indices.view(np.uint32), self.indptr.view())
        for array in arrays:
            array.flags.writeable = False
        return arrays

    def rows(self, start: int, stop: int) -> "Rows":
        indptr = self.indptr[start : stop + 1]
        values = slice(indptr[0], indptr[-1])
        return Rows(self.data[values], self.indices[values], indptr - indptr[0], self.n_columns)

    def select(self, rows: Flags) -> "Rows":
        """A copy of the flagged rows."""
        sizes = np.diff(self.indptr)
        values, indptr = np.repeat(rows, sizes), np.append(0, sizes[rows].cumsum())
        return Rows(self.data[values], self.indices[values], indptr, self.n_columns)

    def columns(self, chosen: Ints) -> "Rows":
        """A copy of these columns, which must be in ascending order."""
        blocks = in_threads(self.narrower(chosen), list(self.blocks()))
        return stack(blocks, len(self), len(chosen), self.data.dtype)

    def narrower(self, chosen: Ints) -> Callable[["Rows"], "Rows"]:
        """A function that copies these columns out of any run of this matrix's rows."""
        wanted, number = np.zeros(self.n_columns, bool), np.zeros(self.n_columns, np.int32)
        wanted[chosen], number[chosen] = True, np.arange(len(chosen))

        def narrow(block: Rows) -> Rows:
            places, indptr = _keep(*block.arrays()[1:], wanted)
            return Rows(block.data[places], number[block.indices[places]], indptr, len(chosen))

        return narrow

    def blocks(self, values: int = 0) -> Iterator["Rows"]:
        """Consecutive runs of rows, each with about this many `values`: small enough to copy."""
        return (self.rows(*run) for run in runs(self.indptr, values or _BLOCK_VALUES))

    def with_values(self, fill: Callable[["Rows", Floats], None], scratch: Path | None) -> "Rows":
        """The same sparsity pattern, with the values that `fill(block, values)` writes.

        Values too large for memory go to a temporary file in the `scratch` folder.
        """
        blocks = list(self.blocks())
        starts = np.cumsum([0, *(len(block.data) for block in blocks)])
        if self.data.nbytes < memory_budget() // 8:
            data = np.empty(len(self.data), np.float32)
            run_all(lambda i: fill(blocks[i], data[starts[i] : starts[i + 1]]), range(len(blocks)))
            return replace(self, data=data)

        def filled(block: Rows) -> Floats:
            fill(block, values := np.empty(len(block.data), np.float32))
            return values

        return replace(self, data=spilled(in_threads(filled, blocks), np.float32, scratch))

    def is_sound(self) -> bool:
        """Whether every index is in bounds. The kernels do not check that themselves."""
        return bool(
            are_offsets(self.indptr, len(self.data))
            and len(self.indices) == len(self.data)
            and are_indices(self.indices, self.n_columns)
        )


@kernel
def _place(
    rows: Ints, columns: Ints, values: Floats, places: Ints, data: Floats, indices: Ints
) -> None:
    """Copy each value and its column into the CSR arrays. `places` is each row's next free slot."""
    for i in range(len(rows)):
        data[places[rows[i]]], indices[places[rows[i]]] = values[i], columns[i]
        places[rows[i]] += 1


@kernel
def _keep(indices: Ints, indptr: Ints, wanted: Flags) -> tuple[Ints, Ints]:
    """The positions of the values in `wanted` columns, and the `indptr` of a matrix of them."""
    places, ends = np.empty(len(indices) + 1, np.int32), np.zeros(len(indptr), np.int64)
    flags = np.empty(len(indices), np.bool_)
    for i in range(len(indices)):
        flags[i] = wanted[indices[i]]
    kept = 0
    for row in range(len(indptr) - 1):
        for i in range(indptr[row], indptr[row + 1]):
            places[kept] = i
            kept += flags[i]
        ends[row + 1] = kept
    return places[:kept], ends


def stack(
    blocks: Iterable[Rows],
    n_rows: int,
    n_columns: int,
    dtype: Any = np.float32,
    scratch: Path | None = None,
) -> Rows:
    """Stack blocks of rows as they arrive. New memory is slow to touch, so values are copied once.

    Given a `scratch` folder, a large matrix goes to temporary files there.
    """
    data, indices = np.empty(0, dtype), np.empty(0, np.int32)
    indptr, row = np.zeros(n_rows + 1, np.int64), 0
    for block in blocks:
        start, stop = indptr[row], indptr[row] + len(block.data)
        indptr[row + 1 : row + 1 + len(block)] = start + block.indptr[1:]
        row += len(block)
        if stop > len(data):  # Grow generously, since memory that stays untouched costs nothing.
            capacity = max(2 * stop, min(2 * stop * n_rows // row, memory_budget() // 8))
            folder = scratch if capacity >= memory_budget() // 128 else None
            data, indices = (_regrown(old[:start], capacity, folder) for old in (data, indices))
        data[start:stop], indices[start:stop] = block.data, block.indices
    if data.flags.owndata:
        data.resize(indptr[-1], refcheck=False)
        indices.resize(indptr[-1], refcheck=False)
    return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, n_columns)


def _regrown(array: Any, capacity: int, folder: Path | None) -> Any:
    if folder:
        with TemporaryFile(dir=folder) as file:
            grown = np.asarray(np.memmap(file, array.dtype, "w+", shape=capacity))
    else:
        grown = np.empty(capacity, array.dtype)
    grown[: len(array)] = array
    return grown
