"""Linear models of an encoder's vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from es_features.kernels.arrays import Floats
from es_features.kernels.threads import run_all
from es_features.models.blocks.encoder import TrainingVectors
from es_features.models.default import constants
from es_features.models.default.recipe import Recipe
from es_features.models.default.trainer import make_trainers
from es_features.models.targets import Targets


class VectorModel(NamedTuple):
    coef: Floats  # (dimensions, outputs)
    intercept: Floats

    def decide(self, vectors: Floats) -> Floats:
        decisions: Floats = vectors @ self.coef + self.intercept
        return decisions

    def mixed(self, other: "VectorModel", share: float) -> "VectorModel":
        """With this `share` of the other model."""
        return VectorModel(*((1 - share) * a + share * b for a, b in zip(self, other, strict=True)))


def fit_margins(vectors: TrainingVectors, targets: Sequence[Targets]) -> list[VectorModel]:
    """For each of `targets`, the SVM or ridge regression that the other blocks get."""
    many = targets[0].task.n_outputs > constants.FEW_OUTPUTS
    recipe = Recipe(0, 1, constants.VECTOR_C * (10 if many else 1))
    trainers = make_trainers([vectors], targets, constants.LEAST_BUDGET)
    return [
        VectorModel(weights[vectors].dense(), intercept.astype(np.float32))
        for weights, intercept in run_all(lambda trainer: trainer.fit(recipe), trainers)
    ]


def fit_means(vectors: TrainingVectors, targets: Targets) -> VectorModel:
    """Linear discriminant analysis of classes: the nearest class mean, in a whitened space.

    With a few rows a class it beats an SVM by several points, and it takes one pass over the rows.
    """
    rows, size = targets.rows, len(targets.task.classes)
    costs = targets.weights[rows] * np.where(targets.labeled[rows], 1, constants.PSEUDO_COST)
    x, classes, costs = vectors.of(rows), targets.values[rows], costs.astype(np.float32)
    totals, means = np.bincount(classes, costs, size), np.zeros((size, x.shape[1]), np.float32)
    for number, members in enumerate(targets.task.members(classes)):
        means[number] = costs[members] @ x[members] / (totals[number] or 1)
    spread = (x - means[classes]) * np.sqrt(costs)[:, None]
    covariance = spread.T @ spread
    covariance *= len(covariance) / max(np.trace(covariance), 1e-3)
    # Few labels say little about how the dimensions vary together.
    shrinkage = np.clip(
        constants.SHRINKAGE_ROWS / targets.labeled[rows].sum(), *constants.SHRINKAGES
    )
    coef = np.linalg.solve(
        covariance + float(shrinkage) * np.eye(len(covariance), dtype="f"), means.T
    )
    own, seen = (means * coef.T).sum(axis=1), totals > 0
    if size > constants.MANY_MEANS:
        factors = np.sqrt(own[seen].mean() / np.where(own > 0, own, np.inf))
        means, coef, own = means * factors[:, None], coef * factors, own * factors**2
    intercept = -np.where(seen, own, own[seen].mean()) / 2
    # As with an SVM's raw decisions, a class leads the others by about 1 on its own rows.
    lead = own[seen].mean() - means[seen].mean(axis=0) @ coef[:, seen].mean(axis=1)
    coef, intercept = (part / max(lead, 1e-6) for part in (coef, intercept))
    if size == 2:
        coef, intercept = np.diff(coef) / 2, np.diff(intercept) / 2
    return VectorModel(coef.astype(np.float32), intercept.astype(np.float32))
