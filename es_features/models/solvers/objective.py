"""What a linear model minimizes, and how far from the minimum a solution can be.

    sum_i cost_i * loss(sign_i * w.x_i)  +  l1 * |w|_1  +  (1 - l1) / 2 * |w|^2

The intercept is the last weight: that of a constant feature, penalized like the others.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from es_features.kernels.arrays import Floats
from es_features.kernels.compiled import jitable
from es_features.kernels.matrix import Rows


@jitable
def loss(logistic: bool, margin: Any) -> Any:
    return np.logaddexp(0.0, -margin) if logistic else np.maximum(0.0, 1 - margin) ** 2


def dual_at(logistic: bool, margin: Floats) -> Any:
    """Minus the loss's derivative. At the optimum, it equals a row's dual variable / its cost."""
    return np.exp(-np.logaddexp(0.0, margin)) if logistic else 2 * np.maximum(0.0, 1 - margin)


def curvature(logistic: bool, dual: Floats) -> Any:
    return dual * (1 - dual) if logistic else 2.0 * (dual > 0)


@jitable
def row_duality_gap(logistic: bool, margin: Any, dual: Any) -> Any:
    """A row's share of the duality gap: zero just when `dual` is `dual_at(margin)`."""
    if logistic:
        conjugate = dual * np.log(dual + 1e-300) + (1 - dual) * np.log(1 - dual + 1e-300)
    else:
        conjugate = dual * dual / 4 - dual
    return loss(logistic, margin) + conjugate + dual * margin


@jitable
def soft_threshold(value: Any, by: Any) -> Any:
    return value - np.minimum(np.maximum(value, -by), by)


@dataclass(frozen=True)
class Problem:
    rows: Rows
    signs: Floats  # +1 or -1
    costs: Floats  # C times the row's weight. A row that costs nothing is never read.
    logistic: bool  # or else the squared hinge
    l1: float
    constant: float = 1.0  # the intercept's feature: zero for no intercept

    def penalty(self, weights: Floats) -> float:
        squares = np.einsum("i,i->", weights, weights, dtype=float)
        return float(self.l1 * np.abs(weights).sum(dtype=float) + (1 - self.l1) / 2 * squares)

    def objective(self, weights: Floats, margins: Floats) -> float:
        return float((self.costs * loss(self.logistic, margins)).sum()) + self.penalty(weights)


class Solution(NamedTuple):
    weights: Floats  # the intercept comes last
    gap: float  # a bound on how far the objective is above its minimum, as a share of it
    iterations: int
