"""Turn held-out decision values into log-probabilities: one slope, and an offset for each class."""

from typing import NamedTuple

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.models.decisions import softmax

_TYPICAL_SLOPE = 4.0  # what a handful of documents falls back on
_LEAST_SLOPE = 0.1  # a negative one would turn the model upside down


class Calibration(NamedTuple):
    slope: float
    offsets: Floats

    def apply(self, decisions: Floats) -> Floats:
        return self.slope * decisions + self.offsets


def calibrate(decisions: Floats, y: Ints) -> Calibration:
    """Maximum likelihood with a weak prior, by Newton's method."""
    sides = decisions.shape[1]
    start = np.array([_TYPICAL_SLOPE, *np.zeros(sides)])
    prior = np.array([0.1, *np.ones(sides)])
    truth = (y[:, None] == np.arange(max(sides, 2)))[:, -sides:]

    def cost(at: Floats) -> float:
        fit = log_loss(Calibration(at[0], at[1:]).apply(decisions), y)
        return fit + float((prior * (at - start) ** 2).sum()) / 2

    at = start
    for _ in range(50):
        p = softmax(Calibration(at[0], at[1:]).apply(decisions))[:, -sides:]
        mean = (p * decisions).sum(axis=1)
        gradient = np.append(((p - truth) * decisions).sum(), (p - truth).sum(axis=0))
        hessian = np.diag(np.append((p * decisions**2).sum() - mean @ mean, p.sum(axis=0)) + prior)
        hessian[1:, 1:] -= p.T @ p
        hessian[0, 1:] = hessian[1:, 0] = (p * (decisions - mean[:, None])).sum(axis=0)
        step, before = np.linalg.solve(hessian, gradient + prior * (at - start)), cost(at)
        step *= min(1.0, (at[0] - _LEAST_SLOPE) / max(step[0], 1e-12))
        while np.abs(step).max() > 1e-6 and cost(at - step) > before:
            step /= 2
        if np.abs(step).max() <= 1e-6:
            break
        at = at - step
    return Calibration(float(at[0]), at[1:])


def log_loss(decisions: Floats, y: Ints) -> float:
    """Summed over the rows."""
    return float(-np.log(softmax(decisions)[np.arange(len(y)), y] + 1e-300).sum())
