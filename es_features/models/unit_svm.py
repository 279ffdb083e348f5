"""An L2 squared-hinge SVM on rows whose columns are scaled, and which then have unit length.

This is the ascent of `dual`, but it scales each row as it reads it: the default model tries many
scales, and a scaled copy of the matrix would cost more than the fit.
"""

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.compiled import data_pointer, kernel, prefetch
from es_features.matrix import Rows
from es_features.models.dual import best_slope
from es_features.models.objective import slack

# The intercept's feature. At 1 it would be half of every row, and take twice the passes.
_CONSTANT = 0.25
# The gap that a pass meets on its way, about ten times what it leaves. Closer predicts no better.
_TOL, _MAX_ITER = 0.2, 50


def solve(rows: Rows, scale: Floats, signs: Floats, C: float) -> tuple[Floats, float]:
    """The weights of the unscaled columns, and the intercept. A row of sign 0 is left out."""
    table = np.zeros((rows.n_columns + 1, 2), np.float32)  # one cache miss brings both numbers
    table[:-1, 1] = scale * scale
    gathered = np.empty((2, np.diff(rows.indptr).max()), np.float32)
    order, slopes = np.flatnonzero(signs), np.zeros(len(rows))
    shuffle = np.random.default_rng(0).shuffle
    for _ in range(_MAX_ITER):
        shuffle(order)
        gap = _sweep(*rows.arrays(), order, signs, C, slopes, table, *gathered)
        if gap <= _TOL * slopes.sum() / 2:  # at the minimum, that half sum is the objective over C
            break
    return table[:-1, 0], float(table[-1, 0])


@kernel
def _sweep(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    order: Ints,
    signs: Floats,
    C: float,
    slopes: Floats,
    table: Floats,
    weights: Floats,
    squares: Floats,
) -> float:
    """Improve each row in `order` once. Returns the duality gap met on the way, over C."""
    intercept, gap = 2 * len(table) - 2, 0.0
    data, indices, table = data_pointer(data), data_pointer(indices), data_pointer(table)
    weights, squares = data_pointer(weights), data_pointer(squares)
    for row in order:
        start, stop = indptr[row], indptr[row + 1]
        for i in range(start, stop):
            prefetch(table, 2 * indices[min(i + 96, stop - 1)])
            weights[i - start] = table[2 * indices[i]]
            squares[i - start] = table[2 * indices[i] + 1]
        product = norm = np.float32(0)
        for i in range(start, stop):
            product += data[i] * weights[i - start]
            norm += data[i] * data[i] * squares[i - start]
        length = np.sqrt(norm) if norm > 0 else np.float32(1)
        margin, slope = signs[row] * (product / length + table[intercept]), slopes[row]
        gap += slack(False, margin, slope)
        slopes[row] = best_slope(False, margin, slope, C * ((norm > 0) + _CONSTANT**2))
        if slopes[row] != slope:
            pull = signs[row] * C * (slopes[row] - slope)
            table[intercept] += pull * _CONSTANT**2
            step = np.float32(pull / length)
            for i in range(start, stop):
                table[2 * indices[i]] = weights[i - start] + step * data[i] * squares[i - start]
    return gap
