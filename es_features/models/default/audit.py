"""Find the labels that are most probably wrong."""

from typing import Any, NamedTuple

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Floats, Ints
from es_features.models.default import constants
from es_features.models.default.recipe import Recipe, candidates
from es_features.models.default.scales import column_budget
from es_features.models.default.trainer import make_trainers
from es_features.models.default.validation import HeldOut
from es_features.models.targets import Fold, Holdout, Targets
from es_features.models.tasks import Task
from es_features.models.training import TrainingSet

FEWEST_ROWS = 10
_SHORTLIST = 25  # shorter than usual, since every row gets one


class Ranking(NamedTuple):
    """The labeled rows, from the one whose label is least likely."""

    rows: Ints
    decisions: Floats  # of a model that never saw the row
    task: Task  # which reads them


def rank_labels(training: TrainingSet, targets: Targets, chosen: dict[str, Any]) -> Ranking:
    """By out-of-fold predictions, with the recipe that training has `chosen`, if any."""
    recipe = candidates(targets.task)[0]._replace(keyword_share=constants.KEYWORD_SHARES[0])
    recipe = recipe._replace(**{name: chosen[name] for name in Recipe._fields if name in chosen})
    recipe = recipe._replace(C=min(recipe.C, 1))  # a higher one would learn the wrong labels too
    if len(folds := targets.folds(Holdout())) < 2 or len(targets.rows) < FEWEST_ROWS:
        raise UserError("There are too few labeled documents to hold any out.")
    # Every copy of a text is judged, since each has a label of its own.
    held_out = HeldOut(targets, [Fold(fold.held, fold.held) for fold in folds])
    blocks = [block for block in training.blocks if block.share(recipe)]
    trainers = make_trainers(blocks, held_out.fold_targets, column_budget(len(targets.rows)))
    raw = held_out.decide(trainers, [recipe], _SHORTLIST)[0]

    def lemmas() -> Any:
        from scipy.sparse import csr_array

        columns = np.arange(training.skipgrams.unigrams.n_columns)
        rows = csr_array(training.scores.columns(columns).csr())[held_out.rows]
        return rows * training.vocabulary.idf[columns]

    suspicion = targets.task.suspicion(raw, held_out.values, held_out.weights, lemmas)
    order = np.argsort(-suspicion, kind="stable")
    calibration = held_out.calibrate(raw)
    return Ranking(held_out.rows[order], calibration.apply(raw)[order], calibration.task)
