"""How doubtful a held-out row's class is.

The held-out loss is the base. Each of the two other terms finds more planted mistakes, summed over
swaps to any class, to the nearest class, and between fixed pairs (see benchmarks/audit.py).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.tasks.softmax import Rivals, log_losses

_OWN_WEIGHT = 8  # over the number of classes, since among many every class rejects most texts
_BAYES_WEIGHT = 1.5
_SMOOTHING = 0.02
_MOST_BAYES_CLASSES = 1000  # naive Bayes scores every class for every row
_BATCH = 10_000  # rows


def suspicion(rivals: Rivals, classes: Ints, weights: Floats, lemmas: Callable[[], Any]) -> Floats:
    """`rivals` has each class's raw decision against the rest. `lemmas` gives tf-idf rows."""
    logits, (scores, y, counts) = rivals.logits(weights), rivals
    # A text between two classes has a high loss too, but its own class does not reject it.
    own, size = logits[np.arange(len(y)), y], scores.shape[1] if counts is None else counts.sum()
    found: Floats = log_losses(logits, y, counts) - _OWN_WEIGHT / size * own
    if 2 < size <= _MOST_BAYES_CLASSES:
        found += _BAYES_WEIGHT * _bayes_lead(lemmas(), classes)
    return found


def _bayes_lead(x: Any, classes: Ints) -> Floats:
    """How far naive Bayes puts the likeliest class ahead of each row's own, per lemma.

    An SVM puts all losing classes near -1, while this tells a close class from a far one.
    A row is left out of its own class's counts.
    """
    from scipy.sparse import csr_array

    x = csr_array(x / np.sqrt((x * x).sum(axis=1)).clip(1e-9)[:, None])
    counts = csr_array((np.ones(len(classes), "f"), (classes, np.arange(len(classes))))) @ x
    table, totals = (counts / _SMOOTHING).log1p().T, counts.sum(axis=1) + _SMOOTHING * x.shape[1]
    leads = []
    for start in range(0, len(classes), _BATCH):
        part, own = x[start : start + _BATCH].tocoo(), classes[start : start + _BATCH]
        logs, rows = (part @ table).toarray(), np.arange(len(own))
        others = (counts[own[part.row], part.col] - part.data).clip(0) if part.nnz else 0
        logs[rows, own] = np.bincount(part.row, part.data * np.log1p(others / _SMOOTHING), len(own))
        logs = logs / part.sum(axis=1).clip(1e-9)[:, None] - np.log(totals)
        leads.append(logs.max(axis=1) - logs[rows, own])
    return np.concatenate(leads)
