"""Eight L2-regularized linear models at once, by dual coordinate ascent (Hsieh et al. 2008).

    minimize  |w|^2 / 2  +  sum_i cost_i * loss(y_i, w . x_i + intercept)

The loss is the squared hinge, or for numbers the squared error. A row x_i has a part in each block.
Each column is scaled, and each part is then brought to a squared length of its block's share.

Each model is a SIMD lane with its own targets, costs, scales and shares, so a lane can be another
class or another recipe. Rows are scaled as they are read: a scaled copy would cost more than a fit.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import borrowing_kernel, data_pointer, jitable, kernel, prefetch
from es_features.kernels.lanes import LANES, load, multiply_add, store
from es_features.kernels.view import View
from es_features.models.default.selection import read_row, reread_row

# The intercept's feature. At 1 it would be half of every row, and take twice the passes.
CONSTANT = 0.25
# The duality gap that a pass meets on its way, about ten times what it leaves, as a share of the
# objective. A closer fit predicts no better.
TOL, MAX_PASSES = 0.12, 50
#: A table has one cache line for each column: the lanes' weights, then their squared scales.
WIDTH = 2 * LANES
_EASY = 0.05  # dual variable: a row below it, in every lane, is nearly beyond its margins


def empty_table(n_rows: int) -> Floats:
    flat = np.empty((n_rows + 1) * WIDTH, np.float32)
    start = -flat.ctypes.data % (4 * WIDTH) // 4
    return flat[start : start + n_rows * WIDTH].reshape(n_rows, WIDTH)


class Part(NamedTuple):
    """One block's rows, and the eight models' weights for its unscaled columns."""

    rows: View
    selected: Ints  # the bitmap of the `Selection` of its columns that the table has
    table: Floats
    shares: Floats  # (lanes,)
    own: float  # 1 if a row's scaled values count towards its length, and else 0
    added: Floats  # for each row: what else its squared length has
    buffers: tuple[Floats, Ints]  # for the selected values of one row

    @classmethod
    def of(
        cls, rows: View, selected: Ints, table: Floats, shares: Floats, own: bool, added: Floats
    ) -> Self:
        size = int(rows.sizes.max(initial=0)) + 1 if len(selected) else 0
        buffers = np.empty(size, np.float32), np.empty(size, np.uint32)
        return cls(rows, selected, table, shares, float(own), added, buffers)


def fit(
    parts: tuple[Part, ...], rows: Ints, y: Floats, costs: Floats, *, hinge: bool, shrinks: bool
) -> Floats:
    """Fit the parts' weights, from zero, to these `rows`, and return the intercepts.

    `y` and `costs` are (rows, lanes).
    """
    if len(parts) == 1:  # an empty second part spares compiling the kernel for another length
        parts += (parts[0]._replace(rows=parts[0].rows.emptied(), selected=parts[0].selected[:0]),)
    dual, gaps, intercept = np.zeros_like(y), np.zeros(len(rows)), np.zeros(LANES, np.float32)
    scratch = np.empty((2, len(parts), WIDTH), np.float32), np.empty(len(parts), np.int64)
    shuffle = np.random.default_rng(0).shuffle
    for order in _shrinking(y, dual) if shrinks else repeat(np.arange(len(rows)), MAX_PASSES):
        shuffle(order)
        _sweep(parts, intercept, rows, order, y, costs, hinge, dual, gaps, scratch)
        # At the minimum, this half sum is the objective.
        if not shrinks and gaps.sum() <= TOL * np.vdot(costs * y, dual) / 2:
            break
    return intercept


def _shrinking(y: Floats, dual: Floats) -> Iterator[Ints]:
    """Among many classes, most rows are easy negatives for these eight, and are read just once."""
    positive = (y > 0).any(axis=1)
    yield np.flatnonzero(positive | (np.random.default_rng(0).random(len(y)) < positive.mean()))
    yield np.arange(len(y))  # which finds the rows that are mistaken for these classes
    for _ in range(3):
        yield np.flatnonzero((np.abs(dual) > _EASY).any(axis=1))


def decide(parts: tuple[Part, ...], intercept: Floats, rows: Ints) -> Floats:
    """Decision values, of shape (rows, lanes)."""
    values = np.tile(intercept, (len(rows), 1))
    for part in parts:
        _sum_rows(part, rows, sums := empty_table(len(rows)))
        squares = part.own * sums[:, LANES:] + part.added[rows, None]
        values += sums[:, :LANES] * np.sqrt(part.shares / np.where(squares > 0, squares, np.inf))
    return values


@jitable
def _sum_row(row: Any, table: Floats, sums: Floats, at: int) -> None:
    """Put the lanes' dot products with a row, and then its squared lengths, in `sums[at]`."""
    (data, indices, size), cells = row, data_pointer(table)
    product = square = multiply_add(0.0, 0.0, 0.0)
    for i in range(size):
        prefetch(cells, WIDTH * np.int64(indices[min(i + 32, size - 1)]))
        value, column = data[i], WIDTH * np.int64(indices[i])
        product = multiply_add(value, load(cells, column), product)
        square = multiply_add(value * value, load(cells, column + LANES), square)
    store(sums, WIDTH * at, product)
    store(sums, WIDTH * at + LANES, square)


@jitable
def _add_row(row: Any, table: Floats, steps: Any) -> None:
    """Add the row, times its squared scales and the lanes' `steps`, to the weights."""
    (data, indices, size), cells = row, data_pointer(table)
    for i in range(size):
        column, step = WIDTH * np.int64(indices[i]), multiply_add(data[i], steps, 0.0)
        store(cells, column, multiply_add(step, load(cells, column + LANES), load(cells, column)))


@jitable
def _prefetch_row(block: Any, later: int, soon: int) -> None:
    """Start loading where the row `later` lies, and the first values of the row `soon`."""
    prefetch(data_pointer(block.starts), later)
    prefetch(data_pointer(block.stops), later)
    for i in range(block.starts[soon], min(block.stops[soon], block.starts[soon] + 64), 16):
        prefetch(data_pointer(block.data), i)
        prefetch(data_pointer(block.indices), i)


@kernel
def _sum_rows(part: Part, rows: Ints, sums: Floats) -> None:
    """`_sum_row` for each of `rows`."""
    for i in range(len(rows)):
        _sum_row(read_row(part.rows, rows[i], part.selected, *part.buffers), part.table, sums, i)


@borrowing_kernel
def _sweep(
    parts: tuple[Part, ...],
    intercept: Floats,
    rows: Ints,
    order: Ints,
    y: Floats,
    costs: Floats,
    hinge: bool,
    dual: Floats,
    gaps: Floats,
    scratch: tuple[Floats, Ints],
) -> None:
    """Improve each row's dual variables once, and note in `gaps` its duality gap before that.

    The weights are `sum_i cost_i * dual_i * x_i`. At the minimum, `dual_i` is twice the residual.
    """
    sums, factors, sizes = scratch[0][0], scratch[0][1], scratch[1]
    zero, half = np.float32(0), np.float32(0.5)
    constant, last = np.float32(CONSTANT**2), len(order) - 1
    for turn, i in enumerate(order):
        # In random order, a short row takes longer to find than to fit. So look ahead, in stages.
        far = order[min(turn + 8, last)]
        later, soon = rows[order[min(turn + 4, last)]], rows[order[min(turn + 2, last)]]
        prefetch(data_pointer(rows), far)
        for values in (y, costs, dual):
            prefetch(data_pointer(values), far * LANES)
        for b in range(len(parts)):
            part = parts[b]
            prefetch(data_pointer(part.added), later)
            _prefetch_row(part.rows, later, soon)
            row = read_row(part.rows, rows[i], part.selected, *part.buffers)
            _sum_row(row, part.table, sums, b)
            sizes[b], own, added = row[2], np.float32(part.own), part.added[rows[i]]
            for k in range(LANES):
                length = own * sums[b, LANES + k] + added
                factors[b, k] = np.sqrt(part.shares[k] / length) if length > 0 else zero
        gap = moved = zero
        for k in range(LANES):
            residual, norm = y[i, k] - intercept[k], constant
            for b in range(len(parts)):
                residual -= factors[b, k] * sums[b, k]
                norm += factors[b, k] * factors[b, k] * sums[b, LANES + k]
            old = dual[i, k]
            new = old + (residual - half * old) / (costs[i, k] * norm + half)
            error = residual
            if hinge:  # a row beyond its margin has no error, and no weight
                error = residual if residual * y[i, k] > 0 else zero
                new = new if new * y[i, k] > 0 else zero
            gap += costs[i, k] * (error * error + half * half * old * old - old * residual)
            step, dual[i, k] = costs[i, k] * (new - old), new
            for b in range(len(parts)):
                factors[b, k] *= step
            intercept[k] += step * constant
            moved += abs(step)
        gaps[i] = gap
        for b in range(len(parts) if moved else 0):
            part = parts[b]
            row = reread_row(part.rows, rows[i], part.selected, *part.buffers, sizes[b])
            _add_row(row, part.table, load(factors, b * WIDTH))
