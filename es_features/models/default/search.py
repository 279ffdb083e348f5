"""Choose a recipe by validation inside the training data, fit it, and calibrate it."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from es_features.arrays import Floats
from es_features.models.default import svm
from es_features.models.default.folds import Fold, make_folds
from es_features.models.default.recipe import FEW_OUTPUTS, Recipe, candidates
from es_features.models.default.scales import DEFAULT_BUDGET, scale_all
from es_features.models.default.self_training import self_train
from es_features.models.default.trainer import Linear, Trainer
from es_features.models.default.validation import HeldOut
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.models.tasks import Task
from es_features.models.weights import Weights
from es_features.resources import require_memory
from es_features.skipgrams.settings import SHRINK
from es_features.threads import run_all, thread_count

_ENOUGH_HELD_OUT = 1400  # rows: a large corpus needs one fold only
_MOST_SCORED = 10_000  # rows of one fold
_NOISY = 0.8  # log loss: about where a quarter of the rows go wrong
_TOO_FEW_TO_CHOOSE = 100  # held-out rows


def fit_default(
    features: FeatureBlocks, targets: Targets, max_features: int | None
) -> tuple[Linear, Task, dict[str, Any]]:
    """Calibrated weights, the task that reads their decisions, and what validation found."""
    budget = max_features or DEFAULT_BUDGET
    columns = features.skipgrams.n_columns
    require_memory(
        thread_count() * 4 * svm.WIDTH * columns, f"Training on {columns:,} columns", SHRINK
    )
    held_out = HeldOut(targets, _enough(make_folds(features.unigrams, targets)))
    every = [targets, *(targets.without(fold.held) for fold in held_out.folds)]
    # All at once, or a core would idle.
    whole, *pairs = zip(every, scale_all(features, every, subwords=True), strict=True)
    trainers = run_all(lambda pair: Trainer.of(features, *pair, budget, subwords=True), pairs)
    recipe, raw = _choose(trainers, held_out)
    final = Trainer.of(features, *whole, budget, subwords=bool(recipe.subword_share))
    found: dict[str, Any] = {}
    if not targets.labeled.all():
        final, raw, found["unlabeled"] = self_train(final, trainers, held_out, recipe, raw)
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


def _choose(trainers: list[Trainer], held_out: HeldOut) -> tuple[Recipe, Floats]:
    """The best recipe, and its raw decisions on the held-out rows."""
    task, recipes = held_out.task, candidates(held_out.task)
    if not trainers:
        return recipes[0], np.zeros((0, task.n_outputs), np.float32)

    def best_of(recipes: list[Recipe]) -> tuple[float, Recipe, Floats]:
        tried = held_out.decide(trainers, recipes)
        return min(
            zip(run_all(held_out.loss, tried), recipes, tried, strict=True), key=itemgetter(0)
        )

    if len(held_out.rows) < _TOO_FEW_TO_CHOOSE:
        return best_of(recipes[:1])[1:]
    loss, recipe, raw = best_of(recipes)
    # Many classes start with a high C, which suits clean labels. Noisy ones gain from a lower.
    # With few rows a class, a high loss is no sign of noise.
    judged = FEW_OUTPUTS < task.n_outputs < len(trainers[0].targets.rows) / 20
    while judged and recipe.C >= 1 and loss > _NOISY:
        lower = best_of([recipe._replace(C=recipe.C / 4)])
        if lower[0] >= loss:
            break
        loss, recipe, raw = lower
    return recipe, raw


def _enough(folds: list[Fold]) -> list[Fold]:
    before = np.cumsum([0, *(len(fold.scored) for fold in folds)])
    return [
        Fold(fold.held, fold.scored[:: 1 + len(fold.scored) // _MOST_SCORED])
        for fold, size in zip(folds, before, strict=False)
        if size < _ENOUGH_HELD_OUT
    ]
