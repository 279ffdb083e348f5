"""Which kinds of skip-gram a model leans on."""

from typing import Any

import numpy as np
import polars as pl

from es_features.models.weights import Weights
from es_features.skipgrams.vocabulary import Vocabulary


def breakdown(mined: Vocabulary, used: Vocabulary, kept: Weights) -> pl.DataFrame:
    """Features and weight by n and slop (Li et al., Figure 2). `kept` are of the `used` ones."""

    def tally(vocabulary: Vocabulary, weights: Any = None) -> Any:
        kinds = vocabulary.n[vocabulary.gram].astype(np.intp) * 8 + vocabulary.slop
        return np.bincount(kinds, weights, minlength=8 * (mined.max_n + 1))

    sizes = kept.magnitudes()
    counts = {"mined": tally(mined), "used": tally(used), "weight": tally(used, sizes)}
    n, slop = np.divmod(np.arange(len(counts["mined"])), 8)
    return pl.DataFrame({"n": n, "slop": slop, **counts}).filter(pl.col("mined") > 0)
