"""Learn from unlabeled rows: a teacher labels them, and a student is fitted on all rows."""

from typing import Any

import numpy as np

from es_features.kernels.arrays import Ints
from es_features.models.default import constants
from es_features.models.default.teacher import Teacher
from es_features.models.default.trainer import make_trainers
from es_features.models.default.validation import Choice
from es_features.models.splits import shuffled
from es_features.models.targets import Targets


def teach(teacher: Teacher, pool: Ints) -> tuple[Teacher, Choice, dict[str, Any]]:
    """The teacher as the `pool` has improved it, the choice to go on with, and an account."""
    choice, held_out, has_encoder = teacher.text, teacher.held_out, teacher.vectors is not None
    account: dict[str, Any] = {"documents": len(pool), "used": 0, "validated": held_out.can_judge}
    # An encoder knows more than a handful of labels can show. Our own model does not.
    if not len(pool) or not (held_out.can_judge or has_encoder):
        return teacher, choice, account
    text_guesses, recipe = teacher.text_guesses(pool), choice.recipe
    teacher = teacher.refined(pool, text_guesses)
    student, *students = make_trainers(
        choice.final.blocks, teacher.taught(pool, text_guesses), choice.final.budget
    )
    _, _, raw = held_out.best(students, [recipe])
    if held_out.can_judge and held_out.error(raw) >= held_out.error(choice.raw):
        return teacher, choice, account
    account["used"] = int(np.count_nonzero(student.targets.weights[pool]))
    if held_out.can_judge:
        account["without"] = held_out.score(choice.raw)
    return (
        teacher,
        choice._replace(final=student, trainers=students, raw=raw, fitted=None),
        account,
    )


def unlabeled_pool(targets: Targets) -> Ints:
    """A sample of the distinct unlabeled documents. None is empty, or a copy of a labeled one."""
    rows = targets.order[~targets.labeled[targets.order]]
    hashes, firsts = np.unique(targets.hashes[rows], return_index=True)
    new = (hashes != 0) & ~np.isin(hashes, targets.hashes[targets.labeled])
    pool: Ints = rows[firsts[new]][np.argsort(shuffled(hashes[new], 0))]
    return pool[: constants.MOST_UNLABELED]
