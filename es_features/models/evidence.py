"""How strongly each column separates the classes, by naive Bayes's counts."""

from typing import NamedTuple

import numpy as np

from es_features.arrays import Flags, Floats, Ints
from es_features.compiled import kernel
from es_features.matrix import Rows
from es_features.models.solver import positive_classes


class Evidence(NamedTuple):
    df: Floats
    strength: Floats  # the largest absolute log-ratio of any class against the rest
    n_documents: int


def gather(rows: Rows, y: Ints, n_classes: int, min_df: int) -> Evidence:
    """From the rows whose class is not -1. The others must leave no trace, not even in df."""
    df = _count(*rows.arrays(), y >= 0, rows.n_columns)
    kept = df >= min_df
    total = (df * kept).sum(dtype=float)
    strength = np.zeros(rows.n_columns, np.float32)
    for positive in positive_classes(n_classes):
        inside = _count(*rows.arrays(), y == positive, rows.n_columns)
        share = float((inside * kept).sum(dtype=float) + 1) / float(total + 2)
        # Both sides are brought to one size before smoothing. Smoothing first would make every
        # rare column of the larger class look like evidence.
        ratio = (inside / (2 * share) + 1) / ((df - inside) / (2 - 2 * share) + 1)
        np.maximum(strength, np.abs(np.log(ratio)), out=strength)
    return Evidence(df * kept, strength, int((y >= 0).sum()))


@kernel
def _count(_: Floats, indices: Ints, indptr: Ints, wanted: Flags, n_columns: int) -> Floats:
    counts = np.zeros(n_columns, np.int32)
    for row in range(len(wanted)):
        if wanted[row]:
            for column in indices[indptr[row] : indptr[row + 1]]:
                counts[column] += 1
    return counts.astype(np.float32)
