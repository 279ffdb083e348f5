"""Each document has any number of tags."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.decisions import Decisions, Listed, is_dense
from es_features.models.intervals import Ratio
from es_features.models.tasks import metrics
from es_features.models.tasks.sigmoid import best_f1, fit_platt, sigmoid
from es_features.models.tasks.tag_sets import Pairs, TagSets, tag_sets
from es_features.models.tasks.task import (
    Calibration,
    Contrast,
    Task,
    Verdicts,
    checked,
    distinct,
    fair_sample,
)

_ENOUGH_ROWS = 200  # held out, to set thresholds by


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
        if not (tags := distinct([tag for tags in labels for tag in tags], "tags")):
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

    def encode(self, labels: Sequence[Any]) -> TagSets:
        numbers = {tag: i for i, tag in enumerate(self.classes)}
        return tag_sets([numbers[tag] for tag in tags or () if tag in numbers] for tags in labels)

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def rare_share(self) -> float:
        return 0.1

    def goals(self, values: TagSets, outputs: Ints) -> Floats:
        flags = Pairs.of(values).flags(np.broadcast_to(outputs, (len(values), len(outputs))))
        return np.where(flags, np.float32(1), np.float32(-1))

    def members(self, values: TagSets) -> list[Ints]:
        """Each tag's rows, and then those that have no tag."""
        rows, tags = Pairs.of(values)
        ends = np.bincount(tags, minlength=self.n_outputs).cumsum()[:-1]
        untagged = np.flatnonzero(np.bincount(rows, minlength=len(values)) == 0)
        return [*np.split(rows[np.argsort(tags, kind="stable")], ends), untagged]

    def restricted(self, values: TagSets, outputs: Ints) -> tuple[Self, TagSets]:
        rows, tags = (pairs := Pairs.of(values)).where(np.isin(pairs.tags, outputs))
        task = replace(self, classes=[self.classes[i] for i in outputs])
        return task, Pairs(rows, outputs.searchsorted(tags)).sets(len(values))

    def strata(self, values: TagSets) -> Ints:
        """Each row's rarest tag."""
        (rows, tags), strata = Pairs.of(values), np.full(len(values), self.n_outputs)
        ranks = np.bincount(tags, minlength=self.n_outputs).argsort(kind="stable").argsort()
        np.minimum.at(strata, rows, ranks[tags])
        return strata

    def contrasts(self, decisions: Floats, truth: Any = None) -> list[Contrast]:
        """Each tag that applies or is true, the likeliest first. If none does, the likeliest."""
        order = np.argsort(-decisions, kind="stable")
        wanted = self.chosen(decisions[None])[0]
        wanted[list(self.encode([truth])[0])] = True
        reached = sigmoid(decisions) >= np.array(self.thresholds)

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

    def calibrate(self, raw: Decisions, values: TagSets, weights: Floats) -> Calibration:
        (scores, tags, _), true = Listed.of(raw), Pairs.of(values)
        slope, offset = fit_platt(scores, tags, truth := true.flags(tags), weights, self.n_outputs)
        # With calibrated probabilities, F1 peaks at a threshold of half its best value. Each tag's
        # own best F1 serves macro F1, and the pooled one micro F1: take the middle.
        thresholds = np.full(self.n_outputs, 0.5)
        if len(true.rows):
            logits, every = slope[tags] * scores + offset[tags], np.repeat(weights, tags.shape[1])
            support = np.bincount(true.tags, weights[true.rows], self.n_outputs).astype(float)
            logits, tags, truth = logits.ravel(), tags.ravel(), truth.ravel()
            pooled = best_f1(logits, 0 * tags, truth, every, support.sum(keepdims=True))
            own = best_f1(logits, tags, truth, every, support)
            own = np.where(own > 0, own, pooled if pooled > 0 else 1)
            pooled = pooled if pooled > 0 else own
            # A handful of rows shows no skill, and without skill F1 is best for giving every tag.
            trust = min(1, len(raw) / _ENOUGH_ROWS)
            thresholds += trust * ((own + pooled) / 4 - thresholds)
        return Calibration(replace(self, thresholds=thresholds.tolist()), slope, offset)

    def losses(self, raw: Decisions, values: TagSets, weights: Floats) -> Floats:
        (scores, tags, rest), true = Listed.of(raw), Pairs.of(values)
        slope, offset = fit_platt(scores, tags, truth := true.flags(tags), weights, self.n_outputs)
        logits = slope[tags] * scores + offset[tags]
        losses: Floats = -np.log(sigmoid(np.where(truth, logits, -logits))).sum(axis=1)
        if rest is not None:
            unlisted = np.bincount(true.rows, minlength=len(values)) - truth.sum(axis=1)
            losses -= unlisted * np.log(sigmoid(slope.mean() * rest + offset.mean()))
        return losses

    def margins(self, raw: Decisions) -> Floats:
        margins: Floats = np.abs(Listed.of(raw).values).min(axis=1)
        return margins

    def pseudo_labels(self, raw: Floats, known: TagSets, is_fair: Flags) -> tuple[TagSets, Flags]:
        """Each tag goes to its labeled share of the rows. The surer rows are far from the cut."""
        known = fair_sample(known, is_fair)
        shares = np.bincount(Pairs.of(known).tags, minlength=self.n_outputs) / len(known)
        ranks = ((1 - shares) * (len(raw) - 1)).astype(np.intp)
        lead = raw - np.sort(raw, axis=0)[ranks, np.arange(self.n_outputs)]
        clarity = np.abs(lead.max(axis=1))
        plausible = (lead > 0).any(axis=1) | (not all(known))
        guesses = Pairs(*np.nonzero(lead > 0)).sets(len(raw))
        return guesses, plausible & (clarity >= np.quantile(clarity, 0.35))

    def probabilities(self, decisions: Decisions) -> Floats:
        return sigmoid(Listed.of(decisions).values)

    def chosen(self, decisions: Decisions, min_probability: float | None = None) -> Flags:
        """Flags for the listed tags. `min_probability` takes the place of the thresholds."""
        if min_probability is not None:
            return self.probabilities(decisions) >= checked(min_probability)
        scores, tags, _ = Listed.of(decisions)
        chosen: Flags = sigmoid(scores) >= np.array(self.thresholds)[tags]
        if self.at_least_one:
            bare = np.flatnonzero(~chosen.any(axis=1))
            chosen[bare, scores[bare].argmax(axis=1)] = True
        return chosen

    def verdicts(self, decisions: Decisions, min_probability: float | None = None) -> Verdicts:
        chosen = self.chosen(decisions, min_probability)
        return self._listed(Listed.of(decisions).outputs, self.probabilities(decisions), chosen)

    def predict(self, decisions: Floats, min_probability: float | None = None) -> Any:
        if self.indicator:
            return self.chosen(decisions, min_probability).astype(np.int64)
        return super().predict(decisions, min_probability)

    def score(self, values: TagSets, decisions: Decisions, weights: Any = None) -> float:
        return float(np.average(self.severity(values, decisions) == 0, weights=weights))

    def score_labels(self, labels: Sequence[Any], decisions: Decisions, weights: Any) -> float:
        shared, both, *_ = self.main_score(labels, decisions)
        return float(np.average(shared == both, weights=weights))

    def severity(self, values: TagSets, decisions: Decisions) -> Floats:
        """A tag that is wrongly given counts as worse than any that is missed."""
        given, chances = self.chosen(decisions), self.probabilities(decisions)
        truth = (true := Pairs.of(values)).flags(Listed.of(decisions).outputs)
        errors = (given != truth) * np.where(given, 1 + chances, (1 - chances).clip(1e-9))
        has_unlisted = np.bincount(true.rows, minlength=len(values)) > truth.sum(axis=1)
        worst: Floats = np.maximum(errors.max(axis=1), has_unlisted)
        return worst

    def main_score(self, labels: Sequence[Any], decisions: Decisions) -> Ratio:
        given, true = self.chosen(decisions), np.array([len(set(tags)) for tags in labels], float)
        truth = Pairs.of(self.encode(labels)).flags(Listed.of(decisions).outputs)
        return Ratio(2.0 * (given & truth).sum(axis=1), given.sum(axis=1) + true)

    def measure(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        if not len(labels):
            return dict.fromkeys(("accuracy", "auc", "macro_f1", "micro_f1"))
        unseen = sorted({tag for tags in labels for tag in tags} - set(self.classes), key=str)
        names = self.classes + unseen
        truth, (scores, tags, _) = Pairs.of(Tags(names).encode(labels)), Listed.of(decisions)
        guesses = Pairs.flagged(self.chosen(decisions), tags)
        is_found = truth.within(guesses)
        support, guessed, found = (
            np.bincount(some, minlength=len(names))
            for some in (truth.tags, guesses.tags, truth.tags[is_found])
        )
        known, probabilities = truth.flags(tags), self.probabilities(decisions)
        curves = metrics.roc_curves(self.classes, known, scores) if is_dense(decisions) else {}
        # The best constant guess is the commonest few tags.
        common = np.argsort(-support, kind="stable")
        constant = 2 * support[common].cumsum()
        constant = constant / (support.sum() + len(labels) * np.arange(1, len(names) + 1))
        best = [names[i] for i in common[: constant.argmax() + 1]]
        # A tag that was missed, and another that was wrongly given to the same document.
        missed, wrong = truth.where(~is_found), guesses.where(~guesses.within(truth))
        return {
            "accuracy": (len(labels) - len(np.union1d(missed.rows, wrong.rows))) / len(labels),
            "auc": metrics.mean_area(curves),
            "micro_f1": 2 * found.sum() / max(1, support.sum() + guessed.sum()),
            **metrics.f1_scores(names, found, guessed, support),
            "constant": {"label": best, "micro_f1": constant.max()},
            "confused": metrics.confused(names, *missed.crossed(wrong)),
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
