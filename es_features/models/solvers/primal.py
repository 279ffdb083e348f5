"""Proximal Newton steps on a growing set of columns (after Yuan, Ho and Lin 2012).

This covers what dual ascent cannot: a pure L1 penalty, and badly scaled columns. It copies only
the working set of columns, which under an L1 penalty is a small share of them.
"""

import numpy as np
from scipy.sparse import csc_matrix, hstack

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.resources import require_memory
from es_features.models.solvers.objective import (
    Problem,
    Solution,
    curvature,
    dual_at,
    row_duality_gap,
    soft_threshold,
)
from es_features.models.solvers.products import rmatvec

_FIRST_COLUMNS = 4000  # the size of the first working set
_ROUGH_GAP = 0.3  # the gap to aim for while the working set is still incomplete
_SAFETY_FACTOR = 300  # Correlated columns can gain more together than they do one by one.


def solve(problem: Problem, tol: float, max_iter: int, polish: int = 0) -> Solution:
    """`polish` is a number of further steps to take once the gap is closed."""
    rows = problem.rows
    require_memory(
        len(rows.data) * 24,
        "Training with a pure L1 penalty, or on badly scaled columns,",
        "Use an l1_ratio below 1, or raise min_df.",
    )
    weights, margins = np.zeros(rows.n_columns + 1), np.zeros(len(rows))
    chosen, steps, gap, goal = np.zeros(0, np.intp), 0, np.inf, np.inf
    while True:
        neg_gradient = problem.signs * problem.costs * dual_at(problem.logistic, margins)
        priority = np.abs(rmatvec(rows, neg_gradient))
        wanted = priority > problem.l1
        wanted[chosen[:-1]] = False
        if steps >= max_iter or (goal <= tol and not wanted.any()):
            return Solution(weights, np.inf if wanted.any() else gap, max(steps, 1))
        # The working set is the columns with a weight, and then those with the largest gradients,
        # even if a gradient does not yet exceed the penalty.
        in_use = np.flatnonzero(weights[:-1])
        priority[in_use] = np.inf
        size = min(rows.n_columns, _FIRST_COLUMNS + 2 * len(in_use))
        chosen = np.sort(np.argpartition(-priority, size - 1)[:size])
        constant = csc_matrix(np.full((len(rows), 1), problem.constant, rows.data.dtype))
        columns = hstack([rows.columns(chosen).csr().tocsc(), constant], format="csc")
        chosen = np.append(chosen, rows.n_columns)
        # A rough solution is enough while some columns that exceed the penalty are left out.
        goal = tol if (priority > problem.l1).sum() <= size else max(_ROUGH_GAP, 2 * tol)
        part, extra, damping = weights[chosen], polish if goal <= tol else 0, 1e-6
        while steps < max_iter:
            gap, length = _step(
                problem, columns, part, margins, -np.inf if extra else goal, damping
            )
            steps += 1
            extra -= bool(extra and gap <= goal)
            # Where the losses are nearly flat, Newton steps are too long unless they are damped.
            damping = damping / 10 if length == 1 else min(1.0, max(1e-4, damping * 100))
            if not length:
                break
        weights[chosen] = part


def _gap(problem: Problem, weights: Floats, margins: Floats, total: Floats) -> float:
    """The relative duality gap, with `total` the negated gradient of the losses."""
    dual_coef, l1 = dual_at(problem.logistic, margins), problem.l1
    if l1 == 1:  # the dual point must be scaled until no gradient exceeds the penalty
        fit = 1 / max(1, np.abs(total).max())
        dual_coef, total, conjugate = dual_coef * fit, total * fit, 0.0
    else:
        conjugate = (soft_threshold(total, l1) ** 2).sum() / (2 * (1 - l1))
    gap = (problem.costs * row_duality_gap(problem.logistic, margins, dual_coef)).sum()
    gap += problem.penalty(weights) + conjugate - (weights * total).sum()
    return float(gap / problem.objective(weights, margins))


def _step(
    problem: Problem,
    columns: csc_matrix,
    weights: Floats,
    margins: Floats,
    goal: float,
    damping: float,
) -> tuple[float, float]:
    """Improve `weights` and `margins` in place, unless the gap is already within the `goal`.

    Returns the gap before the step, and the share of a full step that was taken.
    """
    dual_coef = dual_at(problem.logistic, margins)
    neg_gradient = problem.signs * problem.costs * dual_coef
    hessian_weights = problem.costs * (curvature(problem.logistic, dual_coef) + damping)
    arrays = (columns.data, columns.indices.view(np.uint32), columns.indptr.astype(np.int64))
    total, diagonal = _derivatives(*arrays, neg_gradient, hessian_weights)
    gap, objective = _gap(problem, weights, margins, total), problem.objective(weights, margins)
    if problem.l1 == 1:
        # With a pure L1 penalty, the gap greatly overstates the distance from the minimum. So also
        # estimate that distance from what each column alone could still gain.
        excess = np.where(weights != 0, total - np.sign(weights), soft_threshold(total, 1.0))
        gap = min(gap, _SAFETY_FACTOR * (excess**2 / (diagonal + 1e-12)).sum() / objective)
    if gap <= goal:
        return gap, 0.0
    target, change = weights.copy(), np.zeros(len(margins))
    sweeps = max(30, 10**7 // (columns.nnz + 1))
    _descend(*arrays, total, diagonal, hessian_weights, problem.l1, sweeps, target, change)
    direction, change = target - weights, change * problem.signs
    for length in 0.5 ** np.arange(40 * direction.any()):
        reached = problem.objective(weights + length * direction, margins + length * change)
        if reached <= objective * (1 + 1e-15):  # allows for rounding
            weights += length * direction
            margins += length * change
            return gap, length
    return gap, 0.0


@kernel
def _derivatives(
    data: Floats, indices: Ints, indptr: Ints, neg_gradient: Floats, hessian_weights: Floats
) -> tuple[Floats, Floats]:
    """For each CSC column, the losses' negated gradient and the diagonal of their Hessian."""
    total, diagonal = np.zeros(len(indptr) - 1), np.zeros(len(indptr) - 1)
    for column in range(len(total)):
        values, rows = data[indptr[column] : indptr[column + 1]], indices[indptr[column] :]
        first = second = 0.0
        for i in range(len(values)):
            first += neg_gradient[rows[i]] * values[i]
            second += hessian_weights[rows[i]] * values[i] * values[i]
        total[column], diagonal[column] = first, second
    return total, diagonal


@kernel
def _descend(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    total: Floats,
    diagonal: Floats,
    hessian_weights: Floats,
    l1: float,
    sweeps: int,
    weights: Floats,
    change: Floats,
) -> None:
    """Coordinate descent on the quadratic model. Updates `weights` in place.

    Adds the resulting change of each row's decision value to `change`.
    """
    hessian_change = np.zeros(len(change))  # hessian_weights * change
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
            neg_gradient = total[column]
            for i in range(len(values)):
                neg_gradient -= hessian_change[rows[i]] * values[i]
            quadratic = diagonal[column] + 1e-12
            shrunk = soft_threshold(quadratic * weights[column] + neg_gradient, l1)
            new = shrunk / (quadratic + 1 - l1)
            step, weights[column] = new - weights[column], new
            if step != 0:
                gain += (quadratic + 1 - l1) * step * step
                for i in range(len(values)):
                    hessian_change[rows[i]] += step * values[i] * hessian_weights[rows[i]]
        first = gain if sweep == 0 else first
        if gain <= 1e-3 * first:
            break
    for column in order[:size]:
        for i in range(indptr[column], indptr[column + 1]):
            change[indices[i]] += (weights[column] - start[column]) * data[i]
