"""From decision values, of shape (rows, 1) for two classes and (rows, classes) for more."""

import numpy as np

from es_features.arrays import Floats, Ints


def positive_classes(n_classes: int) -> range:
    """The class that each decision value speaks for."""
    return range(1 if n_classes == 2 else 0, n_classes)


def per_class(decisions: Floats) -> Floats:
    return np.hstack([-decisions, decisions]) if decisions.shape[1] == 1 else decisions


def winners(decisions: Floats) -> Ints:
    classes: Ints = per_class(decisions).argmax(axis=1)
    return classes


def softmax(decisions: Floats) -> Floats:
    """Probabilities from calibrated decision values: log-odds, for two classes."""
    logits = per_class(decisions) / (2 if decisions.shape[1] == 1 else 1)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def one_vs_rest(decisions: Floats) -> Floats:
    """Probabilities from separate logistic regressions."""
    return softmax(-np.logaddexp(0, -per_class(decisions)))
