"""Each document has any number of tags."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.intervals import Ratio
from es_features.models.tasks import metrics
from es_features.models.tasks.task import (
    Calibration,
    Contrast,
    Task,
    Verdicts,
    checked,
    distinct,
    fair_sample,
)

_TYPICAL = np.array([3.0, 0.0])  # the slope and offset that a handful of documents falls back on
_ENOUGH_ROWS = 200  # held out, to set thresholds by
_LEAST_SLOPE = 0.1  # a negative one would turn a tag's model upside down


@dataclass(frozen=True)
class Tags(Task):
    """One output for each tag: its log-odds. A tag is given from its threshold of probability."""

    name = "multilabel"
    main_name = "micro_f1"
    label_type = list[str]
    probability_type = list[float]

    thresholds: list[float] = field(default_factory=list)
    at_least_one: bool = False  # as every training document had: the likeliest tag is always given
    indicator: bool = False  # `predict` gives a 0/1 matrix, as training was given one

    @classmethod
    def _of(cls, labels: Sequence[Any]) -> Self:
        if not (tags := distinct({tag for tags in labels for tag in tags}, "tags")):
            raise UserError("No training document has a tag.")
        return cls(tags, at_least_one=all(map(len, labels)))

    @staticmethod
    def label_of(name: Any) -> list[Any]:
        return [name]

    @staticmethod
    def cell(label: Any) -> list[str]:
        return list(map(str, label))

    @staticmethod
    def parse(cell: str) -> Any:
        return json.loads(cell)

    @staticmethod
    def names_in(label: Any) -> list[Any]:
        return list(label)

    def encode(self, labels: Sequence[Any]) -> Flags:
        numbers = {tag: i for i, tag in enumerate(self.classes)}
        rows = [row for row, tags in enumerate(labels) for tag in tags or () if tag in numbers]
        values = np.zeros((len(labels), len(numbers)), bool)
        values[rows, [numbers[t] for tags in labels for t in tags or () if t in numbers]] = True
        return values

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def rare_share(self) -> float:
        return 0.1

    def goals(self, values: Flags, outputs: Ints) -> Floats:
        return np.where(values.take(outputs, axis=1), np.float32(1), np.float32(-1))

    def members(self, values: Flags) -> list[Ints]:
        return [np.flatnonzero(rows) for rows in (*values.T, ~values.any(axis=1))]

    def strata(self, values: Flags) -> Ints:
        """Each row's rarest tag."""
        order = np.argsort(values.sum(axis=0), kind="stable")
        return np.where(values.any(axis=1), values[:, order].argmax(axis=1), len(order))

    def contrasts(self, decisions: Floats, truth: Any = None) -> list[Contrast]:
        """Each tag that applies or is true, the likeliest first. If none does, the likeliest."""
        order = np.argsort(-decisions, kind="stable")
        wanted = self.chosen(decisions[None])[0] | self.encode([truth])[0]
        reached = self.probabilities(decisions) >= np.array(self.thresholds)

        def remark(tag: int) -> str:
            name, threshold = self.classes[tag], f"a probability of {self.thresholds[tag]:.3f}"
            if reached[tag]:
                return f"{name} applies, because it reached its threshold, {threshold}."
            if reached.any() or tag != order[0]:
                return f"{name} does not apply, because it is below its threshold, {threshold}."
            why = " It is given because every training text had a tag." * self.at_least_one
            return f"No tag reached its threshold. {name} is the likeliest.{why}"

        shown = order[wanted[order]]
        return [
            Contrast(self.classes[tag], None, np.arange(self.n_outputs) == tag, remark(tag))
            for tag in (shown if len(shown) else order[:1])
        ]

    def calibrate(self, raw: Floats, values: Flags, weights: Floats) -> Calibration:
        slope, offset = _platt(raw, values, weights)
        # With calibrated probabilities, F1 peaks at a threshold of half its best value. Each tag's
        # own best F1 serves macro F1, and the pooled one micro F1: take the middle.
        thresholds = np.full(self.n_outputs, 0.5)
        if values.any():
            logits, every = slope * raw + offset, np.repeat(weights, self.n_outputs)
            pooled = _best_f1(logits.reshape(-1, 1), values.reshape(-1, 1), every)
            own = np.where(values.any(axis=0), _best_f1(logits, values, weights), pooled)
            # A handful of rows shows no skill, and without skill F1 is best for giving every tag.
            trust = min(1, len(raw) / _ENOUGH_ROWS)
            thresholds += trust * ((own + pooled) / 4 - thresholds)
        return Calibration(replace(self, thresholds=thresholds.tolist()), slope, offset)

    def losses(self, raw: Floats, values: Flags, weights: Floats) -> Floats:
        slope, offset = _platt(raw, values, weights)
        logits = slope * raw + offset
        losses: Floats = -np.log(_sigmoid(np.where(values, logits, -logits))).sum(axis=1)
        return losses

    def margins(self, raw: Floats) -> Floats:
        margins: Floats = np.abs(raw).min(axis=1)
        return margins

    def pseudo_labels(self, raw: Floats, known: Flags, is_fair: Flags) -> tuple[Flags, Flags]:
        """Each tag goes to its labeled share of the rows. The surer rows are far from the cut."""
        known = fair_sample(known, is_fair)
        ranks = ((1 - known.mean(axis=0)) * (len(raw) - 1)).astype(np.intp)
        lead = raw - np.sort(raw, axis=0)[ranks, np.arange(self.n_outputs)]
        clarity = np.abs(lead.max(axis=1))
        plausible = (lead > 0).any(axis=1) | (not known.any(axis=1).all())
        return lead > 0, plausible & (clarity >= np.quantile(clarity, 0.35))

    def probabilities(self, decisions: Floats) -> Floats:
        return _sigmoid(decisions)

    def chosen(self, decisions: Floats, min_probability: float | None = None) -> Flags:
        """`min_probability` takes the place of the thresholds, and may leave no tag."""
        if min_probability is not None:
            return self.probabilities(decisions) >= checked(min_probability)
        chosen = self.probabilities(decisions) >= np.array(self.thresholds)
        if self.at_least_one:
            bare = np.flatnonzero(~chosen.any(axis=1))
            chosen[bare, decisions[bare].argmax(axis=1)] = True
        return chosen

    def verdicts(self, decisions: Floats, min_probability: float | None = None) -> Verdicts:
        tags = np.broadcast_to(np.arange(self.n_outputs), decisions.shape)
        return self._listed(tags, _sigmoid(decisions), self.chosen(decisions, min_probability))

    def predict(self, decisions: Floats, min_probability: float | None = None) -> Any:
        if self.indicator:
            return self.chosen(decisions, min_probability).astype(np.int64)
        return super().predict(decisions, min_probability)

    def score(self, values: Flags, decisions: Floats, weights: Any = None) -> float:
        return float(np.average((self.chosen(decisions) == values).all(axis=1), weights=weights))

    def score_labels(self, labels: Sequence[Any], decisions: Floats, weights: Any) -> float:
        shared, both, *_ = self.main_score(labels, decisions)
        return float(np.average(shared == both, weights=weights))

    def severity(self, values: Flags, decisions: Floats) -> Floats:
        """A tag that is wrongly given counts as worse than any that is missed."""
        given, chances = self.chosen(decisions), self.probabilities(decisions)
        worst: Floats = ((given != values) * np.where(given, 1 + chances, 1 - chances)).max(axis=1)
        return worst

    def main_score(self, labels: Sequence[Any], decisions: Floats) -> Ratio:
        given, true = self.chosen(decisions), np.array([len(set(tags)) for tags in labels], float)
        return Ratio(2.0 * (given & self.encode(labels)).sum(axis=1), given.sum(axis=1) + true)

    def measure(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        if not len(labels):
            return dict.fromkeys(("accuracy", "auc", "macro_f1", "micro_f1"))
        unseen = sorted({tag for tags in labels for tag in tags} - set(self.classes), key=str)
        names = self.classes + unseen
        truth = Tags(names).encode(labels)
        guesses = np.pad(self.chosen(decisions), ((0, 0), (0, len(unseen))))
        support, guessed, found = (rows.sum(axis=0) for rows in (truth, guesses, truth & guesses))
        known, probabilities = truth[:, : self.n_outputs], self.probabilities(decisions)
        # The best constant guess is the commonest few tags.
        common = np.argsort(-support, kind="stable")
        constant = 2 * support[common].cumsum()
        constant = constant / (support.sum() + len(truth) * np.arange(1, len(names) + 1))
        best = [names[i] for i in common[: constant.argmax() + 1]]
        # A tag that was missed, and another that was wrongly given to the same document.
        swaps = (truth & ~guesses).T.astype(np.float32) @ (guesses & ~truth).astype(np.float32)
        return {
            "accuracy": float((truth == guesses).all(axis=1).mean()),
            "auc": metrics.mean_area(metrics.roc_curves(self.classes, known, decisions)),
            "micro_f1": 2 * found.sum() / max(1, support.sum() + guessed.sum()),
            **metrics.f1_scores(names, found, guessed, support),
            "constant": {"label": best, "micro_f1": constant.max()},
            "confused": metrics.confused(names, swaps.ravel().astype(np.int64)),
            "unseen": metrics.unseen(unseen, support),
            "calibration": metrics.calibration(probabilities.ravel(), known.ravel()),
            "coverage": [
                {
                    "threshold": least,
                    "precision": known[given].mean(),
                    "recall": known[given].sum() / max(1, support.sum()),
                }
                for least in metrics.THRESHOLDS[1:]
                if (given := probabilities >= least).any()
            ],
        }


def _sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-logits.clip(-80)))
    return probabilities


def _platt(raw: Floats, truth: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """A logistic regression on each column of `raw`, by Newton's method, under a weak prior."""
    at, weights = np.tile(_TYPICAL[:, None], raw.shape[1]), weights.astype(raw.dtype)
    for _ in range(50):
        p = _sigmoid(raw * at[0].astype(raw.dtype) + at[1].astype(raw.dtype))
        error, spread = p - truth, p * (1 - p)
        gradient = np.array([weights @ (error * raw), weights @ error]) + at - _TYPICAL[:, None]
        tilted = spread * raw
        a, b, c = weights @ (tilted * raw) + 1, weights @ tilted, weights @ spread + 1
        step = np.array([c * gradient[0] - b * gradient[1], a * gradient[1] - b * gradient[0]])
        step /= a * c - b * b
        step /= np.abs(step).max(axis=0).clip(1)  # where the loss is flat, a full step overshoots
        step *= np.minimum(1, (at[0] - _LEAST_SLOPE) / step[0].clip(1e-9))
        at -= step
        if np.abs(step).max() < 0.05:
            break
    return at[0], at[1]


def _best_f1(scores: Floats, truth: Flags, weights: Floats) -> Floats:
    """For each column, the F1 of its best threshold."""
    order = np.argsort(-scores, axis=0)
    found = (np.take_along_axis(truth, order, axis=0) * weights[order]).cumsum(axis=0)
    best: Floats = (2 * found / (weights[order].cumsum(axis=0) + found[-1])).max(axis=0)
    return best
