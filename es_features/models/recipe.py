"""One way to fit the default model: scale the columns, make unit rows, and fit an L2 SVM.

Scaling columns by naive Bayes evidence follows Wang and Manning (2012).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.compiled import kernel, run_all
from es_features.matrix import Rows
from es_features.models import dual
from es_features.models.evidence import Evidence, gather
from es_features.models.model import Weights
from es_features.models.objective import Problem
from es_features.models.products import norms
from es_features.models.solver import positive_classes
from es_features.skipgrams.settings import MAX_N

_TOL, _MAX_ITER = 1e-2, 50  # a closer fit predicts no better


class Recipe(NamedTuple):
    min_df: int
    evidence_power: float = 0.75
    decay: float = 1.0  # each further lemma of a gram scales its column by this
    C: float = 4.0
    max_features: int | None = None
    pruned_C: float | None = None  # far lower than C: the columns were picked for fitting well


@dataclass
class Trainer:
    """Fits recipes to the rows whose class is not -1. Each fit starts from an earlier one."""

    rows: Rows
    lengths: Ints  # per column: its gram's n
    y: Ints
    n_classes: int
    min_df: int
    scratch: Path | None
    duals: Floats | None = None

    def __post_init__(self) -> None:
        self.evidence = gather(self.rows, self.y, self.n_classes, self.min_df)

    def fit(self, recipe: Recipe) -> Weights:
        scale = _scale(self.evidence, recipe, self.lengths)
        weights, duals = self._fit(scale, recipe.C, self.duals)
        if self.duals is None:
            self.duals = duals
        if (budget := recipe.max_features) and budget < np.count_nonzero(scale):
            # Every column is part of a row's length, so a smaller model has to be fitted anew.
            worth = np.abs(weights.coef).sum(axis=0) * self.evidence.df
            scale[np.argpartition(-worth, budget)[budget:]] = 0
            weights, _ = self._fit(scale, recipe.pruned_C or recipe.C, None)
        return weights

    def _fit(self, scale: Floats, C: float, duals: Floats | None) -> tuple[Weights, Floats]:
        rows = self.rows

        def to_unit_rows(block: Rows, out: Floats) -> None:
            _rescale(*block.arrays(), scale, norms(block, scale), out)

        unit = rows.with_values(to_unit_rows, self.scratch)
        costs = np.where(self.y >= 0, C, 0.0)
        positives = positive_classes(self.n_classes)
        slopes = np.zeros((len(positives), len(rows))) if duals is None else duals / C
        coef = np.empty((len(positives), rows.n_columns), np.float32)

        def solve(side: int) -> float:
            signs = np.where(self.y == positives[side], 1.0, -1.0)
            problem = Problem(unit, signs, costs, logistic=False, l1=0.0)
            fitted = dual.solve(problem, _TOL, _MAX_ITER, slopes[side]).weights
            coef[side] = fitted[:-1] * scale
            return float(fitted[-1])

        intercept = np.array(run_all(solve, range(len(positives))))
        return Weights(coef, intercept, scale, "softmax"), slopes * C


def _scale(evidence: Evidence, recipe: Recipe, lengths: Ints) -> Floats:
    df = evidence.df
    scale: Floats = evidence.strength**recipe.evidence_power * (df >= recipe.min_df)
    scale *= 1 + np.log((evidence.n_documents + 1) / (df + 1))
    scale *= (recipe.decay ** np.arange(-1, MAX_N, dtype=np.float32))[lengths]
    return scale


@kernel
def _rescale(
    data: Floats, indices: Ints, indptr: Ints, scale: Floats, lengths: Floats, out: Floats
) -> None:
    for row in range(len(lengths)):
        start, shrink = indptr[row], np.float32(1 / lengths[row])
        values, columns, scaled = data[start : indptr[row + 1]], indices[start:], out[start:]
        for i in range(len(values)):
            scaled[i] = values[i] * scale[columns[i]] * shrink
