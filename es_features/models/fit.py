"""The one way from training documents and their targets to a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from es_features.analysis.encoder import ENGLISH
from es_features.errors import UserError
from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.view import View
from es_features.models.decisions import MOST_DENSE
from es_features.models.default.search import Found, fit_default
from es_features.models.default.teaching import unlabeled_pool
from es_features.models.default.validation import HeldOut
from es_features.models.drift import Usual
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.settings import ModelSettings
from es_features.models.targets import Holdout, Targets
from es_features.models.tasks import Classes
from es_features.models.training import TrainingSet
from es_features.models.weights import Weights
from es_features.skipgrams.settings import Weighting


class Fitted(NamedTuple):
    """A model of all labeled rows, and how the same training did on rows that it had not seen."""

    model: TextModel
    rows: Ints  # held out, and not picked
    decisions: Floats  # on those rows
    validation: dict[str, Any]  # what was chosen, and its score on those rows

    @classmethod
    def of(cls, model: TextModel, held_out: HeldOut, decisions: Floats, chosen: Any) -> Self:
        fair = ~held_out.targets.picked[held_out.rows]
        return cls(model, held_out.rows[fair], decisions[fair], chosen)


def fit_model(
    training: TrainingSet,
    targets: Targets,
    settings: ModelSettings,
    weighting: Weighting = "score",
    holdout: Holdout | None = None,
    names: Mapping[Any, str] | None = None,
) -> Fitted:
    """The default model always validates. The linear one does so only if given a `holdout`.

    `weighting` is for the linear kind: the default model weighs raw scores itself.
    `names` has a text for each named class. The encoder of `settings` must be that of `training`.
    """
    targets = targets.with_class_weight(settings.class_weight)
    check_teachable(targets, settings)
    documents = targets.order  # before any names join them
    if names:
        training, targets = training.with_names([*names.values()]), targets.with_names([*names])
    if settings.kind == "linear":
        held_out = HeldOut.enough(targets, holdout) if holdout else HeldOut(targets, [])
        found = _fit_linear(training, held_out, settings, weighting)
    else:
        held_out = HeldOut.enough(targets, holdout or Holdout())
        found = fit_default(training, held_out, settings.max_features, settings.keep_encoder)
        found.chosen.update(held_out.summary(found.task, found.decisions))
    model = SkipGramModel(
        found.task, training.analysis, training.fields, found.blocks, found.intercept
    )
    fitted = Fitted.of(model, held_out, found.decisions, found.chosen)
    rows = fitted.rows if len(fitted.rows) else documents
    words = training.documents.tokens, rows, training.vocabulary, model.vocabulary
    model.usual = Usual.held_out(found.task, fitted.decisions, *words)
    return fitted


def check_teachable(targets: Targets, settings: ModelSettings) -> None:
    if not len(targets.rows) and not settings.encoder:
        raise UserError(
            "No document has a label, and the classes' names alone teach too little. Label a few "
            f"documents, or set model.encoder, for example to {ENGLISH}."
        )
    if settings.encoder and not settings.keep_encoder and not len(unlabeled_pool(targets)):
        raise UserError(
            "An encoder teaches by labelling unlabeled text, and there is none. Add some with "
            "data.unlabeled, or set model.keep_encoder=true to make it a part of the model."
        )


def cross_validate(held_out: HeldOut, decide: Callable[[Targets, Ints], Floats]) -> Floats:
    """The held-out rows' decisions, where `decide` fits a fold's targets and answers for rows."""
    pairs = zip(held_out.fold_targets, held_out.folds, strict=True)
    found = [decide(targets, fold.scored) for targets, fold in pairs]
    return np.concatenate([np.zeros((0, held_out.task.n_outputs)), *found])


def _fit_linear(
    training: TrainingSet, held_out: HeldOut, settings: ModelSettings, weighting: Weighting
) -> Found:
    from es_features.models.solvers.solver import fit_linear  # the default model needs no SciPy

    if not isinstance(task := held_out.task, Classes):
        raise UserError(f"model.kind='linear' predicts classes, and this task is {task.name}.")
    if task.n_outputs > MOST_DENSE:
        raise UserError(f"model.kind='linear' takes up to {MOST_DENSE:,} classes. Use 'auto'.")
    matrix = training.vocabulary.weigh(training.scores, weighting, training.scratch)

    def fit(targets: Targets) -> tuple[Weights, Floats]:
        costs = settings.C * targets.weights
        found, _ = fit_linear(matrix, targets.values, costs, settings.loss, settings.l1_ratio)
        return Weights.of(found[:, :-1]), found[:, -1].astype(np.float64)

    def decide(targets: Targets, rows: Ints) -> Floats:
        weights, intercept = fit(targets)
        return weights.decide(View.of(matrix).take(rows)) + intercept

    weights, intercept = fit(held_out.targets)
    task = replace(task, link="one_vs_rest" if settings.loss == "logistic" else "none")
    block = training.skipgrams.fitted(weights, weighting)
    return Found(task, [block], intercept, cross_validate(held_out, decide), {})
