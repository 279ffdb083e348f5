"""Each document has a number, such as its stars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.intervals import Ratio
from es_features.models.tasks.figures import bands
from es_features.models.tasks.task import Calibration, Contrast, Side, Task, Verdicts, fair_sample

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Numbers(Task):
    """One output: the number itself, which predictions keep within the range seen."""

    name = "regression"
    hinge = False
    score_name = "r2"
    main_name = "rmse"
    label_type = float

    low: float
    high: float
    mean: float
    deviation: float

    @classmethod
    def _of(cls, labels: Sequence[Any]) -> Self:
        values = np.sort(np.array(labels, float))  # so that the rows' order cannot move the mean
        if not np.isfinite(values).all():
            raise UserError("A label is infinite. Give a missing one as NaN or None.")
        if values.min() == values.max():
            raise UserError(f"Training needs different numbers, and every label is {values[0]:g}.")
        return cls([], *map(float, (values.min(), values.max(), values.mean(), values.std())))

    @staticmethod
    def label_of(name: Any) -> Any:
        raise UserError("data.classes names classes or tags, and these labels are numbers.")

    @staticmethod
    def cell(label: Any) -> Any:
        return label

    @staticmethod
    def parse(cell: str) -> float:
        return float(cell)

    def encode(self, labels: Sequence[Any]) -> Floats:
        return np.array([self.mean if label is None else label for label in labels], float)

    @property
    def n_outputs(self) -> int:
        return 1

    def goals(self, values: Floats, outputs: Ints) -> Floats:
        standard = ((values - self.mean) / self.deviation).astype(np.float32)
        return np.repeat(standard[:, None], len(outputs), axis=1)

    def members(self, values: Floats) -> list[Ints]:
        """Both sides of a few splits, such as "above three stars"."""
        cuts = np.unique(np.quantile(values, _QUANTILES, method="lower"))
        cuts = cuts[cuts < values.max()] if cuts[0] < values.max() else np.array([values.mean()])
        return [np.flatnonzero(side) for cut in cuts for side in (values <= cut, values > cut)]

    def strata(self, values: Floats) -> Ints:
        """Up to ten bands, of about ten rows or more. Equal values share a band."""
        ranks: Ints = np.searchsorted(np.sort(values), values)
        return ranks * max(1, min(10, len(values) // 10)) // len(values)

    def sides(self) -> list[Side]:
        return [Side("lower", 0, -1), Side("higher", 0, 1)]

    @property
    def scale(self) -> tuple[float, float]:
        return self.low, self.high

    def contrasts(self, decisions: Floats, truth: Any = None) -> list[Contrast]:
        inside = self.low <= decisions[0] <= self.high
        clipped = "The total lies outside the range seen in training, so the answer is clipped."
        return [Contrast("higher", "lower", np.ones(1), "" if inside else clipped)]

    def calibrate(self, raw: Floats, values: Floats, weights: Floats) -> Calibration:
        """A line through the held-out rows. Two made-up rows draw it to a slope of one."""
        x = np.column_stack([np.append(raw, [-1, 1]), np.ones(len(raw) + 2)])
        y = np.append((values - self.mean) / self.deviation, [-1, 1])
        weighted = x.T * np.append(weights, [1, 1])
        slope = max(0.1, np.linalg.solve(weighted @ x, weighted @ y)[0])
        offset = weighted[1] @ (y - slope * x[:, 0]) / weighted[1].sum()
        line = self.deviation * np.array([[slope], [offset]])
        return Calibration(self, line[0], line[1] + self.mean)

    def losses(self, raw: Floats, values: Floats, weights: Floats) -> Floats:
        guesses = self.predict(self.calibrate(raw, values, weights).apply(raw))
        losses: Floats = ((guesses - values) / self.deviation) ** 2
        return losses

    def pseudo_labels(self, raw: Floats, known: Floats, is_fair: Flags) -> tuple[Floats, Flags]:
        """Each row gets the known value of its rank. The middle ranks are the unsure ones."""
        rank = (np.argsort(np.argsort(raw[:, 0])) + 0.5) / len(raw)
        return np.quantile(fair_sample(known, is_fair), rank), np.abs(rank - 0.5) > 0.175

    def probabilities(self, decisions: Floats) -> Floats:
        raise UserError("This model predicts a number, which has no probability.")

    def predict(self, decisions: Floats, min_probability: float | None = None) -> Any:
        if min_probability is not None:
            self.probabilities(decisions)
        return decisions[:, 0].clip(self.low, self.high)

    def verdicts(self, decisions: Floats, min_probability: float | None = None) -> Verdicts:
        return Verdicts(self.predict(decisions, min_probability).tolist(), [None] * len(decisions))

    def score(self, values: Floats, decisions: Floats, weights: Any = None) -> float:
        error = np.average((self.predict(decisions) - values) ** 2, weights=weights)
        variance = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
        return float(1 - error / variance if variance else error == 0)

    def severity(self, values: Floats, decisions: Floats) -> Floats:
        misses: Floats = np.abs(self.predict(decisions) - values)
        return misses

    def main_score(self, labels: Sequence[Any], decisions: Floats) -> Ratio:
        errors = self.predict(decisions) - self.encode(labels)
        return Ratio(errors**2, np.ones(len(errors)), is_root=True)

    def measure(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        if not len(labels):
            return dict.fromkeys(("rmse", "mae", "r2"))
        truth = self.encode(labels)

        def errors(guesses: Any) -> dict[str, float]:
            misses = np.abs(guesses - truth)
            return {"rmse": float(np.sqrt((misses**2).mean())), "mae": float(misses.mean())}

        return errors(self.predict(decisions)) | {
            "r2": self.score(truth, decisions),
            "constant": {"label": self.mean} | errors(self.mean),
        }

    def figures(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        return {"bands": bands(self.encode(labels), self.predict(decisions))}
