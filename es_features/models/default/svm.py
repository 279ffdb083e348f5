"""Eight L2-regularized linear models at once, by dual coordinate ascent (Hsieh et al. 2008).

    minimize  |w|^2 / 2  +  sum_i cost_i * loss(y_i, w . x_i + intercept)

The loss is the squared hinge, or for numbers the squared error. A row x_i has a part in each block.
Each column is scaled, and each part is then brought to a squared length of its block's share.

Each model is a SIMD lane with its own targets, costs, scales and shares, so a lane can be another
class or another recipe. Rows are scaled as they are read: a scaled copy would cost more than a fit.
"""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints, runs
from es_features.kernels.compiled import borrowing_kernel, data_pointer, jitable, kernel, prefetch
from es_features.kernels.lanes import LANES, load, multiply_add, store
from es_features.kernels.threads import has_idle_cores, in_threads
from es_features.kernels.view import View
from es_features.models.default.selection import Copies, copied, prefetch_row, read_row, reread_row

# The intercept's feature. At 1 it would be half of every row, and take twice the passes.
CONSTANT = 0.25
# The duality gap that a pass meets on its way, about ten times what it leaves, as a share of the
# objective. A closer fit predicts no better.
TOL, MAX_PASSES = 0.12, 50
#: A table has one cache line for each column: the lanes' weights, then their squared scales.
WIDTH = 2 * LANES
#: A row whose dual variables are all below this is at or beyond its margins, or nearly so.
_EASY = 0.05
_FETCHED = 2**19  # values that another core fetches at a time
_SAMPLED = 8  # one in so many of those rows is read again, to check that they still are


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

    def take(self, rows: Ints) -> Self:
        """These rows, with their selected values picked out."""
        view = self.rows.take(rows)
        view = copied(view, self.selected) if len(self.selected) else view
        return self._replace(rows=view, selected=self.selected[:0], added=self.added[rows])


class Solver:
    """Fits the weights in the parts' tables, from zero, to rows that may arrive in several steps.

    Given the number of rows to expect, it may copy their selected values, to read them faster.
    """

    def __init__(self, parts: tuple[Part, ...], *, hinge: bool, expected_rows: int = 0) -> None:
        self.parts, self.intercept = parts, np.zeros(LANES, np.float32)
        self._hinge, self._shuffle = hinge, np.random.default_rng(0).shuffle
        self._copies = [Copies(part.rows, part.selected, expected_rows) for part in parts]
        self._y = self._costs = self._dual = np.zeros((0, LANES), np.float32)
        self._scratch = np.empty((2, len(parts) + 1, WIDTH), "f"), np.empty(len(parts) + 1, int)
        self._converged = False

    def add(self, rows: Ints, y: Floats, costs: Floats) -> None:
        """Take in more rows, and make one pass over them and over the earlier rows that matter.

        `y` and `costs` are (rows, lanes).
        """
        order = np.flatnonzero(np.append(self._is_active(), np.ones(len(rows), bool)))
        self._y, self._costs = np.vstack([self._y, y]), np.vstack([self._costs, costs])
        self._dual = np.vstack([self._dual, np.zeros_like(y)])
        self._fitted = []
        for part, copies in zip(self.parts, self._copies, strict=True):
            view, selected = copies.extended(rows)
            added = part.added[copies.rows]
            self._fitted.append(part._replace(rows=view, selected=selected, added=added))
        if len(self._fitted) == 1:  # an empty second part spares compiling for another length
            self._fitted.append(self._fitted[0]._replace(rows=view.emptied()))
        self._converged = self._is_small(self._sweep(order)) and len(order) == len(self._y)

    def converge(self, closeness: float = 1) -> None:
        """Make passes until the duality gap that the rows have is small.

        As in LIBLINEAR, passes skip the rows that lie beyond their margins, if most do. A sample
        of those then estimates their gap, and all are read again if it is too large. A `closeness`
        above 1 asks for a gap that is so many times smaller.
        """
        for turn in range(MAX_PASSES):
            if self._converged:
                return
            is_active = self._is_active()
            is_active |= 2 * is_active.sum() > len(is_active)
            gap, skipped = self._sweep(np.flatnonzero(is_active)), np.flatnonzero(~is_active)
            if self._is_small(closeness * gap):
                gap += _SAMPLED * self._sweep(skipped[turn % _SAMPLED :: _SAMPLED].copy())
                self._converged = self._is_small(closeness * gap)
                if not self._converged:
                    self._sweep(skipped)
            elif turn % 4 == 3:  # the skipped rows' variables may be what holds the others back
                self._sweep(skipped)
        if not self._converged:
            message = f"Training did not converge in {MAX_PASSES} passes. Check the rows' weights."
            warnings.warn(message, stacklevel=2)

    def _is_active(self) -> Flags:
        """The eight flags of a row are read as one number."""
        is_active: Flags = (np.abs(self._dual) > _EASY).view(np.int64)[:, 0] != 0
        return is_active

    def _sweep(self, order: Ints) -> float:
        """Visit these rows at random, and return the duality gap that they had."""
        self._shuffle(order)
        parts, state = tuple(self._fitted), (self._y, self._costs, self._dual)
        if has_idle_cores() and any(len(part.selected) for part in parts):
            return self._sweep_with_help(order)
        return _sweep(parts, self.intercept, order, *state, self._hinge, self._scratch)

    def _sweep_with_help(self, order: Ints) -> float:
        """The same steps, while the other cores fetch the next rows and select their values."""

        def fetch(run: tuple[int, int]) -> tuple[Ints, tuple[Part, ...]]:
            rows = order[slice(*run)]
            return rows, tuple(part.take(rows) for part in self._fitted)

        sizes, gap = sum(part.rows.sizes[order] for part in self._fitted), 0.0
        for rows, parts in in_threads(fetch, runs(np.append(0, np.cumsum(sizes)), _FETCHED)):
            y, costs, dual = self._y[rows], self._costs[rows], self._dual[rows]
            turns = np.arange(len(rows))
            gap += _sweep(parts, self.intercept, turns, y, costs, dual, self._hinge, self._scratch)
            self._dual[rows] = dual
        return gap

    def _is_small(self, gap: float) -> bool:
        # At the minimum, this half sum is the objective.
        return bool(gap <= TOL * np.einsum("ij,ij,ij->", self._costs, self._y, self._dual) / 2)


def decide(parts: tuple[Part, ...], intercept: Floats, rows: Ints) -> Floats:
    """Decision values, of shape (rows, lanes)."""
    values = np.tile(intercept, (len(rows), 1))
    for part in parts:
        sums = sum_rows(part, rows)
        squares = part.own * sums[:, LANES:] + part.added[rows, None]
        values += sums[:, :LANES] * np.sqrt(part.shares / np.where(squares > 0, squares, np.inf))
    return values


def sum_rows(part: Part, rows: Ints) -> Floats:
    """For each row: the lanes' dot products with it, and then its squared lengths."""
    _sum_rows(part, rows, sums := empty_table(len(rows)))
    return sums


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


@kernel
def _sum_rows(part: Part, rows: Ints, sums: Floats) -> None:
    """`_sum_row` for each of `rows`."""
    for i in range(len(rows)):
        _sum_row(read_row(part.rows, rows[i], part.selected, *part.buffers), part.table, sums, i)


@borrowing_kernel
def _sweep(
    parts: tuple[Part, ...],
    intercept: Floats,
    order: Ints,
    y: Floats,
    costs: Floats,
    dual: Floats,
    hinge: bool,
    scratch: tuple[Floats, Ints],
) -> float:
    """Improve the dual variables of each row in `order`, and add up the duality gaps they had.

    The weights are `sum_i cost_i * dual_i * x_i`. At the minimum, `dual_i` is twice the residual.
    """
    sums, factors, sizes = scratch[0][0], scratch[0][1], scratch[1]
    zero, half = np.float32(0), np.float32(0.5)
    constant, last, total_gap = np.float32(CONSTANT**2), len(order) - 1, 0.0
    for turn, i in enumerate(order):
        # In random order, a short row takes longer to find than to fit. So look ahead, in stages.
        far = order[min(turn + 8, last)]
        later, soon = order[min(turn + 4, last)], order[min(turn + 2, last)]
        for values in (y, costs, dual):
            prefetch(data_pointer(values), far * LANES)
        for b in range(len(parts)):
            part = parts[b]
            prefetch(data_pointer(part.added), later)
            prefetch_row(part.rows, later, soon)
            row = read_row(part.rows, i, part.selected, *part.buffers)
            _sum_row(row, part.table, sums, b)
            sizes[b], own, added = row[2], np.float32(part.own), part.added[i]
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
        total_gap += float(gap)
        for b in range(len(parts) if moved else 0):
            part = parts[b]
            row = reread_row(part.rows, i, part.selected, *part.buffers, sizes[b])
            _add_row(row, part.table, load(factors, b * WIDTH))
    return total_gap
