"""Learn from unlabeled rows: label the surer ones with a first model, and fit again on all.

Each fold labels them for itself, so no held-out label reaches a pseudo-label that it is judged by.
"""

from dataclasses import replace

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.default.trainer import decide_all, make_trainers
from es_features.models.default.validation import Choice, HeldOut
from es_features.models.features.reach import MOST_UNLABELED
from es_features.models.targets import Targets

_LEAST_HELD_OUT = 20  # rows, to judge by


def self_train(choice: Choice, held_out: HeldOut) -> tuple[Choice, dict[str, int]]:
    """The choice to go on with, and how many unlabeled rows were at hand and were used."""
    final, trainers, recipe, raw = choice
    features, targets = final.features, final.targets
    unlabeled = np.flatnonzero(~targets.labeled & (features.unigrams.sizes > 0))
    pool = np.sort(np.random.default_rng(0).permutation(unlabeled)[:MOST_UNLABELED])
    account = {"documents": len(pool), "used": 0}
    if not len(pool) or len(held_out.rows) < _LEAST_HELD_OUT:
        return choice, account

    guesses = [found[0] for found in decide_all(trainers, [recipe], [pool] * len(trainers))]
    # The folds' models together stand in for one that is fitted to all labels.
    pairs = zip([final, *trainers], [np.mean(guesses, axis=0), *guesses], strict=True)
    taught = [_with_pseudo_labels(trainer.targets, pool, guessed) for trainer, guessed in pairs]
    student, *students = make_trainers(features, taught, final.budget, bool(recipe.subword_share))
    tried = held_out.decide(students, [recipe])[0]
    if held_out.error(tried) >= held_out.error(raw):
        return choice, account
    account["used"] = int(np.count_nonzero(student.targets.weights[pool]))
    return Choice(student, students, recipe, tried), account


def _with_pseudo_labels(targets: Targets, pool: Ints, raw: Floats) -> Targets:
    guessed, sure = targets.task.pseudo_labels(raw, targets.values[targets.rows])
    values, weights = targets.values.copy(), targets.weights.copy()
    values[pool], weights[pool] = guessed, sure
    return replace(targets, values=values, weights=weights)
