"""Choose a recipe by validation inside the training data, fit it, and calibrate it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from es_features.kernels.arrays import Floats
from es_features.kernels.resources import require_memory
from es_features.kernels.threads import run_all, thread_count
from es_features.models.blocks import Block
from es_features.models.default import constants, svm
from es_features.models.default.recipe import candidates
from es_features.models.default.scales import scale_all
from es_features.models.default.teacher import Teacher
from es_features.models.default.teaching import teach, unlabeled_pool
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


def fit_default(
    training: TrainingSet, held_out: HeldOut, max_features: int | None, keep_encoder: bool
) -> Found:
    columns = training.skipgrams.rows.n_columns
    require_memory(
        thread_count() * 4 * svm.WIDTH * columns, f"Training on {columns:,} columns", SHRINK
    )
    choice = choose(training, held_out, max(max_features or 0, constants.DEFAULT_BUDGET))
    pool, chosen = unlabeled_pool(held_out.targets), dict[str, Any]()
    teacher = Teacher.of(choice, held_out, training.vectors(held_out.targets, pool))
    if not held_out.targets.labeled.all():
        teacher, choice, chosen["unlabeled"] = teach(teacher, pool)
    if max_features and max_features < choice.final.n_columns:
        choice = _narrow(choice, held_out, max_features)
    if training.encoder:
        chosen["encoder"] = {"name": training.encoder.name, "share": teacher.share}
    # The model that is saved is a blend too, in which an encoder that only taught has no share.
    blend = replace(teacher, text=choice, share=0.0)
    if keep_encoder:
        blend = blend.blended(blend.models)
        blend = replace(blend, share=float(np.clip(blend.share, *constants.KEPT_SHARES)))
        chosen["encoder"] |= {"kept": blend.share, "without": held_out.score(choice.raw)}
    calibration, (weights, intercept) = (
        held_out.calibrate(blend.raw),
        choice.final.fit(choice.recipe),
    )
    slope = (1 - blend.share) * calibration.slope
    blocks = [block.fitted(found.times(slope)) for block, found in weights.items()]
    if blend.share and blend.vectors:
        coef, offset = blend.models[0]
        blocks.append(blend.vectors.block(blend.share * calibration.slope * coef))
        intercept = (1 - blend.share) * intercept + blend.share * offset
    intercept, decisions = calibration.apply(intercept), calibration.apply(blend.raw)
    return Found(calibration.task, blocks, intercept, decisions, choice.recipe._asdict() | chosen)


def choose(training: TrainingSet, held_out: HeldOut, budget: int) -> Choice:
    """The recipe that does best on the labeled rows alone."""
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
    _, recipe, raw = held_out.best(trainers, recipes)
    return choice._replace(final=final, trainers=trainers, recipe=recipe, raw=raw)
