"""Choose a recipe by validation inside the training data, fit it, and calibrate it."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Floats
from es_features.kernels.lanes import LANES
from es_features.kernels.threads import run_all
from es_features.models.blocks import Block
from es_features.models.decisions import MOST_DENSE
from es_features.models.default import constants
from es_features.models.default.recipe import Recipe, candidates
from es_features.models.default.scales import column_budget, scale_all
from es_features.models.default.teacher import Teacher
from es_features.models.default.teaching import teach, unlabeled_pool
from es_features.models.default.trainer import Trainer, make_trainers
from es_features.models.default.validation import Choice, HeldOut
from es_features.models.targets import Holdout, Targets
from es_features.models.tasks import Task
from es_features.models.training import TrainingSet


class Found(NamedTuple):
    task: Task  # which reads the decisions
    blocks: list[Block]
    intercept: Floats
    decisions: Floats  # on the held-out rows, by models that had not seen them
    chosen: dict[str, Any]  # the settings, and what became of the unlabeled rows


def fit_default(
    training: TrainingSet, held_out: HeldOut, max_features: int | None, keep_encoder: bool
) -> Found:
    can_teach = held_out.task.n_outputs <= MOST_DENSE  # a teacher weighs every output of every row
    if training.encoder and not can_teach:
        raise UserError(f"model.encoder takes up to {MOST_DENSE:,} classes or tags.")
    budget = max(max_features or 0, column_budget(len(held_out.targets.rows)))
    choice = choose(training, held_out, budget)
    pool, chosen = unlabeled_pool(held_out.targets), dict[str, Any]()
    teacher = Teacher.of(choice, held_out, training.vectors(held_out.targets, pool))
    if len(pool) and not can_teach:
        message = f"Unlabeled text is not used with over {MOST_DENSE:,} classes or tags."
        warnings.warn(message, stacklevel=2)
    elif not held_out.targets.labeled.all():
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
    calibration = held_out.calibrate(blend.raw)
    weights, intercept = choice.fitted or choice.final.fit(choice.recipe)
    slope = (1 - blend.share) * calibration.slope
    blocks = [block.fitted(found.times(slope)) for block, found in weights.items()]
    if blend.share and blend.vectors:
        coef, offset = blend.models[0]
        blocks.append(blend.vectors.block(blend.share * calibration.slope * coef))
        intercept = (1 - blend.share) * intercept + blend.share * offset
    intercept, decisions = calibration.apply(intercept[None])[0], calibration.apply(blend.raw)
    return Found(calibration.task, blocks, intercept, decisions, choice.recipe._asdict() | chosen)


def choose(training: TrainingSet, held_out: HeldOut, budget: int) -> Choice:
    """The recipe that does best on the labeled rows alone."""
    targets, blocks, folds = held_out.targets, training.blocks, held_out.fold_targets
    n_rows, n_groups = len(targets.rows), -(-targets.task.n_outputs // LANES)
    if n_groups > 1 and n_groups * n_rows > constants.PILOT_READS:
        return _after_pilot(training, held_out, budget)
    whole, *scaled = scale_all(blocks, [targets, *folds])
    trainers = run_all(lambda pair: Trainer.of(*pair, budget), zip(folds, scaled, strict=True))
    recipe, raw = _best_recipe(training, held_out, trainers)
    used = {block: scales for block, scales in whole.items() if block.share(recipe)}
    return Choice(Trainer.of(targets, used, budget), trainers, recipe, raw)


def _after_pilot(training: TrainingSet, held_out: HeldOut, budget: int) -> Choice:
    """Choose the recipe on a sample, so that the whole problem is fitted as seldom as can be."""
    targets, folds = held_out.targets, held_out.fold_targets
    pilot = HeldOut.enough(_sample(folds[0] if folds else targets), Holdout())
    trainers = make_trainers(training.blocks, pilot.fold_targets, budget) if pilot.folds else []
    # A pilot is cheap beside the whole fit, so it also tries a recipe for tasks of spelling.
    spelling = candidates(pilot.task)[0]._replace(subword_share=constants.HIGH_SUBWORD_SHARE)
    recipe, _ = _best_recipe(training, pilot, trainers, spelling)
    del pilot, trainers
    blocks = [block for block in training.blocks if block.share(recipe)]
    is_nearly_all = len(folds) == 1 and len(folds[0].rows) > 0.9 * len(targets.rows)
    if is_nearly_all and targets.task.n_outputs > constants.MANY_OUTPUTS:
        # The model that validation scores then goes on to learn the held-out rows too.
        (trainer,) = trainers = make_trainers(blocks, folds, budget)
        scored, fitted = trainer.fit_in_steps(recipe, targets)
        raw, final = (
            trainer.decide(recipe, scored, held_out.rows),
            trainer._replace(targets=targets),
        )
        return Choice(final, trainers, recipe, raw, fitted)
    final, *trainers = make_trainers(blocks, [targets, *folds], budget)
    return Choice(final, trainers, *held_out.best(trainers, [recipe])[1:])


def _sample(targets: Targets) -> Targets:
    """Some of the outputs, with some of their rows."""
    outputs = np.random.default_rng(0).permutation(targets.task.n_outputs)
    sizes = np.array([len(targets.members[output]) for output in outputs])
    outputs, sizes = outputs[sizes > 0], sizes[sizes > 0]
    count = np.clip(sizes.cumsum().searchsorted(constants.PILOT_ROWS), *constants.PILOT_OUTPUTS)
    if count < len(outputs):
        targets = targets.restricted(np.sort(outputs[:count]))
    targets = targets.without(targets.rows[constants.PILOT_ROWS :])
    return replace(targets, labeled=targets.weights > 0)


def _best_recipe(
    training: TrainingSet, held_out: HeldOut, trainers: list[Trainer], *more: Recipe
) -> tuple[Recipe, Floats]:
    """Also gives its raw decisions on the held-out rows."""
    targets = held_out.targets
    selective = any(training.skipgrams.rows.n_columns > 5 * each.budget for each in trainers)
    recipes = [*candidates(targets.task, selective), *more]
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
    return recipe, raw


def _narrow(choice: Choice, held_out: HeldOut, budget: int) -> Choice:
    """Keep the columns that a first fit leans on. Picked for fitting well, they need a lower C."""
    recipe, every = choice.recipe, [choice.final, *choice.trainers]
    final, *trainers = run_all(lambda trainer: trainer.narrowed(recipe, budget), every)
    recipes = [recipe._replace(C=recipe.C * factor) for factor in (0.3, 1, 0.1)]
    _, recipe, raw = held_out.best(trainers, recipes)
    return choice._replace(final=final, trainers=trainers, recipe=recipe, raw=raw, fitted=None)
