"""Proximal Newton steps on a growing set of columns (after Yuan, Ho and Lin 2012).

This covers what dual ascent cannot: a pure L1 penalty, and badly scaled columns. It copies
just the columns in play, which under L1 are a small share.
"""

import numpy as np
from scipy.sparse import csc_matrix, hstack

from es_features.arrays import Floats, Ints
from es_features.compiled import kernel
from es_features.models.objective import Problem, Solution, curvature, shrink, slack, slope
from es_features.models.products import combine
from es_features.resources import require_memory

_FIRST_COLUMNS = 4000


def solve(problem: Problem, tol: float, max_iter: int, polish: int = 0) -> Solution:
    """`polish` is a number of further steps to take once the gap is closed."""
    rows = problem.rows
    require_memory(
        len(rows.data) * 24,
        "Training with a pure L1 penalty, or on badly scaled columns,",
        "Use an l1_ratio below 1, or raise min_df.",
    )
    weights, margins = np.zeros(rows.n_columns + 1), np.zeros(len(rows))
    steps, stuck = 0, False
    while True:
        pull = problem.signs * problem.costs * slope(problem.logistic, margins)
        total = np.append(combine(rows, pull), problem.constant * pull.sum())
        gap = _gap(problem, weights, margins, total)
        if gap <= tol or steps >= max_iter or stuck:
            return Solution(weights, gap, max(steps, 1))
        # The columns that pull hardest join those in use, even if they do not yet beat the penalty.
        priority = np.where(weights != 0, np.inf, np.abs(total))[:-1]
        size = min(rows.n_columns, _FIRST_COLUMNS + 2 * np.count_nonzero(weights))
        chosen = np.sort(np.argpartition(-priority, size - 1)[:size])
        constant = csc_matrix(np.full((len(rows), 1), problem.constant, rows.data.dtype))
        columns = hstack([rows.csr()[:, chosen].tocsc(), constant], format="csc")
        chosen = np.append(chosen, rows.n_columns)
        part, before = weights[chosen], steps
        # While many columns are still left out, there is no use in solving closely.
        complete = size == rows.n_columns or (priority > problem.l1).sum() < size
        goal = tol / 2 if complete else max(tol / 2, gap / 10)
        while steps < max_iter and _newton_step(problem, columns, part, margins, goal):
            steps += 1
        stuck = steps == before
        for _ in range(polish if complete and steps < max_iter else 0):
            _newton_step(problem, columns, part, margins, goal=-np.inf)
        weights[chosen] = part


def _gap(problem: Problem, weights: Floats, margins: Floats, total: Floats) -> float:
    """The relative duality gap, with `total` the negated gradient of the losses."""
    slopes, l1 = slope(problem.logistic, margins), problem.l1
    if l1 == 1:  # the dual point must be scaled until no column pulls harder than the penalty
        fit = 1 / max(1, np.abs(total).max())
        slopes, total, conjugate = slopes * fit, total * fit, 0.0
    else:
        conjugate = (shrink(total, l1) ** 2).sum() / (2 * (1 - l1))
    gap = (problem.costs * slack(problem.logistic, margins, slopes)).sum()
    gap += problem.penalty(weights) + conjugate - (weights * total).sum()
    return float(gap / problem.objective(weights, margins))


def _newton_step(
    problem: Problem, columns: csc_matrix, weights: Floats, margins: Floats, goal: float
) -> bool:
    """Improve `weights` and `margins` in place. Returns whether they moved."""
    slopes = slope(problem.logistic, margins)
    pull = problem.signs * problem.costs * slopes
    bend = problem.costs * curvature(problem.logistic, slopes)
    arrays = (columns.data, columns.indices.view(np.uint32), columns.indptr.astype(np.int64))
    total, diagonal = _derivatives(*arrays, pull, bend)
    if _gap(problem, weights, margins, total) <= goal:
        return False
    target, change = weights.copy(), np.zeros(len(margins))
    sweeps = max(100, 10**7 // (columns.nnz + 1))
    _descend(*arrays, total, diagonal, bend, problem.l1, sweeps, target, change)
    direction, change = target - weights, change * problem.signs
    ceiling = problem.objective(weights, margins) * (1 + 1e-15)  # rounding is no rise
    for length in 0.5 ** np.arange(30):
        if problem.objective(weights + length * direction, margins + length * change) <= ceiling:
            weights += length * direction
            margins += length * change
            return bool(length * np.abs(direction).max() > 1e-12 * np.abs(weights).max())
    return False


@kernel
def _derivatives(
    data: Floats, indices: Ints, indptr: Ints, pull: Floats, bend: Floats
) -> tuple[Floats, Floats]:
    total, diagonal = np.zeros(len(indptr) - 1), np.zeros(len(indptr) - 1)
    for column in range(len(total)):
        values, rows = data[indptr[column] : indptr[column + 1]], indices[indptr[column] :]
        first = second = 0.0
        for i in range(len(values)):
            first += pull[rows[i]] * values[i]
            second += bend[rows[i]] * values[i] * values[i]
        total[column], diagonal[column] = first, second
    return total, diagonal


@kernel
def _descend(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    total: Floats,
    diagonal: Floats,
    bend: Floats,
    l1: float,
    sweeps: int,
    weights: Floats,
    change: Floats,
) -> None:
    """Coordinate descent on the quadratic model. `change` follows the rows' decision values."""
    bent = np.zeros(len(change))  # bend * change
    start = weights.copy()
    order, size = np.arange(len(weights)), 0
    for column in range(len(weights)):
        order[size] = column
        size += weights[column] != 0 or abs(total[column]) > l1
    first, random = 0.0, 1
    for sweep in range(sweeps):
        gain = 0.0
        for turn in range(size):
            # A fixed order converges far more slowly on near-duplicate columns.
            random = (random * 48271) % 2147483647
            pick = turn + random % (size - turn)
            column, order[pick] = order[pick], order[turn]
            order[turn] = column
            values, rows = data[indptr[column] : indptr[column + 1]], indices[indptr[column] :]
            pull = total[column]
            for i in range(len(values)):
                pull -= bent[rows[i]] * values[i]
            stiffness = diagonal[column] + 1e-12
            new = shrink(stiffness * weights[column] + pull, l1) / (stiffness + 1 - l1)
            step, weights[column] = new - weights[column], new
            if step != 0:
                gain += (stiffness + 1 - l1) * step * step
                for i in range(len(values)):
                    bent[rows[i]] += step * values[i] * bend[rows[i]]
        first = gain if sweep == 0 else first
        if gain <= 1e-3 * first:
            break
    for column in order[:size]:
        for i in range(indptr[column], indptr[column + 1]):
            change[indices[i]] += (weights[column] - start[column]) * data[i]
