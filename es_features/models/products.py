"""Products with sparse rows. SciPy's would first copy float32 values to float64."""

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.compiled import kernel, run_all
from es_features.matrix import Rows


def times(rows: Rows, weights: Floats) -> Floats:
    """`rows @ weights`, on all cores."""
    parts = run_all(lambda block: _times(*block.arrays(), weights), rows.blocks())
    return np.concatenate([np.zeros(0), *parts])


def norms(rows: Rows, scale: Floats) -> Floats:
    """The length of each row with its columns scaled, or 1 for a row of zeros."""
    return _norms(*rows.arrays(), scale)


def combine(rows: Rows, factors: Floats) -> Floats:
    """`factors @ rows`."""
    total = np.zeros(rows.n_columns)
    _combine(*rows.arrays(), factors, total)
    return total


@kernel
def _times(data: Floats, indices: Ints, indptr: Ints, weights: Floats) -> Floats:
    products = np.zeros(len(indptr) - 1)
    for row in range(len(products)):
        values, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] :]
        total = 0.0
        for i in range(len(values)):
            total += values[i] * weights[columns[i]]
        products[row] = total
    return products


@kernel
def _combine(data: Floats, indices: Ints, indptr: Ints, factors: Floats, total: Floats) -> None:
    for row in range(len(factors)):
        factor = factors[row]
        if factor != 0:
            values, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] :]
            for i in range(len(values)):
                total[columns[i]] += factor * values[i]


@kernel
def _norms(data: Floats, indices: Ints, indptr: Ints, scale: Floats) -> Floats:
    lengths = np.ones(len(indptr) - 1)
    for row in range(len(lengths)):
        values, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] :]
        total = 0.0
        for i in range(len(values)):
            total += (values[i] * scale[columns[i]]) ** 2
        if total > 0:
            lengths[row] = np.sqrt(total)
    return lengths
