"""One way to fit the default model: scale the columns, make unit rows, and fit an L2 SVM.

Scaling columns by naive Bayes evidence follows Wang and Manning (2012).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.matrix import Rows
from es_features.models import unit_svm
from es_features.models.decisions import positive_classes
from es_features.models.evidence import Evidence
from es_features.models.model import Weights
from es_features.threads import run_all


class Recipe(NamedTuple):
    min_df: int
    evidence_power: float = 0.75
    decay: float = 1.0  # each further lemma of a gram scales its column by this
    C: float = 4.0
    max_features: int | None = None
    pruned_C: float | None = None  # far lower than C: the columns were picked for fitting well


@dataclass(frozen=True)
class Trainer:
    """Fits recipes to the rows whose class is not -1. `evidence` must come from those alone."""

    rows: Rows
    lengths: Ints  # per column: its gram's n
    y: Ints
    n_classes: int
    evidence: Evidence

    def fit(self, recipe: Recipe) -> Weights:
        df, idf, log_strength = self.evidence
        # Powers as one exponential, which NumPy computes several times faster.
        decay = np.float32(np.log(recipe.decay)) * (self.lengths - 1)
        scale = np.exp(recipe.evidence_power * log_strength + decay) * idf * (df >= recipe.min_df)
        weights = self._fit(scale, recipe.C)
        if (budget := recipe.max_features) and budget < np.count_nonzero(scale):
            # Every column is part of a row's length, so a smaller model has to be fitted anew.
            worth = np.abs(weights.coef).sum(axis=0) * df
            scale[np.argpartition(-worth, budget)[budget:]] = 0
            weights = self._fit(scale, recipe.pruned_C or recipe.C)
        return weights

    def _fit(self, scale: Floats, C: float) -> Weights:
        positives = positive_classes(self.n_classes)
        coef = np.empty((len(positives), self.rows.n_columns), np.float32)

        def solve(side: int) -> float:
            signs = np.where(self.y == positives[side], 1.0, -1.0) * (self.y >= 0)
            coef[side], intercept = unit_svm.solve(self.rows, scale, signs, C)
            return intercept

        return Weights(coef, np.array(run_all(solve, range(len(positives)))), scale, "softmax")
