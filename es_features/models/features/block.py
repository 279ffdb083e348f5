"""A block of columns, read in place."""

from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.matrix import Rows


class Block(NamedTuple):
    """The first `n_columns` columns of a CSR matrix: row i is `data[starts[i]:stops[i]]`.

    Columns are ordered by gram length, so single lemmas or short grams need no copy.
    """

    data: Floats
    indices: Ints
    starts: Ints
    stops: Ints
    n_columns: int

    @classmethod
    def of(cls, rows: Rows, n_columns: int | None = None) -> Self:
        data, indices, indptr = rows.arrays()
        if n_columns is None or n_columns == rows.n_columns:
            return cls(data, indices, indptr[:-1], indptr[1:], rows.n_columns)
        _find_stops(indices, indptr, n_columns, stops := np.empty(len(rows), np.int64))
        stops.flags.writeable = False  # as the other arrays are, so that kernels compile once
        return cls(data, indices, indptr[:-1], stops, n_columns)

    @property
    def sizes(self) -> Ints:
        return self.stops - self.starts

    def emptied(self) -> "Block":
        return self._replace(stops=self.starts, n_columns=0)


@kernel
def _find_stops(indices: Ints, indptr: Ints, n_columns: int, stops: Ints) -> None:
    """For each row, bisect for the place of its first column from `n_columns` on."""
    for row in range(len(stops)):
        low, high = indptr[row], indptr[row + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if indices[middle] < n_columns else (low, middle)
        stops[row] = low
