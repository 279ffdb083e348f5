"""How sure a score is: its 95% interval, and the paired comparison of two models.

Every main score is a ratio of two sums over the documents, so the delta method serves them all.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from es_features.kernels.arrays import Floats, Ints

_Z = 1.959964


class Ratio(NamedTuple):
    """A score of `sum(numerators) / sum(denominators)`. Both have an entry for each document."""

    numerators: Floats
    denominators: Floats
    is_root: bool = False  # The score is that ratio's square root (an RMSE), and not a share.

    @property
    def value(self) -> float:
        return float(self._ratio**0.5 if self.is_root else self._ratio)

    @property
    def _ratio(self) -> float:
        return float(self.numerators.sum() / (self.denominators.sum() or 1))

    def influences(self, groups: Ints | None) -> Floats:
        """How far each document moves the score. The documents of a group move it together."""
        moves: Floats = (self.numerators - self._ratio * self.denominators) / (
            self.denominators.sum() or 1
        )
        if self.is_root:
            moves = moves / (2 * self.value or 1)
        if groups is None or not groups.any():
            return moves
        sums = np.bincount(np.unique(groups, return_inverse=True)[1], moves * (groups != 0))
        together = np.append(sums, moves[groups == 0])
        # Few groups can cancel out by chance, which must not make the score look surer.
        return together if together @ together > moves @ moves else moves


def interval(score: Ratio, groups: Ints | None = None, held_share: float = 0.0) -> list[float]:
    """The 95% interval. `held_share` is the share of the training rows that were scored.

    In cross-validation, each row helps train the models that score the others, so errors correlate.
    With all rows held out in turn, that was measured to make the variance up to twice as large.
    """
    inflation = 1 + held_share
    value, variance = score.value, inflation * float(np.square(score.influences(groups)).sum())
    if score.is_root:  # squared errors are skewed, and their logarithm much less so
        variance = max(
            variance, value**2 / (2 * len(score.numerators)) * (len(score.numerators) < 30)
        )
        factor = math.exp(_Z * variance**0.5 / (value or 1))
        return [value / factor, value * factor]
    # Wilson's interval, for as many independent documents as would give this variance.
    spread = _Z**2 / (
        value * (1 - value) / variance if variance > 1e-20 else len(score.numerators) / inflation
    )
    middle, half = value + spread / 2, (spread * value * (1 - value) + spread**2 / 4) ** 0.5
    low, high = (round((middle + side) / (1 + spread), 12) for side in (-half, half))
    return [max(0.0, low), min(1.0, high)]


def compare(ours: Ratio, other: Ratio) -> dict[str, Any]:
    """Our score minus the other's on the same documents, its interval, and a two-sided p-value."""
    from scipy import stats

    difference, size = ours.value - other.value, len(ours.numerators)
    gains = (ours.numerators - other.numerators)[ours.numerators != other.numerators]
    if not len(gains) and np.array_equal(ours.denominators, other.denominators):
        return {"difference": 0.0, "interval": [0.0, 0.0], "p_value": 1.0}
    moves = ours.influences(None) - other.influences(None)
    # Add the variance of one more changed document, so that a few changes do not look certain.
    largest = max(np.abs(moves).max(), abs(difference) / size)
    error = float(np.sqrt(moves @ moves + largest**2)) or 1e-12
    if not ours.is_root and (ours.denominators == 1).all() and (other.denominators == 1).all():
        p_value = stats.binomtest(int((gains > 0).sum()), len(gains)).pvalue  # McNemar's exact test
    else:
        p_value = 2 * stats.t.sf(abs(difference) / error, max(size - 1, 1))
    half = float(stats.t.ppf(0.975, max(size - 1, 1))) * error
    bounds = np.array([difference - half, difference + half])
    bounds = bounds if ours.is_root else bounds.clip(-1, 1)
    return {"difference": difference, "interval": bounds.tolist(), "p_value": float(p_value)}
