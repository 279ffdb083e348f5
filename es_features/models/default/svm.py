"""Eight L2-regularized linear models at once, by dual coordinate ascent (Hsieh et al. 2008).

    minimize  |w|^2 / 2  +  sum_i cost_i * loss(y_i, w . x_i + intercept)

The loss is the squared hinge, or for numbers the squared error. A row x_i is its skip-grams and its
subwords. Each column is scaled, and each block then brought to its share of a squared length of 1.

Each model is a SIMD lane with its own targets, costs, scales and shares, so a lane can be another
class or another recipe. Rows are scaled as they are read: a scaled copy would cost more than a fit.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, jitable, kernel, prefetch
from es_features.kernels.lanes import LANES, load, multiply_add, store
from es_features.models.default.selection import read_row
from es_features.models.features.block import Block

# The intercept's feature. At 1 it would be half of every row, and take twice the passes.
CONSTANT = 0.25
# The duality gap that a pass meets on its way, about ten times what it leaves, as a share of the
# objective. A closer fit predicts no better.
TOL, MAX_PASSES = 0.12, 50
#: A table has one cache line for each column: the lanes' weights, then their squared scales.
WIDTH = 2 * LANES
_ALL = np.zeros(0, np.int64)
_EASY = 0.05  # dual variable: a row below it, in every lane, is nearly beyond its margins


def empty_table(n_rows: int) -> Floats:
    flat = np.empty((n_rows + 1) * WIDTH, np.float32)
    start = -flat.ctypes.data % (4 * WIDTH) // 4
    return flat[start : start + n_rows * WIDTH].reshape(n_rows, WIDTH)


class Models(NamedTuple):
    """Eight models. Their weights are those of the unscaled columns."""

    skipgrams: Floats  # a table
    subwords: Floats  # a table
    subword_share: Floats  # (lanes,)
    intercept: Floats  # (lanes,)


class Data(NamedTuple):
    skipgrams: Block
    selected: Ints  # the bitmap of the `Selection` of its columns that the models have
    subwords: Block
    unigrams: Block
    spelling: Block
    unknown: Floats  # per row: what lemmas with no column add to the squared length of `skipgrams`


def fit(
    models: Models, data: Data, rows: Ints, y: Floats, costs: Floats, *, hinge: bool, shrinks: bool
) -> None:
    """Fit `models`, whose weights are zero, to these `rows`. `y` and `costs` are (rows, lanes)."""
    factors = _factors(_subword_sums(models, data, rows), models.subword_share)
    dual, gaps, room = np.zeros_like(y), np.zeros(len(rows)), _room(data.skipgrams)
    shuffle = np.random.default_rng(0).shuffle
    for order in _shrinking(y, dual) if shrinks else repeat(np.arange(len(rows)), MAX_PASSES):
        shuffle(order)
        _sweep(models, data, rows, order, y, costs, hinge, factors, dual, gaps, room)
        # At the minimum, this half sum is the objective.
        if not shrinks and gaps.sum() <= TOL * np.vdot(costs * y, dual) / 2:
            break


def _shrinking(y: Floats, dual: Floats) -> Iterator[Ints]:
    """Among many classes, most rows are easy negatives for these eight, and are read just once."""
    positive = (y > 0).any(axis=1)
    yield np.flatnonzero(positive | (np.random.default_rng(0).random(len(y)) < positive.mean()))
    yield np.arange(len(y))  # which finds the rows that are mistaken for these classes
    for _ in range(3):
        yield np.flatnonzero((np.abs(dual) > _EASY).any(axis=1))


def decide(models: Models, data: Data, rows: Ints) -> Floats:
    """Decision values, of shape (rows, lanes)."""
    skipgrams = _sums(data.skipgrams, rows, models.skipgrams, data.selected)
    skipgrams[:, LANES:] += data.unknown[rows, None]
    subwords, share = _subword_sums(models, data, rows), models.subword_share
    values: Floats = skipgrams[:, :LANES] * _factors(skipgrams, 1 - share) + models.intercept
    return values + subwords[:, :LANES] * _factors(subwords, share)


def _subword_sums(models: Models, data: Data, rows: Ints) -> Floats:
    """A block's length is taken lemma by lemma, so that predicting needs one look-up a lemma."""
    if not data.subwords.n_columns:
        return np.zeros((len(rows), WIDTH), np.float32)
    lemmas = _sums(data.spelling, np.arange(data.unigrams.n_columns), models.subwords)
    return _sums(data.unigrams, rows, lemmas)


def _factors(sums: Floats, share: Floats) -> Floats:
    """What brings each row to its `share` of a squared length of 1."""
    squares = sums[:, LANES:]
    factors: Floats = np.sqrt(share / np.where(squares > 0, squares, np.inf))
    return factors


def _sums(block: Block, rows: Ints, table: Floats, selected: Ints = _ALL) -> Floats:
    _sum_rows(block, selected, _room(block), rows, table, sums := empty_table(len(rows)))
    return sums


def _room(block: Block) -> tuple[Floats, Ints]:
    size = int(block.sizes.max(initial=0)) + 1
    return np.empty(size, np.float32), np.empty(size, np.uint32)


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
def _sum_rows(
    block: Block,
    selected: Ints,
    room: tuple[Floats, Ints],
    rows: Ints,
    table: Floats,
    sums: Floats,
) -> None:
    """`_sum_row` for each of `rows`. The result is itself a table, with a column for each row."""
    for i in range(len(rows)):
        _sum_row(read_row(block, rows[i], selected, *room), table, sums, i)


@kernel
def _sweep(
    models: Models,
    data: Data,
    rows: Ints,
    order: Ints,
    y: Floats,
    costs: Floats,
    hinge: bool,
    subword_factors: Floats,
    dual: Floats,
    gaps: Floats,
    room: tuple[Floats, Ints],
) -> None:
    """Improve each row's dual variables once, and note in `gaps` its duality gap before that.

    The weights are `sum_i cost_i * dual_i * x_i`. At the minimum, `dual_i` is twice the residual.
    """
    sums, steps = np.empty((2, WIDTH), np.float32), np.empty((2, LANES), np.float32)
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    constant, last = np.float32(CONSTANT**2), len(order) - 1
    intercept, subword_share, everything = models.intercept, models.subword_share, data.selected[:0]
    for turn, i in enumerate(order):
        # In random order, a short row takes longer to find than to fit. So look ahead, in stages.
        far = order[min(turn + 8, last)]
        later, soon = rows[order[min(turn + 4, last)]], rows[order[min(turn + 2, last)]]
        prefetch(data_pointer(rows), far)
        for values in (y, costs, subword_factors, dual):
            prefetch(data_pointer(values), far * LANES)
        prefetch(data_pointer(data.unknown), later)
        _prefetch_row(data.skipgrams, later, soon)
        _prefetch_row(data.subwords, later, soon)
        skipgrams = read_row(data.skipgrams, rows[i], data.selected, *room)
        subwords = read_row(data.subwords, rows[i], everything, *room)
        _sum_row(skipgrams, models.skipgrams, sums, 0)
        _sum_row(subwords, models.subwords, sums, 1)
        gap = moved = zero
        for k in range(LANES):
            square, share = sums[0, LANES + k], one - subword_share[k]
            length = square + data.unknown[rows[i]]
            first, second = np.sqrt(share / length) if length > 0 else zero, subword_factors[i, k]
            residual = y[i, k] - (first * sums[0, k] + second * sums[1, k] + intercept[k])
            norm = first * first * square + second * second * sums[1, LANES + k] + constant
            old = dual[i, k]
            new = old + (residual - half * old) / (costs[i, k] * norm + half)
            error = residual
            if hinge:  # a row beyond its margin has no error, and no weight
                error = residual if residual * y[i, k] > 0 else zero
                new = new if new * y[i, k] > 0 else zero
            gap += costs[i, k] * (error * error + half * half * old * old - old * residual)
            step, dual[i, k] = costs[i, k] * (new - old), new
            steps[0, k], steps[1, k] = step * first, step * second
            intercept[k] += step * constant
            moved += abs(step)
        gaps[i] = gap
        if moved:
            _add_row(skipgrams, models.skipgrams, load(steps, 0))
            _add_row(subwords, models.subwords, load(steps, LANES))
