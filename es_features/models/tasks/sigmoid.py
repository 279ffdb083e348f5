"""From decision values to probabilities of tags, and the fits that calibrate them."""

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints

_TYPICAL = np.array([3.0, 0.0])  # the slope and offset that a handful of documents falls back on
_LEAST_SLOPE = 0.1  # a negative one would turn a tag's model upside down


def sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-logits.clip(-80)))
    return probabilities


def fit_platt(raw: Floats, tags: Ints, truth: Flags, weights: Floats, n_tags: int) -> Floats:
    """Each tag's slope and offset, as (2, tags). The first three arrays are (rows, listed tags).

    A tag with few held-out rows stays near the line that fits all the tags together.
    """
    some = slice(None, None, 1 + raw.size // 100_000)
    pooled = _newton(raw[some], 0 * tags[some], truth[some], weights[some], _TYPICAL[:, None])
    return _newton(raw, tags, truth, weights, np.repeat(pooled, n_tags, axis=1))


def _newton(raw: Floats, tags: Ints, truth: Flags, weights: Floats, prior: Floats) -> Floats:
    """A logistic regression on the values of each tag, under a weak `prior`."""
    at, weights, n_tags = prior.copy(), weights.astype(raw.dtype), prior.shape[1]
    # Where each column is one tag, products take the place of the slower counting.
    is_dense = tags.shape[1] == n_tags > 1
    places = np.arange(n_tags) if is_dense else tags

    def sums(values: Floats) -> Floats:
        if is_dense:
            return weights @ values
        return np.bincount(tags.ravel(), (weights[:, None] * values).ravel(), n_tags).astype(float)

    for _ in range(50):
        slope, offset = at.astype(raw.dtype)
        p = sigmoid(raw * slope[places] + offset[places])
        error, spread = p - truth, p * (1 - p)
        gradient = np.array([sums(error * raw), sums(error)]) + at - prior
        tilted = spread * raw
        a, b, c = sums(tilted * raw) + 1, sums(tilted), sums(spread) + 1
        step = np.array([c * gradient[0] - b * gradient[1], a * gradient[1] - b * gradient[0]])
        step /= a * c - b * b
        step /= np.abs(step).max(axis=0).clip(1)  # where the loss is flat, a full step overshoots
        step *= np.minimum(1, (at[0] - _LEAST_SLOPE) / step[0].clip(1e-9))
        at -= step
        if np.abs(step).max() < 0.05:
            break
    return at


def best_f1(scores: Floats, tags: Ints, truth: Flags, weights: Floats, support: Floats) -> Floats:
    """For each tag, the F1 of its best threshold. The first four arrays are flat and alike.

    `support` is the weight of each tag's true rows, including those that do not list it.
    """
    lowest = np.full(len(support), np.inf)
    np.minimum.at(lowest, tags[truth], scores[truth])
    order = np.flatnonzero(scores >= lowest[tags])  # no lower threshold can be the best
    order = order[np.argsort(-scores[order])]
    order = order[np.argsort(tags[order].astype(np.uint16), kind="stable")]
    tags, weights = tags[order], weights[order]
    firsts = tags.searchsorted(np.arange(len(support)))[tags]
    found, given = (
        (totals := np.append(0, part.cumsum()))[1:] - totals[firsts]
        for part in (weights * truth[order], weights)
    )
    best = np.zeros(len(support))
    np.maximum.at(best, tags, 2 * found / (given + support[tags]))
    return best
