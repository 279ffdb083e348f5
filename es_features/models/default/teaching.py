"""Learn from unlabeled rows: label the surer ones with a first model, and fit again on all.

Each fold labels them for itself, so no held-out label reaches a pseudo-label that it is judged by.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.default import constants
from es_features.models.default.trainer import decide_all, make_trainers
from es_features.models.default.validation import Choice, HeldOut
from es_features.models.splits import shuffled
from es_features.models.targets import Targets


def self_train(choice: Choice, held_out: HeldOut) -> tuple[Choice, dict[str, Any]]:
    """The choice to go on with, and how many unlabeled rows were at hand and were used."""
    final, trainers, recipe, raw = choice
    pool = unlabeled_pool(final.targets)
    can_judge = len(held_out.rows) >= constants.TOO_FEW_TO_JUDGE
    account = {"documents": len(pool), "used": 0, "validated": can_judge}
    if not len(pool) or not can_judge:
        return choice, account

    guesses = [found[0] for found in decide_all(trainers, [recipe], [pool] * len(trainers))]
    # The folds' models together stand in for one that is fitted to all labels.
    pairs = zip([final, *trainers], [np.mean(guesses, axis=0), *guesses], strict=True)
    taught = [_with_pseudo_labels(trainer.targets, pool, guessed) for trainer, guessed in pairs]
    student, *students = make_trainers(final.blocks, taught, final.budget)
    tried = held_out.decide(students, [recipe])[0]
    if held_out.error(tried) >= held_out.error(raw):
        return choice, account
    account["used"] = int(np.count_nonzero(student.targets.weights[pool]))
    return Choice(student, students, recipe, tried), account


def unlabeled_pool(targets: Targets) -> Ints:
    """A sample of the distinct unlabeled documents. None is empty, or a copy of a labeled one."""
    rows = targets.order[~targets.labeled[targets.order]]
    hashes, firsts = np.unique(targets.hashes[rows], return_index=True)
    new = (hashes != 0) & ~np.isin(hashes, targets.hashes[targets.labeled])
    pool: Ints = rows[firsts[new]][np.argsort(shuffled(hashes[new], 0))]
    return pool[: constants.MOST_UNLABELED]


def _with_pseudo_labels(targets: Targets, pool: Ints, raw: Floats) -> Targets:
    guessed, sure = targets.task.pseudo_labels(raw, targets.values[targets.rows])
    values, weights = targets.values.copy(), targets.weights.copy()
    values[pool], weights[pool] = guessed, sure
    return replace(targets, values=values, weights=weights)
