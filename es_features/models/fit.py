"""The one way from feature blocks and targets to a model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Ints
from es_features.models.default.search import fit_default
from es_features.models.default.trainer import Linear
from es_features.models.features.subwords import Subwords
from es_features.models.features.training import FeatureBlocks
from es_features.models.model import SkipGramModel, SubwordWeights
from es_features.models.settings import ModelSettings
from es_features.models.targets import Targets
from es_features.models.tasks import Classes, Task
from es_features.models.weights import Weights
from es_features.skipgrams.settings import Weighting


class Fitted(NamedTuple):
    model: SkipGramModel
    columns: Ints  # of the training matrix: those that the model keeps
    validation: dict[str, Any]  # what was chosen, and its score on held-out training rows


def fit_model(
    features: FeatureBlocks,
    targets: Targets,
    settings: ModelSettings,
    analysis: dict[str, Any],
    weighting: Weighting = "score",
) -> Fitted:
    """`analysis` is the identity of the analyzer behind the features, for the model to keep.

    `weighting` is for the linear kind: the default model weighs raw scores itself.
    """
    targets = targets.with_class_weight(settings.class_weight)
    validation: dict[str, Any] = {}
    if settings.kind == "linear":
        linear, task = _fit_linear(features, targets, settings, weighting)
    else:
        linear, task, validation = fit_default(features, targets, settings.max_features)
    subwords, columns = None, linear.skipgrams.used()
    if linear.subwords is not None:
        codes = features.subwords.subwords.codes[linear.subwords.used()]
        subwords = SubwordWeights(Subwords(codes), linear.subwords.pruned())
    vocabulary, weights = features.vocabulary.select(columns), linear.skipgrams.pruned()
    model = SkipGramModel(
        task, analysis, vocabulary, weighting, weights, linear.intercept, subwords
    )
    return Fitted(model, columns, validation)


def _fit_linear(
    features: FeatureBlocks, targets: Targets, settings: ModelSettings, weighting: Weighting
) -> tuple[Linear, Task]:
    from es_features.models.solvers.solver import fit_linear  # the default model needs no SciPy

    if not isinstance(task := targets.task, Classes):
        raise UserError(f"model.kind='linear' predicts classes, and this task is {task.name}.")
    matrix = features.vocabulary.weigh(features.scores, weighting, features.scratch)
    costs = settings.C * targets.weights
    fitted, _ = fit_linear(matrix, targets.values, costs, settings.loss, settings.l1_ratio)
    linear = Linear(Weights.of(fitted[:, :-1]), None, fitted[:, -1].astype(np.float64))
    return linear, replace(task, link="one_vs_rest" if settings.loss == "logistic" else "none")
