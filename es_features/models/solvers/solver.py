"""Fit regularized linear models: pick the method, and fit each class against the rest."""

import warnings

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import run_all
from es_features.models.solvers import dual, primal
from es_features.models.solvers.objective import Problem, Solution

_TINY = (
    5000  # A matrix with fewer values is so quick that it is solved far more exactly than `tol`.
)


def solve(problem: Problem, tol: float, max_iter: int) -> Solution:
    if len(problem.rows.data) < _TINY:
        return primal.solve(problem, tol, max_iter, polish=10)
    if problem.l1 < 1:
        solution = dual.solve(problem, tol, max_iter)
        if solution.gap <= tol or solution.iterations == max_iter:
            return solution
    return primal.solve(problem, tol, max_iter)


def fit_linear(
    rows: Rows,
    classes: Ints,
    costs: Floats,
    loss: str,
    l1_ratio: float,
    *,
    intercept: bool = True,
    tol: float = 1e-6,
    max_iter: int = 1000,
) -> tuple[Floats, int]:
    """The weights, of shape (decision values, columns + 1), and the iterations it took."""

    def fit(positive: int) -> Solution:
        signs = np.where(classes == positive, 1.0, -1.0)
        problem = Problem(rows, signs, costs, loss == "logistic", float(l1_ratio), float(intercept))
        return solve(problem, tol, max_iter)

    n_classes = int(classes.max()) + 1
    solutions = run_all(fit, [1] if n_classes == 2 else range(n_classes))
    if not (gap := max(solution.gap for solution in solutions)) <= tol:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(
            f"The solver stopped at a duality gap of {gap:.1e}, above tol={tol:g}. "
            "Raise max_iter or tol, lower C, or scale the columns.",
            ConvergenceWarning,
            stacklevel=3,
        )
    weights = np.stack([solution.weights for solution in solutions])
    return weights, max(solution.iterations for solution in solutions)
