"""Choose a recipe by validation inside the training data, fit it, and calibrate it."""

from dataclasses import replace
from typing import Any

import numpy as np

from es_features.kernels.resources import require_memory
from es_features.kernels.threads import run_all, thread_count
from es_features.models.default import svm
from es_features.models.default.folds import Fold, make_folds
from es_features.models.default.recipe import FEW_OUTPUTS, candidates
from es_features.models.default.scales import DEFAULT_BUDGET, scale_all
from es_features.models.default.self_training import self_train
from es_features.models.default.trainer import Linear, Trainer
from es_features.models.default.validation import Choice, HeldOut
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.models.tasks import Task
from es_features.models.tasks.task import Calibration
from es_features.models.weights import Weights
from es_features.skipgrams.settings import SHRINK

_ENOUGH_HELD_OUT = 1400  # rows: a large corpus needs one fold only
_MOST_SCORED = 10_000  # rows of one fold
_NOISY = 0.8  # log loss: about where a quarter of the rows go wrong


def fit_default(
    features: FeatureBlocks, targets: Targets, max_features: int | None
) -> tuple[Linear, Task, dict[str, Any]]:
    """Calibrated weights, the task that reads their decisions, and what validation found."""
    columns = features.skipgrams.n_columns
    require_memory(
        thread_count() * 4 * svm.WIDTH * columns, f"Training on {columns:,} columns", SHRINK
    )
    held_out = HeldOut(targets, _enough(make_folds(features.unigrams, targets)))
    choice = _choose(features, targets, held_out, max(max_features or 0, DEFAULT_BUDGET))
    found: dict[str, Any] = {}
    if not targets.labeled.all():
        choice, found["unlabeled"] = self_train(choice, held_out)
    if max_features and max_features < choice.final.scales.size:
        choice = _narrow(choice, held_out, max_features)
    calibration = held_out.calibrate(choice.raw)
    found = choice.recipe._asdict() | held_out.summary(calibration, choice.raw) | found
    return _calibrated(choice.final.fit(choice.recipe), calibration), calibration.task, found


def _choose(features: FeatureBlocks, targets: Targets, held_out: HeldOut, budget: int) -> Choice:
    every = [targets, *(targets.without(fold.held) for fold in held_out.folds)]
    # The scales of all rows come with the folds', or a core would idle.
    whole, *pairs = zip(every, scale_all(features, every, subwords=True), strict=True)
    trainers = run_all(lambda pair: Trainer.of(features, *pair, budget, subwords=True), pairs)
    recipes = candidates(targets.task, selective=features.skipgrams.n_columns > 5 * budget)
    loss, recipe, raw = held_out.best(trainers, recipes)
    # Many classes start with a high C, which suits clean labels. Noisy ones gain from a lower.
    # With few rows a class, though, a high loss is no sign of noise.
    judged = FEW_OUTPUTS < targets.task.n_outputs < len(targets.rows) / 25
    while judged and recipe.C >= 1 and loss > _NOISY:
        lower = held_out.best(trainers, [recipe._replace(C=recipe.C / 4)])
        if lower[0] >= loss:
            break
        loss, recipe, raw = lower
    final = Trainer.of(features, *whole, budget, subwords=bool(recipe.subword_share))
    return Choice(final, trainers, recipe, raw)


def _narrow(choice: Choice, held_out: HeldOut, budget: int) -> Choice:
    """Keep the columns that a first fit leans on. Picked for fitting well, they need a lower C."""
    recipe, every = choice.recipe, [choice.final, *choice.trainers]
    final, *trainers = run_all(lambda trainer: trainer.narrowed(recipe, budget), every)
    recipes = [recipe._replace(C=recipe.C * factor) for factor in (0.3, 1, 0.1)]
    return Choice(final, trainers, *held_out.best(trainers, recipes)[1:])


def _calibrated(linear: Linear, calibration: Calibration) -> Linear:
    def sloped(weights: Weights) -> Weights:
        coef = weights.coef
        data = coef.data * calibration.slope.astype(np.float32)[coef.indices]
        return replace(weights, coef=replace(coef, data=data))

    subwords = None if linear.subwords is None else sloped(linear.subwords)
    return Linear(sloped(linear.skipgrams), subwords, calibration.apply(linear.intercept))


def _enough(folds: list[Fold]) -> list[Fold]:
    before = np.cumsum([0, *(len(fold.scored) for fold in folds)])
    return [
        Fold(fold.held, fold.scored[:: 1 + len(fold.scored) // _MOST_SCORED])
        for fold, size in zip(folds, before, strict=False)
        if size < _ENOUGH_HELD_OUT
    ]
