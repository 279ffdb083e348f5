"""Choose a recipe by validation inside the training data, fit it, and calibrate it."""

from dataclasses import replace
from typing import Any

import numpy as np

from es_features.models.default import svm
from es_features.models.default.folds import Fold, make_folds
from es_features.models.default.recipe import candidates
from es_features.models.default.scales import DEFAULT_BUDGET
from es_features.models.default.self_training import self_train
from es_features.models.default.trainer import Linear, decide_all, make_trainers
from es_features.models.default.validation import HeldOut
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.models.tasks import Task
from es_features.models.weights import Weights
from es_features.resources import require_memory
from es_features.skipgrams.settings import SHRINK
from es_features.threads import run_all, thread_count

ENOUGH_HELD_OUT = 1400  # rows: a large corpus needs one fold only
_MOST_SCORED = 10_000  # rows of one fold
_TOO_FEW_TO_CHOOSE = 100  # held-out rows


def fit_default(
    features: FeatureBlocks, targets: Targets, max_features: int | None
) -> tuple[Linear, Task, dict[str, Any]]:
    """Calibrated weights, the task that reads their decisions, and what validation found."""
    task, budget = targets.task, max_features or DEFAULT_BUDGET
    columns = features.skipgrams.n_columns
    require_memory(
        thread_count() * 4 * svm.WIDTH * columns, f"Training on {columns:,} columns", SHRINK
    )
    held_out = HeldOut(targets, _enough(make_folds(features.unigrams, targets)))
    recipes = candidates(task)
    if len(held_out.rows) < _TOO_FEW_TO_CHOOSE:
        recipes = recipes[:1]
    every = [targets, *(targets.without(fold.held) for fold in held_out.folds)]
    final, *trainers = make_trainers(features, every, budget, subwords=True)
    recipe, raw = recipes[0], np.zeros((0, task.n_outputs), np.float32)
    found: dict[str, Any] = {}
    if trainers:
        scored = [fold.scored for fold in held_out.folds]
        tried = np.concatenate(decide_all(trainers, recipes, scored), axis=1)
        best = int(np.argmin(run_all(held_out.loss, tried))) if len(recipes) > 1 else 0
        recipe, raw = recipes[best], tried[best]
    if not targets.labeled.all():
        final, recipe, raw, found = self_train(final, trainers, held_out, recipe, raw)
    calibration = held_out.calibrate(raw)
    linear = final.fit(recipe)

    def calibrated(weights: Weights) -> Weights:
        coef = weights.coef
        data = coef.data * calibration.slope.astype(np.float32)[coef.indices]
        return replace(weights, coef=replace(coef, data=data))

    linear = Linear(
        calibrated(linear.skipgrams),
        None if linear.subwords is None else calibrated(linear.subwords),
        calibration.apply(linear.intercept),
    )
    return linear, calibration.task, recipe._asdict() | held_out.summary(calibration, raw) | found


def _enough(folds: list[Fold]) -> list[Fold]:
    before = np.cumsum([0, *(len(fold.scored) for fold in folds)])
    return [
        Fold(fold.held, fold.scored[:: 1 + len(fold.scored) // _MOST_SCORED])
        for fold, size in zip(folds, before, strict=False)
        if size < ENOUGH_HELD_OUT
    ]
