"""From decision values to probabilities of classes, and the fit that calibrates them."""

from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.decisions import Decisions, Listed

_TYPICAL_SLOPE = 3.0  # what a handful of documents falls back on
_LEAST_SLOPE = 0.05  # a negative one would turn the model upside down


def per_class(decisions: Floats) -> Floats:
    """Two classes have one decision value, the log-odds of the second. Each gets half of it."""
    return np.hstack([-decisions, decisions]) / 2 if decisions.shape[1] == 1 else decisions


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def log_losses(logits: Floats, y: Ints, counts: Floats | None = None) -> Floats:
    """`counts` says how many classes each column stands for, if any stands for more than one."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    totals = np.exp(shifted).sum(axis=1) if counts is None else np.exp(shifted) @ counts
    losses: Floats = np.log(totals) - shifted[np.arange(len(y)), y]
    return losses


class Rivals(NamedTuple):
    """Each row's classes as columns. After a shortlist, the last column stands for all the rest."""

    scores: Floats
    y: Ints  # the column of each row's class
    counts: Floats | None = None  # for each column: the classes that it stands for

    @classmethod
    def of(cls, decisions: Decisions, classes: Ints, n_classes: int) -> Self:
        values, outputs, rest = Listed.of(decisions)
        if rest is None:
            # NumPy sums a few long columns faster than many short rows.
            return cls(np.asfortranarray(values), classes)
        size, is_own = values.shape[1], outputs == classes[:, None]
        counts = np.append(np.ones(size), n_classes - size).astype(values.dtype)
        y = np.where(is_own.any(axis=1), is_own.argmax(axis=1), size)
        return cls(np.column_stack([values, rest]), y, counts)

    def logits(self, weights: Floats) -> Floats:
        """The scores times the slope that suits them best."""
        return fit_slope(self, weights)[0] * self.scores


def fit_slope(
    rivals: Rivals, weights: Floats, directions: Floats | None = None
) -> tuple[float, Floats]:
    """The likeliest `slope * scores + directions @ amounts` as logits, under a weak prior.

    `directions` are (columns, amounts). It uses Newton's method.
    """
    scores, y, counts = rivals
    base = 0 if counts is None else np.log(counts)
    if directions is None:
        directions = np.zeros((scores.shape[1], 0))
    start = at = np.append(_TYPICAL_SLOPE, np.zeros(directions.shape[1]))
    prior = np.append(0.1, np.ones(directions.shape[1]))
    observed = np.append(weights @ scores[np.arange(len(y)), y], weights @ directions[y])
    for _ in range(50):
        p = softmax(float(at[0]) * scores + (base + directions @ at[1:]).astype(scores.dtype))
        scored = p * scores
        means = np.column_stack([scored.sum(axis=1), p @ directions.astype(p.dtype)])
        hessian = np.diag(prior) - means.T @ (weights[:, None] * means)
        hessian[0, 0] += weights @ (scored * scores).sum(axis=1)
        if directions.size:
            hessian[1:, 1:] += directions.T @ ((weights @ p)[:, None] * directions)
            hessian[0, 1:] = hessian[1:, 0] = hessian[0, 1:] + (weights @ scored) @ directions
        step = np.linalg.solve(hessian, weights @ means - observed + prior * (at - start))
        # Where the loss is flat, a full step overshoots. So the slope may at most halve or double.
        step /= max(1, 2 * step[0] / at[0], -step[0] / at[0], np.abs(step[1:]).max(initial=0))
        at = at - step
        if np.abs(step).max() < 0.02 * at[0] or at[0] < _LEAST_SLOPE:
            break
    return float(at[0]), at[1:]
