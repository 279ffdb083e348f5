"""Each document has one of several classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.decisions import Decisions, Listed, is_dense
from es_features.models.intervals import Ratio
from es_features.models.tasks import figures, metrics
from es_features.models.tasks.softmax import Rivals, fit_slope, log_losses, per_class, softmax
from es_features.models.tasks.suspicion import suspicion
from es_features.models.tasks.task import (
    Calibration,
    Contrast,
    Side,
    Task,
    Verdicts,
    checked,
    distinct,
)

# The most that calibration adds to a rarer class's raw decision. A clear one leads by up to 2.
_MOST_FAVOUR = 0.5
_SHARPNESS = 3  # the slope of a pseudo-label's logit, in standard deviations of the raw decisions
_PRIOR_ROWS = 6  # a class's worth of labels, which the model's own idea of the shares counts for


@dataclass(frozen=True)
class Classes(Task):
    """One output for each class, against the rest. Two classes need only the second one's."""

    name = "multiclass"
    has_means = True

    link: Literal["softmax", "one_vs_rest", "none"] = "softmax"

    @classmethod
    def _of(cls, labels: Sequence[Any]) -> Self:
        classes = distinct(labels, "labels")
        if len(classes) == 1:
            raise UserError(f"Training needs two classes, and got one class: {classes[0]!r}.")
        return cls(classes)

    @staticmethod
    def parse(cell: str) -> str:
        return cell

    @staticmethod
    def names_in(label: Any) -> list[Any]:
        return [label]

    def encode(self, labels: Sequence[Any]) -> Ints:
        numbers = {label: i for i, label in enumerate(self.classes)}
        return np.array([numbers.get(label, -1) for label in labels], np.int64)

    @property
    def n_outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def rare_share(self) -> float:
        return 0.3 / len(self.classes)

    def goals(self, values: Ints, outputs: Ints) -> Floats:
        positive = outputs + len(self.classes) - self.n_outputs
        return np.where(values[:, None] == positive, np.float32(1), np.float32(-1))

    def members(self, values: Ints) -> list[Ints]:
        order = np.argsort(values, kind="stable")
        starts = np.searchsorted(values[order], np.arange(len(self.classes)))
        return [*np.split(order, starts)[1:]]

    def restricted(self, values: Ints, outputs: Ints) -> tuple[Self, Ints]:
        numbers = np.full(len(self.classes) + 1, -1)  # the last is for the value -1
        numbers[outputs] = np.arange(len(outputs))
        return replace(self, classes=[self.classes[i] for i in outputs]), numbers[values]

    def strata(self, values: Ints) -> Ints:
        return values

    def sides(self) -> list[Side]:
        if self.n_outputs > 1:
            return super().sides()
        return [Side(self.classes[0], 0, -1), Side(self.classes[1], 0, 1)]

    def contrasts(self, decisions: Floats, truth: Any = None) -> list[Contrast]:
        """The winner against the true class that it beat, or else against the runner-up.

        Of two classes, it is always the second against the first.
        """
        if self.n_outputs == 1:
            return [Contrast(self.classes[1], self.classes[0], np.ones(1))]
        first, second = np.argsort(-decisions, kind="stable")[:2]
        if truth != self.classes[first] and truth in self.classes:
            second = self.classes.index(truth)
        direction = np.zeros(self.n_outputs)
        direction[[first, second]] = 1, -1
        return [Contrast(self.classes[first], self.classes[second], direction)]

    def class_weights(self, values: Ints, weights: Floats, wanted: Any) -> Floats:
        if isinstance(wanted, dict):
            if unknown := wanted.keys() - set(self.classes):
                raise UserError(f"class_weight names {unknown.pop()!r}, which is not a class.")
            return np.array([wanted.get(label, 1) for label in self.classes], float)[values]
        if wanted != "balanced":
            raise UserError("class_weight must be 'balanced', a dict or None.")
        totals = np.bincount(values.clip(0), weights, len(self.classes))
        return 1 / np.where(totals > 0, totals, np.inf)[values]

    def calibrate(self, raw: Floats, values: Ints, weights: Floats) -> Calibration:
        """One slope. Free offsets would drown a rare class, so they only follow two directions.

        One favours rare classes, which an SVM slights, and one the classes whose rows weigh more.
        """
        rivals, size = self._rivals(raw, values), len(self.classes)
        if not is_dense(raw):  # so many classes have too few held-out rows to set offsets by
            return Calibration(self, np.full(size, fit_slope(rivals, weights)[0]), np.zeros(size))
        counts = np.bincount(values, minlength=size) + 1
        rarity = np.log(counts.max() / counts)
        rarity /= max(1, rarity.max())
        heaviness = np.log((np.bincount(values, weights, size) + 1) / counts)
        slope, amounts = fit_slope(rivals, weights, np.column_stack([rarity, heaviness]))
        favour = np.clip(amounts[0] / slope, 0, _MOST_FAVOUR)
        shift = favour * rarity + max(amounts[1], 0) / slope * heaviness
        shifted = rivals.scores + shift.astype(rivals.scores.dtype)
        slope, _ = fit_slope(Rivals(shifted, values), weights)
        if size == 2:
            return Calibration(self, np.array([2 * slope]), slope * np.diff(shift))
        return Calibration(self, np.full(size, slope), slope * shift)

    def losses(self, raw: Floats, values: Ints, weights: Floats) -> Floats:
        """Log loss tells close recipes apart on far fewer rows than accuracy does."""
        rivals = self._rivals(raw, values)
        return log_losses(rivals.logits(weights), rivals.y, rivals.counts)

    def suspicion(
        self, raw: Floats, values: Ints, weights: Floats, lemmas: Callable[[], Any]
    ) -> Floats:
        return suspicion(self._rivals(raw, values), values, weights, lemmas)

    def margins(self, raw: Floats) -> Floats:
        second, first = np.partition(Listed.of(self._scores(raw)).values, -2, axis=1)[:, -2:].T
        margins: Floats = first - second
        return margins

    def pseudo_labels(self, raw: Floats, known: Ints, is_fair: Flags) -> tuple[Ints, Floats]:
        scores, size = self._scores(raw), len(self.classes)
        odds = softmax(scores * (_SHARPNESS / scores.std(axis=0).mean().clip(1e-3))) + 1e-12
        # A model of few labels prefers some classes, so its answers are rescaled to the shares of
        # the labels. Where those are too few to tell, its own shares count too, but flattened.
        own = np.sqrt(odds.sum(axis=0))
        shares = np.bincount(known[is_fair], minlength=size) + _PRIOR_ROWS * size * own / own.sum()
        shares += _picked_counts(known, is_fair, odds.mean(axis=0))
        factors = np.ones(size, odds.dtype)
        for _ in range(20):
            factors = (shares / ((1 / (odds @ factors)) @ odds)).astype(odds.dtype)
            factors /= factors.max()
        odds *= factors
        return odds.argmax(axis=1), odds.max(axis=1) / odds.sum(axis=1)

    def probabilities(self, decisions: Floats) -> Floats:
        if self.link == "none":
            raise UserError("A squared-hinge model has no probabilities. Use decision_function.")
        if self.link == "one_vs_rest":  # separate logistic regressions
            return softmax(-np.logaddexp(0, -self._scores(decisions)))
        values, _, rest = Listed.of(decisions)
        if rest is None:
            return softmax(per_class(values))
        others = rest + np.log(len(self.classes) - values.shape[1])
        return softmax(np.column_stack([values, others]))[:, :-1]

    def winners(self, decisions: Decisions) -> Ints:
        listed = Listed.of(per_class(decisions) if self.n_outputs == 1 else decisions)
        return listed.outputs_at(listed.values.argmax(axis=1))

    def verdicts(self, decisions: Floats, min_probability: float | None = None) -> Verdicts:
        labels = np.array(self.classes, object)[self.winners(decisions)]
        if self.link == "none" and min_probability is None:
            return Verdicts(labels.tolist(), [None] * len(labels))
        probabilities = self.probabilities(decisions).max(axis=1)
        labels[probabilities < checked(min_probability)] = None
        return Verdicts(labels.tolist(), probabilities.tolist())

    def predict(self, decisions: Floats, min_probability: float | None = None) -> Any:
        if min_probability is None:
            return np.asarray(self.classes)[self.winners(decisions)]
        return np.array(self.verdicts(decisions, min_probability).labels, object)

    def score(self, values: Ints, decisions: Floats, weights: Any = None) -> float:
        return float(np.average(self.winners(decisions) == values, weights=weights))

    def severity(self, values: Ints, decisions: Floats) -> Floats:
        has_rivals = self.n_outputs > 1 and self.link != "none"
        scores = self.probabilities(decisions) if has_rivals else decisions
        sureness = np.abs(scores[:, 0]) if self.n_outputs == 1 else scores.max(axis=1)
        wrong = self.winners(decisions) != values
        severity: Floats = wrong * (1 + sureness - sureness.min(initial=0))
        return severity

    def main_score(self, labels: Sequence[Any], decisions: Floats) -> Ratio:
        right = self.winners(decisions) == self.encode(labels)
        return Ratio(right.astype(float), np.ones(len(right)))

    def curves(self, values: Ints, decisions: Floats) -> metrics.Curves:
        """The ROC curve of each output's class, where it can have one. Shortlists give none."""
        if not is_dense(decisions):
            return {}
        rivals = self.n_outputs > 1 and self.link != "none"
        scores = self.probabilities(decisions) if rivals else decisions
        positive = self.goals(values, np.arange(self.n_outputs)) > 0
        return metrics.roc_curves(self.classes[-self.n_outputs :], positive, scores)

    def measure(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        if not len(labels):
            return dict.fromkeys(("accuracy", "auc", "macro_f1"))
        unseen = sorted(set(labels) - set(self.classes), key=str)
        names = self.classes + unseen
        truth, guesses = Classes(names).encode(labels), self.winners(decisions)
        right = truth == guesses
        support, guessed, found = (
            np.bincount(rows, minlength=len(names)) for rows in (truth, guesses, truth[right])
        )
        measured = {
            "accuracy": float(right.mean()),
            "auc": metrics.mean_area(self.curves(truth, decisions)),
            **metrics.f1_scores(names, found, guessed, support),
            "constant": {"label": names[support.argmax()], "accuracy": support.max() / len(truth)},
            "confused": metrics.confused(names, truth[~right], guesses[~right]),
            "unseen": metrics.unseen(unseen, support),
        }
        if self.link != "none":
            confidence = self.probabilities(decisions).max(axis=1)
            measured["calibration"] = metrics.calibration(confidence, right)
            measured["coverage"] = metrics.coverage(confidence, right)
        return measured

    def _rivals(self, raw: Decisions, values: Ints) -> Rivals:
        return Rivals.of(self._scores(raw), values, len(self.classes))

    def figures(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        names, found = self.classes + sorted(set(labels) - set(self.classes)), dict[str, Any]()
        if len(names) <= figures.MATRIX_CLASSES:
            truth, guesses = Classes(names).encode(labels), self.winners(decisions)
            found["matrix"] = figures.confusion(names, truth, guesses, len(self.classes))
        if len(self.classes) <= figures.ROC_CLASSES:
            found["roc"] = figures.thinned(self.curves(self.encode(labels), decisions))
        return found

    def _scores(self, raw: Floats) -> Floats:
        """Each class's own decision against the rest."""
        return np.hstack([-raw, raw]) if self.n_outputs == 1 else raw


def _picked_counts(known: Ints, is_fair: Flags, predicted: Floats) -> Floats:
    """What the picked rows add to the count of each class, given its `predicted` share.

    A few random rows give noisy shares. Picked rows and the model give steadier but biased ones,
    so these count only as far as a chi-squared test finds that the random rows agree with them.
    """
    fair, picked = (np.bincount(known[f], minlength=len(predicted)) for f in (is_fair, ~is_fair))
    if not 0 < fair.sum() < picked.sum():
        return np.zeros(len(predicted))
    shares: Floats = (predicted + picked / picked.sum()) / 2
    expected = fair.sum() * shares
    misfit = ((fair - expected) ** 2 / expected).sum() / (len(shares) - 1)  # about 1 by chance
    return shares * float(min(picked.sum(), fair.sum() / max(misfit / 2 - 1, 1e-9)))
