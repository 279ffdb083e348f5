"""The default model: choose a recipe by validation inside the training data, then calibrate it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from es_features.arrays import Flags, Ints
from es_features.matrix import Rows
from es_features.models import evidence
from es_features.models.calibration import Calibration, calibrate, log_loss
from es_features.models.decisions import positive_classes, winners
from es_features.models.model import Weights
from es_features.models.products import times
from es_features.models.recipe import Recipe, Trainer
from es_features.progress import progress
from es_features.resources import require_memory
from es_features.skipgrams.settings import SHORT_N, SHRINK
from es_features.skipgrams.vocabulary import Vocabulary
from es_features.splits import folds, hold_out, units
from es_features.threads import run_all

_FOLDS = 5
_ENOUGH_HELD_OUT = 3000  # rows: a large corpus needs one fold only
_MOST_HELD_OUT = 10_000  # rows of one fold, which are copied
_TOO_FEW_TO_CHOOSE = 100  # held-out rows
_PRUNED_C = (0.4, 1.2, 0.15)
_SEARCH_BUDGET = 3e9  # matrix values, over all the folds, classes and recipes tried


class _Trial(NamedTuple):
    loss: float
    accuracy: float | None
    calibration: Calibration


def fit(
    rows: Rows, vocabulary: Vocabulary, y: Ints, groups: Ints | None, max_features: int | None
) -> tuple[Weights, dict[str, Any]]:
    """Weights for the raw scores in `rows`, and what was chosen. A class of -1 is unlabeled."""
    n_classes, lengths = int(y.max()) + 1, vocabulary.n[vocabulary.gram]
    sides, min_df = len(positive_classes(n_classes)), _least_df(vocabulary.df, lengths)
    work = f"A model of {n_classes} classes and {len(vocabulary):,} columns"
    require_memory(16 * sides * len(vocabulary), work, SHRINK)
    counts = evidence.count(rows, y, n_classes)

    def trainer(y: Ints, counts: Ints) -> Trainer:
        found = evidence.weigh(counts, int((y >= 0).sum()), min_df)
        return Trainer(rows, lengths, y, n_classes, found)

    def without(held: Flags) -> Trainer:
        """The held-out rows must leave no trace, not even in df."""
        theirs = evidence.count(rows, np.where(held, y, -1), n_classes)
        return trainer(np.where(held, -1, y), np.subtract(counts, theirs, out=theirs))

    held_out = _held_out(rows, y, groups)
    trainers, tests = run_all(without, held_out), run_all(rows.select, held_out)
    truth = np.concatenate([y[:0], *(y[held] for held in held_out)])

    trials: dict[Recipe, _Trial] = {}

    def trial(recipe: Recipe) -> _Trial:
        parts = run_all(lambda i: trainers[i].fit(recipe).decide(tests[i]), range(len(trainers)))
        decisions = np.concatenate([np.zeros((0, sides)), *parts])
        calibration = calibrate(decisions, truth)
        decisions = calibration.apply(decisions)
        bar.update()
        accuracy = float((winners(decisions) == truth).mean()) if len(truth) else None
        # Log loss tells close recipes apart on far fewer rows than accuracy does.
        return _Trial(log_loss(decisions, truth), accuracy, calibration)

    def ranked(recipes: list[Recipe]) -> list[Recipe]:
        new = [recipe for recipe in recipes if recipe not in trials]
        trials.update(zip(new, run_all(trial, new), strict=True))
        return sorted(recipes, key=lambda recipe: trials[recipe].loss)

    affordable = int(_SEARCH_BUDGET / max(1, len(rows.data) * sides * len(trainers)))
    tries = max(1, affordable) if len(truth) >= _TOO_FEW_TO_CHOOSE else 1
    with progress("Training", None, "recipes") as bar:
        best = _search(ranked, Recipe(int(min_df.min())), tries)
        if max_features and max_features < len(vocabulary):
            pruned = [best._replace(max_features=max_features, pruned_C=C) for C in _PRUNED_C]
            best = ranked(pruned[:tries])[0]
        trainers.clear()
        weights = trainer(y, counts).fit(best)
    _, accuracy, calibration = trials[best]
    weights.coef[...] *= calibration.slope
    weights.intercept[...] = calibration.apply(weights.intercept)
    return weights, best._asdict() | {"accuracy": accuracy, "documents": len(truth)}


def _search(ranked: Callable[[list[Recipe]], list[Recipe]], first: Recipe, tries: int) -> Recipe:
    """Try one change to the `first` recipe at a time, and then all those that helped together."""
    changes: list[dict[str, Any]] = [
        {"decay": 0.5},  # topics lie in single words
        {"C": 0.7},  # short or noisy texts
        {"decay": 0.75},
        {"evidence_power": 0.35},
        {"min_df": 2 * first.min_df},
    ]
    others = {first._replace(**change): change for change in changes[: tries - 1]}
    order, combined = ranked([first, *others]), first
    for recipe in reversed(order[: order.index(first)]):
        combined = combined._replace(**others[recipe])
    return ranked([order[0], combined])[0]


def _least_df(df: Ints, lengths: Ints) -> Ints:
    """Per column, the `min_df` that mining asked of it. A fold must ask the same."""
    long = lengths > SHORT_N
    least: Ints = np.where(long, max(df.min(), df[long].min(initial=2)), df.min())
    return least


def _held_out(rows: Rows, y: Ints, groups: Ints | None) -> list[Flags]:
    """The rows of each fold that is needed. Copies of a text, and groups, stay in one fold."""
    signature = times(rows, np.random.default_rng(0).random(rows.n_columns, np.float32))
    labeled = np.flatnonzero(y >= 0)
    linked = units(signature.view(np.int64), groups)[labeled]
    held_out: list[Flags] = []
    for fold in folds(y[labeled], linked, _FOLDS):
        if sum(held.sum() for held in held_out) < _ENOUGH_HELD_OUT:
            if fold.sum() > 2 * _MOST_HELD_OUT:
                fold[fold] = hold_out(
                    y[labeled][fold], linked[fold], _MOST_HELD_OUT / fold.sum(), 0
                )
            held_out.append(np.isin(np.arange(len(y)), labeled[fold]))
    return held_out
