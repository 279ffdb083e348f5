"""Choose a recipe by validation inside the training data, fit it, and calibrate it."""

from typing import Any, NamedTuple

from es_features.kernels.arrays import Floats
from es_features.kernels.resources import require_memory
from es_features.kernels.threads import run_all, thread_count
from es_features.models.blocks import Block
from es_features.models.default import constants, svm
from es_features.models.default.recipe import candidates
from es_features.models.default.scales import scale_all
from es_features.models.default.teaching import self_train
from es_features.models.default.trainer import Trainer
from es_features.models.default.validation import Choice, HeldOut
from es_features.models.tasks import Task
from es_features.models.training import TrainingSet
from es_features.skipgrams.settings import SHRINK


class Found(NamedTuple):
    task: Task  # which reads the decisions
    blocks: list[Block]
    intercept: Floats
    decisions: Floats  # on the held-out rows, by models that had not seen them
    chosen: dict[str, Any]  # the settings, and what became of the unlabeled rows


def fit_default(training: TrainingSet, held_out: HeldOut, max_features: int | None) -> Found:
    columns = training.skipgrams.rows.n_columns
    require_memory(
        thread_count() * 4 * svm.WIDTH * columns, f"Training on {columns:,} columns", SHRINK
    )
    choice = _choose(training, held_out, max(max_features or 0, constants.DEFAULT_BUDGET))
    chosen: dict[str, Any] = {}
    if not held_out.targets.labeled.all():
        choice, chosen["unlabeled"] = self_train(choice, held_out)
    if max_features and max_features < choice.final.n_columns:
        choice = _narrow(choice, held_out, max_features)
    calibration, (weights, intercept) = (
        held_out.calibrate(choice.raw),
        choice.final.fit(choice.recipe),
    )
    blocks = [block.fitted(found.times(calibration.slope)) for block, found in weights.items()]
    intercept, decisions = calibration.apply(intercept), calibration.apply(choice.raw)
    return Found(calibration.task, blocks, intercept, decisions, choice.recipe._asdict() | chosen)


def _choose(training: TrainingSet, held_out: HeldOut, budget: int) -> Choice:
    targets, every = held_out.targets, [held_out.targets, *held_out.fold_targets]
    whole, *folds = scale_all(training.blocks, every)
    trainers = run_all(lambda pair: Trainer.of(*pair, budget), zip(every[1:], folds, strict=True))
    recipes = candidates(targets.task, selective=training.skipgrams.rows.n_columns > 5 * budget)
    if training.fields.keywords:
        recipes = [r._replace(keyword_share=constants.KEYWORD_SHARES[0]) for r in recipes]
    loss, recipe, raw = held_out.best(trainers, recipes)
    if recipe.keyword_share and len(held_out.rows) >= constants.TOO_FEW_TO_CHOOSE:
        others = [recipe._replace(keyword_share=share) for share in constants.KEYWORD_SHARES[1:]]
        if (other := held_out.best(trainers, others))[0] < loss:
            loss, recipe, raw = other
    # Many classes start with a high C, which suits clean labels. Noisy ones gain from a lower.
    # With few rows a class, though, a high loss is no sign of noise.
    shows_noise = constants.FEW_OUTPUTS < targets.task.n_outputs < len(targets.rows) / 25
    while shows_noise and recipe.C >= 1 and loss > constants.NOISY_LOSS:
        lower = held_out.best(trainers, [recipe._replace(C=recipe.C / 4)])
        if lower[0] >= loss:
            break
        loss, recipe, raw = lower
    used = {block: scales for block, scales in whole.items() if block.share(recipe)}
    return Choice(Trainer.of(targets, used, budget), trainers, recipe, raw)


def _narrow(choice: Choice, held_out: HeldOut, budget: int) -> Choice:
    """Keep the columns that a first fit leans on. Picked for fitting well, they need a lower C."""
    recipe, every = choice.recipe, [choice.final, *choice.trainers]
    final, *trainers = run_all(lambda trainer: trainer.narrowed(recipe, budget), every)
    recipes = [recipe._replace(C=recipe.C * factor) for factor in (0.3, 1, 0.1)]
    return Choice(final, trainers, *held_out.best(trainers, recipes)[1:])
