"""Products with sparse rows. SciPy's would first copy float32 values to float64."""

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.compiled import data_pointer, kernel, prefetch
from es_features.matrix import Rows
from es_features.threads import run_all


def times(rows: Rows, weights: Floats) -> Floats:
    """`rows @ weights`."""
    return _sums(rows, weights, squared=False)


def norms(rows: Rows, scale: Floats) -> Floats:
    """The length of each row with its columns scaled, or 1 for a row of zeros."""
    squares = _sums(rows, scale, squared=True)
    return np.where(squares > 0, np.sqrt(squares), 1.0)


def combine(rows: Rows, factors: Floats) -> Floats:
    """`factors @ rows`."""
    total = np.zeros(rows.n_columns)
    _combine(*rows.arrays(), factors, total)
    return total


def _sums(rows: Rows, weights: Floats, *, squared: bool) -> Floats:
    def of(block: Rows) -> Floats:
        _sum_rows(*block.arrays(), weights, squared, sums := np.empty(len(block)))
        return sums

    return np.concatenate([np.zeros(0), *run_all(of, rows.blocks())])


@kernel
def _sum_rows(
    data: Floats, indices: Ints, indptr: Ints, weights: Floats, squared: bool, sums: Floats
) -> None:
    last = len(indices) - 1
    data, indices, weights = data_pointer(data), data_pointer(indices), data_pointer(weights)
    for row in range(len(sums)):
        total = 0.0
        for i in range(indptr[row], indptr[row + 1]):
            prefetch(weights, indices[min(i + 64, last)])
            term = data[i] * weights[indices[i]]
            total += term * term if squared else term
        sums[row] = total


@kernel
def _combine(data: Floats, indices: Ints, indptr: Ints, factors: Floats, total: Floats) -> None:
    data, indices, total = data_pointer(data), data_pointer(indices), data_pointer(total)
    for row in range(len(factors)):
        factor = factors[row]
        if factor != 0:
            for i in range(indptr[row], indptr[row + 1]):
                total[indices[i]] += factor * data[i]
