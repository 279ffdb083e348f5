"""What is known of the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models import splits
from es_features.models.tasks import Task


class Holdout(NamedTuple):
    """The share of the labeled rows that each fold holds out, and the seed that picks them."""

    share: float = 0.2
    seed: int = 0


class Fold(NamedTuple):
    held: Ints  # the rows that training leaves out
    scored: Ints  # those that judge it: one row for each text and label that it has not seen


@dataclass(frozen=True)
class Targets:
    """A task, and what is known of each row of the matrices."""

    task: Task
    values: Any  # as `task.encode` gives them
    labeled: Flags
    weights: Floats  # 0 for a row that training does not fit. The others average 1.
    groups: Ints  # hashes: the rows of one group are held out together, and 0 is no group
    hashes: Ints  # equal for copies of a document
    copies: Ints  # how many fitted rows have this document and label; 0 for all but the first
    order: Ints  # of all rows by their content, in which the input's order plays no part
    picked: Flags  # labeled because a model was unsure of them, and so no random sample
    n_names: int = 0  # the last rows are no documents, but the names of classes

    @classmethod
    def of(
        cls,
        task: Task | type[Task],
        labels: Sequence[Any],
        hashes: Ints,
        weights: Floats | None = None,
        groups: Sequence[Any] | None = None,
        picked: Flags | None = None,
        classes: Sequence[Any] = (),
    ) -> Self:
        """None marks a row with no label, or with no group.

        Given only a kind of task, its classes or range are those of the rows that have a weight.
        It also has the named `classes`, even if no row does.
        """
        labeled = np.array([label is not None for label in labels], bool)
        weights = _checked(labeled.astype(float) if weights is None else weights, labeled)
        if isinstance(task, type):
            fitted = [labels[row] for row in np.flatnonzero(weights).tolist()]
            task = task.found_in(fitted + list(map(task.label_of, classes)))
        names = splits.name_hashes([str(sorted(v)) if type(v) is list else v for v in labels])
        group_hashes = np.zeros_like(hashes) if groups is None else splits.name_hashes(groups)
        order = _by_content(hashes, names, weights, group_hashes)
        copies, rows = np.zeros(len(labels), np.int64), order[weights[order] > 0]
        is_first = np.ones(len(rows), bool)
        is_first[1:] = (np.diff(hashes[rows]) != 0) | (np.diff(names[rows]) != 0)
        firsts = np.flatnonzero(is_first | (hashes[rows] == 0))
        copies[rows[firsts]] = counts = np.diff(firsts, append=len(rows))
        # Many copies of a text count for a few more than one, so that they cannot drown the rest.
        weights[rows] = _truncated(weights[rows]) * np.repeat((1 + np.log(counts)) / counts, counts)
        picked = np.zeros(len(labels), bool) if picked is None else picked
        facts = group_hashes, hashes, copies, order, picked
        return cls(task, task.encode(labels), labeled, weights, *facts)._normalized()

    def __len__(self) -> int:
        return len(self.labeled)

    @cached_property
    def rows(self) -> Ints:
        """Those that training fits, in the order of their content."""
        return self.order[self.weights[self.order] > 0]

    @cached_property
    def members(self) -> list[Ints]:
        """The fitted rows of each class or tag, or of each side of a split of the numbers."""
        return [self.rows[some] for some in self.task.members(self.values[self.rows])]

    @cached_property
    def labels_per_row(self) -> float:
        """The mean number of classes or tags of a fitted row."""
        return max(1, sum(map(len, self.members[: self.task.n_outputs]))) / max(1, len(self.rows))

    def with_class_weight(self, wanted: Any) -> Self:
        if wanted is None or not len(self.rows):
            return self
        factors = self.task.class_weights(self.values, self.weights, wanted)
        return replace(self, weights=_checked(self.weights * factors, self.labeled))._normalized()

    def _normalized(self) -> Self:
        total = self.weights[self.rows].sum()
        return replace(self, weights=self.weights * (len(self.rows) / total if total else 0))

    def without(self, rows: Ints) -> Self:
        """These rows take no part. They do not become unlabeled ones."""
        weights = self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights)

    def with_names(self, classes: Sequence[Any]) -> Self:
        """With a row at the end for each of these classes. No fold holds those out."""
        count, values = len(classes), self.task.encode(list(map(self.task.label_of, classes)))
        return replace(
            self,
            values=np.concatenate([self.values, values]),
            labeled=np.append(self.labeled, np.ones(count, bool)),
            weights=np.append(self.weights, np.ones(count)),
            groups=np.pad(self.groups, (0, count)),
            hashes=np.pad(self.hashes, (0, count)),
            copies=np.pad(self.copies, (0, count)),
            order=np.append(self.order, len(self) + np.arange(count)),
            picked=np.append(self.picked, np.ones(count, bool)),
            n_names=count,
        )

    def with_guesses(self, pool: Ints, raw: Floats) -> Self:
        """With pseudo-labels for the unlabeled rows of the `pool`, from a teacher's decisions."""
        values, weights, rows = self.values.copy(), self.weights.copy(), self.rows
        values[pool], weights[pool] = self.task.pseudo_labels(raw, values[rows], ~self.picked[rows])
        return replace(self, values=values, weights=weights)

    def restricted(self, outputs: Ints) -> Self:
        """The same problem with only these outputs, in ascending order, and only their rows."""
        rows, weights = np.concatenate([self.members[o] for o in outputs]), 0 * self.weights
        weights[rows] = self.weights[rows]
        task, values = self.task.restricted(self.values, outputs)
        return replace(self, task=task, values=values, weights=weights)

    def folds(self, holdout: Holdout) -> list[Fold]:
        """The fitted rows to hold out in turn. Too few rows give no fold."""
        if not len(rows := self.rows[self.rows < len(self) - self.n_names]):
            return []
        found = splits.folds(*self._to_split(rows), *holdout)
        folds = [Fold(rows[held], rows[unseen & (self.copies[rows] > 0)]) for held, unseen in found]
        return [fold for fold in folds if len(fold.scored)]

    def held_out(self, holdout: Holdout) -> Flags:
        """Flags for the test rows of a single split."""
        flags = np.zeros(len(self), bool)
        flags[self.rows] = splits.hold_out(*self._to_split(self.rows), *holdout)
        return flags

    def _to_split(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        return self.task.strata(self.values[rows]), self.hashes[rows], self.groups[rows]

    def judging_weights(self, rows: Ints) -> Floats:
        """The weights of `scored` rows, by which a model is chosen and calibrated.

        A text counts once, however many copies it has. The few heaviest rows are brought down to
        the next ones, since a slope that one row decides is not calibrated.
        """
        copies = self.copies[rows].clip(1)
        weights: Floats = self.weights[rows] * copies / (1 + np.log(copies))
        if not len(rows):
            return weights
        ranked = np.sort(weights)
        return weights.clip(max=max(ranked[-5:][0], 5 * ranked[:-1].sum() / len(rows)))


def _checked(weights: Floats, labeled: Flags) -> Floats:
    weights = np.where(labeled, weights, 0.0)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError("Weights must be finite numbers of 0 or more.")
    if labeled.any() and not weights.any():
        raise UserError("Every labeled row has a weight of zero.")
    return weights


def _by_content(hashes: Ints, *tie_breakers: Any) -> Ints:
    """The rows in the order of their hashes. Only copies need the slower sort by several keys."""
    order = np.argsort(hashes)
    tied = np.zeros(len(order), bool)
    tied[1:] = equal = np.diff(hashes[order]) == 0
    tied[:-1] |= equal
    rows = order[tied]
    order[tied] = rows[np.lexsort([keys[rows] for keys in (*tie_breakers[::-1], hashes)])]
    return order


def _truncated(weights: Floats) -> Floats:
    """None of n rows may outweigh sqrt(n) average ones (Ionides 2008), or it would rule the fit."""
    while len(weights) > 4 and weights.max() > 1.01 * (cap := len(weights) ** 0.5 * weights.mean()):
        weights = weights.clip(max=cap)
    return weights
