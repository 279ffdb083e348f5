"""What is known of the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.tasks import Task


@dataclass(frozen=True)
class Targets:
    """A task, and for each row of the matrices its value, weight and group."""

    task: Task
    values: Any  # as `task.encode` gives them
    labeled: Flags
    weights: Floats  # 0 for a row that training does not fit. The others average 1.
    groups: Ints  # rows of one group are validated together; -1 is none

    @classmethod
    def of(
        cls,
        task: Task,
        labels: Sequence[Any],
        weights: Floats | None = None,
        groups: Sequence[Any] | None = None,
    ) -> Self:
        """None marks a row with no label, or with no group."""
        labeled = np.array([label is not None for label in labels], bool)
        numbers, group_numbers = {None: -1}, np.full(len(labels), -1)
        if groups is not None:
            group_numbers[:] = [numbers.setdefault(group, len(numbers)) for group in groups]
        targets = cls(task, task.encode(labels), labeled, labeled.astype(float), group_numbers)
        return targets if weights is None else targets.weighted(weights)

    def __len__(self) -> int:
        return len(self.labeled)

    @property
    def rows(self) -> Ints:
        """Those that training fits."""
        return np.flatnonzero(self.weights)

    def weighted(self, factors: Floats) -> Self:
        weights = np.where(self.labeled, self.weights * factors, 0)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise UserError("Weights must be finite numbers of 0 or more.")
        if not weights.any():
            raise UserError("Every labeled row has a weight of zero.")
        return replace(self, weights=weights / weights[weights > 0].mean())

    def with_class_weight(self, wanted: Any) -> Self:
        if wanted is None:
            return self
        return self.weighted(self.task.class_weights(self.values, self.weights, wanted))

    def with_unlabeled(self, count: int) -> Self:
        """With `count` more rows at the end."""
        return replace(
            self,
            values=np.concatenate([self.values, self.task.encode([None] * count)]),
            labeled=np.pad(self.labeled, (0, count)),
            weights=np.pad(self.weights, (0, count)),
            groups=np.pad(self.groups, (0, count), constant_values=-1),
        )

    def without(self, rows: Ints) -> Self:
        """These rows take no part. They do not become unlabeled ones."""
        weights = self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights)
