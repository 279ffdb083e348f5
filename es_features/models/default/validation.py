"""Judge raw decisions on the held-out rows."""

from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.threads import run_all
from es_features.models.decisions import SHORTLIST, Decisions
from es_features.models.default import constants
from es_features.models.default.recipe import Recipe
from es_features.models.default.trainer import Linear, Trainer, decide_all
from es_features.models.targets import Fold, Holdout, Targets
from es_features.models.tasks.task import Calibration

_LEAST_SHARE = 0.02  # of the rows, that a fold holds out
_PICKED_ROWS = 20  # all the picked rows together count for this many random ones in calibration


class Choice(NamedTuple):
    """The best way to train that validation has found so far."""

    final: Trainer  # on all rows
    trainers: list[Trainer]  # one for each fold
    recipe: Recipe
    raw: Floats  # their decisions on the held-out rows
    fitted: Linear | None = None  # the weights of `final`, if validation has already made them


class HeldOut:
    """The scored rows of all `folds`, one fold after the other."""

    def __init__(self, targets: Targets, folds: list[Fold]) -> None:
        self.targets, self.task, self.folds = targets, targets.task, folds
        self.rows = np.concatenate([np.zeros(0, np.intp), *(fold.scored for fold in folds)])
        self.values, self.weights = targets.values[self.rows], targets.judging_weights(self.rows)

    @classmethod
    def enough(cls, targets: Targets, holdout: Holdout) -> Self:
        """One fold of a large training set, and more of a smaller one, up to all of them."""
        folds, size = [], 0
        # A model of four fifths of a few hundred rows says little about the model of all of them.
        # Smaller folds cost little there, unless each must also learn from unlabeled text.
        if len(targets) <= constants.FEW_ROWS:
            holdout = holdout._replace(share=holdout.share / 4)
        # Rows that are held out but not scored would only make the fold's model worse.
        most = max(constants.MOST_SCORED / max(1, len(targets.rows)), _LEAST_SHARE)
        holdout = holdout._replace(share=min(holdout.share, most))
        for held, scored in targets.folds(holdout):
            if size < constants.ENOUGH_HELD_OUT:
                step = max(1, round(len(scored) / constants.MOST_SCORED))
                folds.append(Fold(held, scored[::step]))
                size += int((~targets.picked[scored]).sum())
        return cls(targets, folds)

    @cached_property
    def fold_targets(self) -> list[Targets]:
        return [self.targets.without(fold.held) for fold in self.folds]

    @cached_property
    def can_judge(self) -> bool:
        """Whether there are enough rows. One whose class has no other row can tell nothing."""
        if not len(self.rows):
            return False
        rows = self.targets.rows
        strata = self.task.strata(self.targets.values[rows])
        has_company = np.isin(rows, self.rows) & (np.bincount(strata)[strata] > 1)
        return int(has_company.sum()) >= constants.TOO_FEW_TO_JUDGE

    def best(self, trainers: list[Trainer], recipes: list[Recipe]) -> tuple[float, Recipe, Floats]:
        """The least loss, its recipe, and its raw decisions. Too few rows take the first recipe."""
        if not self.folds:
            return 0.0, recipes[0], np.zeros((0, self.task.n_outputs), np.float32)
        recipes = recipes if len(self.rows) >= constants.TOO_FEW_TO_CHOOSE else recipes[:1]
        tried = self.decide(trainers, recipes)
        return min(zip(run_all(self.loss, tried), recipes, tried, strict=True), key=itemgetter(0))

    def decide(
        self, trainers: list[Trainer], recipes: list[Recipe], count: int = SHORTLIST
    ) -> Decisions:
        """Raw decisions with a layer for each recipe, from a trainer for each fold."""
        found = decide_all(trainers, recipes, [fold.scored for fold in self.folds], count)
        return np.concatenate(found, axis=1)

    def losses(self, raw: Floats) -> Floats:
        return self.task.losses(raw, self.values, self.weights)

    def loss(self, raw: Floats) -> float:
        return float(np.average(self.losses(raw), weights=self.weights))

    def error(self, raw: Floats) -> float:
        """A smooth error rate. Unlike `loss`, it is not ruled by a few confident mistakes."""
        return float(np.average(-np.expm1(-self.losses(raw)), weights=self.weights))

    def calibrate(self, raw: Floats) -> Calibration:
        """Picked rows are harder than new documents, so they count only while others are few."""
        picked = self.targets.picked[self.rows]
        if not picked.any():
            return self.task.calibrate(raw, self.values, self.weights)
        factors = np.where(picked, min(1.0, _PICKED_ROWS / picked.sum()), 1.0)
        factors *= _without_chance(self.task.strata(self.values), ~picked, factors)
        return self.task.calibrate(raw, self.values, self.weights * factors)

    def score(self, raw: Floats) -> float | None:
        calibration = self.calibrate(raw)
        found: float | None = self.summary(calibration.task, calibration.apply(raw))[
            self.task.score_name
        ]
        return found

    def summary(self, task: Any, decisions: Floats) -> dict[str, Any]:
        """The score on the held-out rows that were not picked."""
        fair = ~self.targets.picked[self.rows]
        scored = self.values[fair], decisions[fair], self.weights[fair]
        score = task.score(*scored) if fair.any() else None
        return {task.score_name: score, "documents": int(fair.sum())}


def _without_chance(strata: Ints, is_fair: Flags, factors: Floats) -> Floats:
    """For each row, a factor that undoes what chance did to its stratum's share of the `factors`.

    Sixty random rows can split 22 to 38 between two equal classes, and calibration would follow
    that. So their shares count only as far as a chi-squared test sets them apart from all rows'.
    """
    _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    expected = sizes * max(is_fair.mean(), 1e-9)
    misfit = ((np.bincount(strata, is_fair) - expected) ** 2 / expected).sum()
    degrees = max(len(sizes) - 1, 1)
    by_chance = min(1, (degrees + 4 * (2 * degrees) ** 0.5) / max(misfit, 1e-9))
    corrections: Floats = (factors.mean() * sizes / np.bincount(strata, factors)) ** by_chance
    return corrections[strata]
