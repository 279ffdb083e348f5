"""Products with sparse rows. SciPy's would first copy float32 values to float64."""

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, kernel, prefetch
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import run_all


def matvec(rows: Rows, weights: Floats) -> Floats:
    """`rows @ weights`."""

    def of(block: Rows) -> Floats:
        _matvec(*block.arrays(), weights, sums := np.empty(len(block)))
        return sums

    return np.concatenate([np.zeros(0), *run_all(of, rows.blocks())])


def rmatvec(rows: Rows, factors: Floats) -> Floats:
    """`factors @ rows`."""
    _rmatvec(*rows.arrays(), factors, total := np.zeros(rows.n_columns))
    return total


@kernel
def _matvec(data: Floats, indices: Ints, indptr: Ints, weights: Floats, sums: Floats) -> None:
    """Put each CSR row's dot product with `weights` in `sums`."""
    last = len(indices) - 1
    data, indices, weights = data_pointer(data), data_pointer(indices), data_pointer(weights)
    for row in range(len(sums)):
        total = 0.0
        for i in range(indptr[row], indptr[row + 1]):
            prefetch(weights, indices[min(i + 64, last)])
            total += data[i] * weights[indices[i]]
        sums[row] = total


@kernel
def _rmatvec(data: Floats, indices: Ints, indptr: Ints, factors: Floats, total: Floats) -> None:
    """Add each CSR row, times its factor, to `total`."""
    data, indices, total = data_pointer(data), data_pointer(indices), data_pointer(total)
    for row in range(len(factors)):
        factor = factors[row]
        if factor != 0:
            for i in range(indptr[row], indptr[row + 1]):
                total[indices[i]] += factor * data[i]
