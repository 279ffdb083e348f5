"""Find the labels that are most probably wrong."""

from typing import Any, NamedTuple

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.errors import UserError
from es_features.models.default.folds import Fold, make_folds
from es_features.models.default.recipe import Recipe, candidates
from es_features.models.default.scales import DEFAULT_BUDGET
from es_features.models.default.trainer import make_trainers
from es_features.models.default.validation import HeldOut
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.models.tasks import Task


class Ranking(NamedTuple):
    """The labeled rows, from the one whose label is least likely."""

    rows: Ints
    decisions: Floats  # of a model that never saw the row
    task: Task  # which reads them


def rank_labels(features: FeatureBlocks, targets: Targets, chosen: dict[str, Any]) -> Ranking:
    """By out-of-fold predictions, with the recipe that training has `chosen`, if any."""
    recipe = candidates(targets.task)[0]
    recipe = recipe._replace(**{name: chosen[name] for name in Recipe._fields if name in chosen})
    recipe = recipe._replace(C=min(recipe.C, 1))  # a higher one would learn the wrong labels too
    if len(held := [fold.held for fold in make_folds(features.unigrams, targets)]) < 2:
        raise UserError("There are too few labeled documents to hold any out.")
    # A class of one row is in no fold. It may well be a slip, so it is judged too.
    held[0] = np.setdiff1d(targets.rows, np.concatenate(held[1:]))
    subwords = bool(recipe.subword_share)
    trainers = make_trainers(features, list(map(targets.without, held)), DEFAULT_BUDGET, subwords)
    held_out = HeldOut(targets, [Fold(rows, rows) for rows in held])
    raw = held_out.decide(trainers, [recipe])[0]
    order = np.argsort(
        -targets.task.suspicion(raw, held_out.values, held_out.weights), kind="stable"
    )
    calibration = held_out.calibrate(raw)
    return Ranking(held_out.rows[order], calibration.apply(raw)[order], calibration.task)
