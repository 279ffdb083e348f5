"""Dual coordinate ascent, for any penalty with an L2 part (Shalev-Shwartz and Zhang 2014).

It keeps `total = sum_i dual_i * sign_i * x_i`, and improves one dual variable at a time. So it
reads the matrix row by row, in place. The weights are `soft_threshold(total, l1) / (1 - l1)`.
"""

from typing import Any

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, jitable, kernel
from es_features.models.solvers.objective import (
    Problem,
    Solution,
    loss,
    row_duality_gap,
    soft_threshold,
)
from es_features.models.solvers.products import matvec

_PATIENCE = 20  # passes in which the gap must halve
_NEARLY_DONE = 3e-4  # Below this relative gap, the hardest rows get extra passes.


def solve(problem: Problem, tol: float, max_iter: int) -> Solution:
    """If badly scaled columns stall the progress, it stops early with a gap above `tol`."""
    rows, l1 = problem.rows, problem.l1
    total = np.zeros(rows.n_columns + 1, rows.data.dtype)
    dual_coef = np.zeros(len(rows))  # each row's dual variable, divided by its cost
    gathered = np.empty(np.diff(rows.indptr).max(), total.dtype)
    order = np.flatnonzero(problem.costs)
    shuffle = np.random.default_rng(0).shuffle
    gaps: list[float] = []
    # A column that the L1 penalty holds at zero does not move the margin. Leaving such columns out
    # of a row's norm gives longer steps, which need a third of the passes. They can overshoot,
    # though, so they end as soon as the gap fails to fall.
    penalty, long_steps = 0.0, True
    row_gaps = np.zeros(len(rows))

    def sweep(order: Ints) -> float:
        shuffle(order)
        real = total.dtype.type
        return _sweep(
            *rows.arrays(),
            order,
            problem.signs,
            problem.costs,
            problem.logistic,
            real(l1),
            real(l1 if long_steps else 0),
            problem.constant,
            dual_coef,
            total,
            row_gaps,
            gathered,
        )

    while True:
        if gaps and gaps[-1] < _NEARLY_DONE:
            # The remaining gap lies in a few rows, such as near copies, whose steps cancel out.
            hardest = order[np.argsort(-row_gaps[order], kind="stable")[: len(order) // 25]]
            for _ in range(6):
                sweep(hardest)
        losses = sweep(order)
        gap = row_gaps.sum()  # It was measured during the pass, so it is a slight overestimate.
        if len(gaps) < 3 or len(gaps) % _PATIENCE == 0:  # The penalty soon stops changing.
            penalty = problem.penalty(soft_threshold(total, l1) / (1 - l1))
        gaps.append(gap / (losses + penalty))
        long_steps = long_steps and (len(gaps) < 3 or gaps[-1] < gaps[-2])
        stalled = len(gaps) > _PATIENCE and gaps[-1] > gaps[-1 - _PATIENCE] / 2
        last = stalled or len(gaps) == max_iter
        if last or gaps[-1] < 2 * tol:
            weights = soft_threshold(total, l1) / (1 - l1)
            margins = problem.signs * (matvec(rows, weights) + problem.constant * weights[-1])
            gap = (problem.costs * row_duality_gap(problem.logistic, margins, dual_coef)).sum()
            gap /= problem.objective(weights, margins)
            if last or gap <= tol:
                return Solution(weights, gap, len(gaps))


@jitable
def best_dual(logistic: bool, margin: float, dual: float, quadratic: float) -> float:
    """The best value of one row's dual variable. A unit of it adds `quadratic` to the margin."""
    if not logistic:
        return max(0.0, dual + (1 - margin - dual / 2) / (quadratic + 0.5))
    # Newton's method on the dual's logit. It starts between the root and zero, so never overshoots.
    logit = min(max(0.0, -margin - quadratic * (1 - dual)), -margin + quadratic * dual)
    for _ in range(50):
        new = 1 / (1 + np.exp(-logit))
        step = (logit + margin + quadratic * (new - dual)) / (1 + quadratic * new * (1 - new))
        logit -= step
        if abs(step) < 1e-7:
            break
    return float(1 / (1 + np.exp(-logit)))


@kernel
def _sweep(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    order: Ints,
    signs: Floats,
    costs: Floats,
    logistic: bool,
    l1: Any,  # of the same type as `total`
    active: Any,  # the least total of a column that counts towards the step size
    constant: float,
    dual_coef: Floats,
    total: Floats,
    row_gaps: Floats,
    gathered: Floats,
) -> float:
    """Improve the dual variable of each CSR row in `order` once. Returns the sum of the losses.

    `dual_coef` and `row_gaps` have an entry for each row, and `total` for each column and then the
    intercept. `gathered` is a buffer as long as the longest row.
    """
    real, intercept = total.dtype.type, len(total) - 1
    data, indices, total = data_pointer(data), data_pointer(indices), data_pointer(total)
    gathered = data_pointer(gathered)
    losses = 0.0
    for row in order:
        start, stop = indptr[row], indptr[row + 1]
        for i in range(start, stop):
            gathered[i - start] = total[indices[i]]
        product = norm = real(0)
        for i in range(start, stop):
            weight = soft_threshold(gathered[i - start], l1)
            product += data[i] * weight
            norm += data[i] * data[i] * (real(1) if abs(gathered[i - start]) >= active else real(0))
        margin = signs[row] * (product + constant * soft_threshold(total[intercept], l1)) / (1 - l1)
        cost, dual = costs[row], dual_coef[row]
        row_gaps[row] = cost * row_duality_gap(logistic, margin, dual)
        losses += cost * loss(logistic, margin)
        quadratic = cost * (norm + constant * constant) / (1 - l1)
        dual_coef[row] = best_dual(logistic, margin, dual, quadratic)
        step = real(signs[row] * cost * (dual_coef[row] - dual))
        if step != 0:
            for i in range(start, stop):
                total[indices[i]] = gathered[i - start] + step * data[i]
            total[intercept] += step * constant
    return losses
