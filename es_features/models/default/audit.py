"""Find the labels that are most probably wrong."""

from typing import Any, NamedTuple

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Floats, Ints
from es_features.models.default.folds import Fold, make_folds
from es_features.models.default.recipe import Recipe, candidates
from es_features.models.default.scales import DEFAULT_BUDGET
from es_features.models.default.trainer import make_trainers
from es_features.models.default.validation import HeldOut
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.models.tasks import Classes, Task

# Chosen with swapped labels in the training files of five sets.
_BAYES_WEIGHT, _SMOOTHING = 2, 0.02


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
    suspicion = targets.task.suspicion(raw, held_out.values, held_out.weights)
    if isinstance(targets.task, Classes) and targets.task.n_outputs > 1:
        suspicion += _BAYES_WEIGHT * _bayes_lead(features, held_out.rows, held_out.values)
    order = np.argsort(-suspicion, kind="stable")
    calibration = held_out.calibrate(raw)
    return Ranking(held_out.rows[order], calibration.apply(raw)[order], calibration.task)


def _bayes_lead(features: FeatureBlocks, rows: Ints, classes: Ints) -> Floats:
    """How far naive Bayes puts the likeliest class ahead of each row's own, on average a lemma.

    An SVM puts all losing classes near -1, while this tells a close class from a far one.
    A row is left out of its own class's counts.
    """
    from scipy.sparse import csr_array

    lemmas = np.arange(features.unigrams.n_columns)
    x = csr_array(features.scores.columns(lemmas).csr()[rows]) * features.vocabulary.idf[lemmas]
    x = (x / np.sqrt((x * x).sum(axis=1)).clip(1e-9)[:, None]).tocoo()
    every = np.arange(len(rows))
    counts = (csr_array((np.ones(len(rows), np.float32), (classes, every))) @ x).tocsr()
    sizes = x.sum(axis=1).clip(1e-9)
    logs = (x @ (counts / _SMOOTHING).log1p().T).toarray()
    others = (counts[classes[x.row], x.col] - x.data).clip(0)
    logs[every, classes] = np.bincount(x.row, x.data * np.log1p(others / _SMOOTHING), len(rows))
    logs = logs / sizes[:, None] - np.log(counts.sum(axis=1) + _SMOOTHING * len(lemmas))
    lead: Floats = logs.max(axis=1) - logs[every, classes]
    return lead
