"""Judge raw decisions on the held-out rows."""

from typing import Any

import numpy as np

from es_features.arrays import Floats
from es_features.models.default.folds import Fold
from es_features.models.targets import Targets
from es_features.models.tasks.task import Calibration


class HeldOut:
    """The scored rows of all `folds`, one fold after the other."""

    def __init__(self, targets: Targets, folds: list[Fold]) -> None:
        self.task, self.folds = targets.task, folds
        self.rows = np.concatenate([np.zeros(0, np.intp), *(fold.scored for fold in folds)])
        self.values, self.weights = targets.values[self.rows], targets.weights[self.rows]

    def losses(self, raw: Floats) -> Floats:
        return self.task.losses(np.ascontiguousarray(raw), self.values, self.weights)

    def loss(self, raw: Floats) -> float:
        return float(np.average(self.losses(raw), weights=self.weights))

    def calibrate(self, raw: Floats) -> Calibration:
        return self.task.calibrate(np.ascontiguousarray(raw), self.values, self.weights)

    def summary(self, calibration: Calibration, raw: Floats) -> dict[str, Any]:
        task, decisions = calibration.task, calibration.apply(raw)
        score = task.score(self.values, decisions, self.weights) if len(raw) else None
        return {task.score_name: score, "documents": len(raw)}
