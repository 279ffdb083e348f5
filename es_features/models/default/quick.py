"""A model that is refitted while a person labels: a teacher with one recipe, and no student."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.default import constants
from es_features.models.default.recipe import candidates
from es_features.models.default.scales import column_budget
from es_features.models.default.teacher import Teacher
from es_features.models.default.trainer import decide_all, make_trainers
from es_features.models.default.validation import Choice, HeldOut
from es_features.models.intervals import interval
from es_features.models.targets import Holdout, Targets
from es_features.models.training import TrainingSet


class QuickModel:
    """Answers for the rows of one training set, which its `task` reads."""

    def __init__(self, training: TrainingSet, targets: Targets) -> None:
        self.targets, self._held_out = targets, HeldOut.enough(targets, Holdout())
        # Few labels leave most words unseen, so subwords get the largest of the usual shares.
        recipe = max(candidates(targets.task), key=lambda recipe: min(recipe.subword_share, 0.5))
        recipe = recipe._replace(keyword_share=constants.KEYWORD_SHARES[0])
        blocks, budget = training.blocks, column_budget(len(targets.rows))
        final, *folds = make_trainers(blocks, [targets, *self._held_out.fold_targets], budget)
        raw = self._held_out.best(folds, [recipe])[2]
        vectors = training.vectors(targets, np.flatnonzero(targets.weights == 0))
        text = Choice(final, folds, recipe, raw)
        self._teacher = Teacher.of(text, self._held_out, vectors)
        self._calibration = self._held_out.calibrate(self._teacher.raw)
        self.task = self._calibration.task

    def margins(self, rows: Ints) -> Floats | None:
        return self.task.margins(self._raw[rows])

    def decide(self, rows: Ints) -> Floats:
        return self._calibration.apply(self._raw[rows])

    def estimate(self, labels: list[Any]) -> dict[str, Any] | None:
        """The main score on the held-out rows that were not picked. `labels` are all rows'."""
        fair = ~self.targets.picked[self._held_out.rows]
        if len(rows := self._held_out.rows[fair]) < constants.TOO_FEW_TO_JUDGE:
            return None
        decisions = self._calibration.apply(self._teacher.raw[fair])
        score = self.task.main_score([labels[row] for row in rows.tolist()], decisions)
        bounds = interval(score, self.targets.groups[rows], len(rows) / len(self.targets.rows))
        name = self.task.main_name
        return {"name": name, "value": score.value, "interval": bounds, "size": len(rows)}

    @cached_property
    def _raw(self) -> Floats:
        """Of the model of all labels alone, since the folds' would take five times as long."""
        teacher, rows = self._teacher, np.arange(len(self.targets))
        text = decide_all([teacher.text.final], [teacher.text.recipe], [rows])[0][0]
        return replace(teacher, models=teacher.models[:1]).guesses(rows, [text])[0]
