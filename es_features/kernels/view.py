"""The first columns of a matrix, in the form that kernels read in place."""

from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.matrix import Rows


class View(NamedTuple):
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
        whole = cls(data, indices, indptr[:-1], indptr[1:], rows.n_columns)
        return whole if n_columns is None else whole.prefix(n_columns)

    def prefix(self, n_columns: int) -> Self:
        """Only the first `n_columns`. Each row's columns must be in ascending order."""
        if n_columns == self.n_columns:
            return self
        _find_stops(self, n_columns, stops := np.empty(len(self.stops), np.int64))
        stops.flags.writeable = False  # as the other arrays are, so that kernels compile once
        return self._replace(stops=stops, n_columns=n_columns)

    def take(self, rows: Ints) -> Self:
        """These rows, with no copy of their values."""
        starts, stops = self.starts[rows], self.stops[rows]
        starts.flags.writeable = stops.flags.writeable = False
        return self._replace(starts=starts, stops=stops)

    @property
    def sizes(self) -> Ints:
        return self.stops - self.starts

    def emptied(self) -> "View":
        return self._replace(stops=self.starts, n_columns=0)


@kernel
def _find_stops(view: View, n_columns: int, stops: Ints) -> None:
    """For each row, bisect for the place of its first column from `n_columns` on."""
    for row in range(len(stops)):
        low, high = view.starts[row], view.stops[row]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if view.indices[middle] < n_columns else (low, middle)
        stops[row] = low
