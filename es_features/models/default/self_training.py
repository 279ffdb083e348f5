"""Learn from unlabeled rows: label the surer ones with a first model, and fit again.

Each fold labels them for itself, so no held-out label reaches a pseudo-label that it is judged by.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.models.default.recipe import Recipe
from es_features.models.default.trainer import Trainer, decide_all, make_trainers
from es_features.models.default.validation import HeldOut
from es_features.models.targets import Targets

MOST_ROWS = 50_000
ROUNDS = 2
WEIGHTS = (0.0, 1.0)
ACCEPT = 0.0
_LEAST_HELD_OUT = 20


def self_train(
    final: Trainer, trainers: list[Trainer], held_out: HeldOut, recipe: Recipe, raw: Floats
) -> tuple[Trainer, Recipe, Floats, dict[str, Any]]:
    """The trainer, recipe and held-out decisions to go on with, and an account of what was done."""
    features, targets, budget = final.features, final.targets, final.scales.budget
    pool = np.flatnonzero(~targets.labeled & (features.unigrams.sizes > 0))
    pool = np.sort(np.random.default_rng(0).permutation(pool)[:MOST_ROWS])
    account: dict[str, Any] = {"documents": len(pool), "used": 0}
    if not len(pool) or len(held_out.rows) < _LEAST_HELD_OUT:
        return final, recipe, raw, {"unlabeled": account}

    def pseudo_labeled(known: list[Targets], guesses: list[Floats]) -> list[Trainer]:
        every = [_with_pseudo_labels(k, pool, g) for k, g in zip(known, guesses, strict=True)]
        return make_trainers(features, every, budget, subwords=bool(recipe.subword_share))

    known = [trainer.targets for trainer in trainers]
    rows = [np.append(pool, fold.scored) for fold in held_out.folds]
    guesses = [found[0] for found in decide_all(trainers, [recipe], [pool] * len(trainers))]
    recipes = [recipe._replace(pseudo_weight=weight) for weight in WEIGHTS]
    best_loss, teacher = held_out.loss(raw), None
    for _ in range(ROUNDS):
        found = decide_all(pseudo_labeled(known, guesses), recipes, rows)
        tried = np.concatenate([part[:, len(pool) :] for part in found], axis=1)
        losses = list(map(held_out.loss, tried))
        best = int(np.argmin(losses))
        if losses[best] > best_loss * (1 - ACCEPT):
            break
        # The folds' models together stand in for one that is fitted to all labels.
        teacher = np.mean(guesses, axis=0)
        best_loss, recipe, raw = losses[best], recipes[best], tried[best]
        guesses = [part[best, : len(pool)] for part in found]
    if teacher is not None:
        (final,) = pseudo_labeled([targets], [teacher])
        account["used"] = int(np.count_nonzero(final.targets.weights[pool]))
    return final, recipe, raw, {"unlabeled": account}


def _with_pseudo_labels(targets: Targets, pool: Ints, raw: Floats) -> Targets:
    guessed, sure = targets.task.pseudo_labels(raw, targets.values[targets.rows])
    values, weights = targets.values.copy(), targets.weights.copy()
    values[pool], weights[pool] = guessed, sure
    return replace(targets, values=values, weights=weights)
