"""How strongly each column separates the classes, by naive Bayes's counts."""

from typing import NamedTuple

import numpy as np

from es_features.arrays import Flags, Floats, Ints
from es_features.compiled import data_pointer, kernel, prefetch
from es_features.matrix import Rows
from es_features.models.decisions import positive_classes
from es_features.threads import run_all


class Evidence(NamedTuple):
    df: Floats  # zero for a column that too few documents hold
    idf: Floats
    log_strength: Floats  # of the largest absolute log-ratio of any class against the rest


def count(rows: Rows, y: Ints, n_classes: int) -> Ints:
    """For each class and column, the rows that hold it."""
    counts = np.zeros((n_classes, rows.n_columns), np.int32)
    run_all(lambda c: _count(*rows.arrays()[1:], y == c, counts[c]), range(n_classes))
    return counts


def weigh(counts: Ints, n_documents: int, min_df: Ints) -> Evidence:
    df = counts.sum(axis=0, dtype=np.float32)
    kept = df >= min_df
    total = (df * kept).sum(dtype=float)
    strength = np.zeros(len(df), np.float32)
    for positive in positive_classes(len(counts)):
        inside = counts[positive].astype(np.float32)
        share = float((inside * kept).sum(dtype=float) + 1) / float(total + 2)
        # Both sides are brought to one size before smoothing. Smoothing first would make every
        # rare column of the larger class look like evidence.
        ratio = (inside / (2 * share) + 1) / ((df - inside) / (2 - 2 * share) + 1)
        np.maximum(strength, np.abs(np.log(ratio)), out=strength)
    with np.errstate(divide="ignore"):
        return Evidence(df * kept, 1 + np.log((n_documents + 1) / (df + 1)), np.log(strength))


@kernel
def _count(indices: Ints, indptr: Ints, wanted: Flags, counts: Ints) -> None:
    for row in range(len(wanted)):
        if wanted[row]:
            for i in range(indptr[row], indptr[row + 1]):
                prefetch(data_pointer(counts), indices[min(i + 64, len(indices) - 1)])
                counts[indices[i]] += 1
