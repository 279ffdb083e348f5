"""The score of a skip-gram in a document (Li et al. 2016, section 2.1), and its weighting."""

from typing import Any

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, jitable, kernel, prefetch


@jitable
def match_weight(n: Any, gap: Any) -> Any:
    """What one match of `n` lemmas that skipped `gap` tokens adds to the frequency."""
    return 1.0 / (n + 1 + gap)


@jitable
def score(frequency: Any, length: Any) -> Any:
    return np.sqrt(frequency / length)


def idf(df: Ints, n_documents: int) -> Floats:
    weights: Floats = (1 + np.log(n_documents / (df + 1.0))).astype(np.float32)
    return weights


@kernel
def apply_idf(scores: Floats, columns: Ints, idf: Floats, out: Floats) -> None:
    """Put each score, times its column's idf and capped at 1, in `out`."""
    for i in range(len(scores)):
        prefetch(data_pointer(idf), columns[min(i + 64, len(scores) - 1)])
        out[i] = min(np.float32(1), scores[i] * idf[columns[i]])
