"""All that differs between predicting classes, tags and numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from es_features.errors import UserError
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.models.decisions import MOST_DENSE, Decisions, Listed
from es_features.models.intervals import Ratio

MAX_CLASSES = 50_000


class Calibration(NamedTuple):
    """`slope * raw + offset` are the decision values that `task` expects."""

    task: "Task"
    slope: Floats  # one for each output
    offset: Floats

    def apply(self, raw: Decisions) -> Decisions:
        values, outputs, rest = Listed.of(raw)
        if rest is None:
            return self.slope * values + self.offset
        values = self.slope[outputs] * values + self.offset[outputs]
        return Listed(values, outputs, self.slope.mean() * rest + self.offset.mean()).packed()


class Verdicts(NamedTuple):
    """Each row's label and its probability. For tags, both are lists."""

    labels: list[Any]
    probabilities: list[Any]


class Side(NamedTuple):
    """A weight of this `output` and `sign` speaks for `name`."""

    name: Any
    output: int
    sign: int


class Contrast(NamedTuple):
    """`decisions @ direction` is positive for `towards`, and negative for `against` if any."""

    towards: Any
    against: Any
    direction: Any  # one factor for each output
    remark: str = ""  # where the decision value alone does not give the answer


@dataclass(frozen=True)
class Task(ABC):
    """A task's fields are plain JSON, and are saved with the model.

    `values` are labels as an array with a row for each document. Decisions are (rows, outputs),
    or shortlists if there are very many outputs.
    """

    name: ClassVar[str]
    hinge: ClassVar[bool] = True  # or else training minimizes the squared error
    has_means: ClassVar[bool] = False  # whether each row is in one class, which then has a mean
    score_name: ClassVar[str] = "accuracy"
    main_name: ClassVar[str] = "accuracy"  # the metric that gets an interval
    label_type: ClassVar[Any] = str  # the type of a table's column of labels
    probability_type: ClassVar[Any] = float

    classes: list[Any]  # or tags; sorted

    @classmethod
    def found_in(cls, labels: Sequence[Any]) -> Self:
        """The task that these training labels define. A label of None is missing."""
        if not (given := [label for label in labels if label is not None]):
            raise UserError(
                "There are no labels. Name their column with data.label or data.rating."
            )
        return cls._of(given)

    @classmethod
    @abstractmethod
    def _of(cls, labels: Sequence[Any]) -> Self: ...

    @staticmethod
    def label_of(name: Any) -> Any:
        """The label of a document that is only about this class or tag."""
        return name

    @staticmethod
    @abstractmethod
    def parse(cell: str) -> Any:
        """A label, from the text that an index stores for it."""

    @staticmethod
    def names_in(label: Any) -> list[Any]:
        """The classes or tags that one label holds."""
        return []

    @staticmethod
    def cell(label: Any) -> Any:
        """The label as a value of `label_type`, to be written to a table."""
        return None if label is None else str(label)

    @abstractmethod
    def encode(self, labels: Sequence[Any]) -> Any:
        """The `values` of labels. Where one is None, its value means nothing."""

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @abstractmethod
    def goals(self, values: Any, outputs: Ints) -> Floats:
        """What training asks of these outputs: float32 of shape (rows, len(outputs))."""

    @abstractmethod
    def members(self, values: Any) -> list[Ints]:
        """The rows of each set that a column can be evidence for."""

    def restricted(self, values: Any, outputs: Ints) -> tuple["Task", Any]:
        """The task and the values that are left if only these of many outputs exist."""
        raise NotImplementedError

    @abstractmethod
    def strata(self, values: Any) -> Ints:
        """A number for each row. Folds get like shares of each."""

    @abstractmethod
    def calibrate(self, raw: Floats, values: Any, weights: Floats) -> Calibration:
        """From the raw decisions on held-out rows, of which there may be none."""

    @abstractmethod
    def losses(self, raw: Floats, values: Any, weights: Floats) -> Floats:
        """Each held-out row's loss once calibrated, by which recipes are compared."""

    @abstractmethod
    def pseudo_labels(self, raw: Floats, known: Any, is_fair: Flags) -> tuple[Any, Flags | Floats]:
        """Values for unlabeled rows, and weights from 0 to 1 for how sure each is.

        They are spread like the `known` values, of which only the fair ones are a random sample.
        """

    @abstractmethod
    def probabilities(self, decisions: Floats) -> Floats:
        """One column for each of `classes`, or for each place of a shortlist."""

    @abstractmethod
    def verdicts(self, decisions: Floats, min_probability: float | None = None) -> Verdicts: ...

    @abstractmethod
    def score(self, values: Any, decisions: Floats, weights: Any = None) -> float:
        """As scikit-learn's `score`: the share of rows that are wholly right, or R squared."""

    def score_labels(self, labels: Sequence[Any], decisions: Floats, weights: Any) -> float:
        """`score` for labels that may hold classes or tags that the model lacks."""
        return self.score(self.encode(labels), decisions, weights)

    @abstractmethod
    def main_score(self, labels: Sequence[Any], decisions: Floats) -> Ratio:
        """The metric `main_name`, as each document's part in it."""

    @abstractmethod
    def measure(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        """The metrics. `labels` may hold classes or tags that the model lacks."""

    def figures(self, labels: Sequence[Any], decisions: Floats) -> dict[str, Any]:
        """What the report draws besides the metrics."""
        return {}

    def predict(self, decisions: Floats, min_probability: float | None = None) -> Any:
        return self.verdicts(decisions, min_probability).labels

    def sides(self) -> list[Side]:
        """All that a weight can speak for."""
        return [Side(name, output, 1) for output, name in enumerate(self.classes)]

    @abstractmethod
    def contrasts(self, decisions: Floats, truth: Any = None) -> list[Contrast]:
        """What an explanation of one row's decisions is about. `truth` is its label, if known."""

    @property
    def scale(self) -> tuple[float, float] | None:
        """The lowest and the highest answer, if answers are numbers."""
        return None

    @property
    def rare_share(self) -> float:
        """A class or tag with a smaller share of the rows costs more to miss."""
        return 0.0

    def suspicion(
        self, raw: Floats, values: Any, weights: Floats, lemmas: Callable[[], Any]
    ) -> Floats:
        """For each held-out row, a number that is highest where its label is most likely wrong.

        `lemmas` gives the rows' tf-idf as a SciPy array, for a task that wants a second opinion.
        """
        return self.losses(raw, values, weights)

    def margins(self, raw: Floats) -> Floats | None:
        """How far each row lies from getting another answer. None if there are no boundaries."""
        return None

    @abstractmethod
    def severity(self, values: Any, decisions: Floats) -> Floats:
        """For each row: zero if the answer is right, and else higher the worse the mistake is."""

    def class_weights(self, values: Any, weights: Floats, wanted: Any) -> Floats:
        raise UserError(f"class_weight applies to classes, and this task is {self.name}.")

    def top(self, decisions: Floats, count: int, min_probability: float | None) -> Verdicts:
        """For each row, a list of up to `count` classes, the most probable first."""
        if count < 1:
            raise UserError("The number of top labels must be 1 or more.")
        least, probabilities = checked(min_probability), self.probabilities(decisions)
        order = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
        best = np.take_along_axis(probabilities, order, axis=1)
        classes = order if len(self.classes) == probabilities.shape[1] else _at(decisions, order)
        return self._listed(classes, best, best >= least)

    def _listed(self, classes: Ints, probabilities: Floats, wanted: Flags) -> Verdicts:
        """For each row, lists of the `wanted` classes' names and probabilities."""
        names = [self.classes[i] for i in classes[wanted].tolist()]
        found, ends = probabilities[wanted].tolist(), wanted.sum(axis=1).cumsum().tolist()
        parts = list(map(slice, [0, *ends], ends))
        return Verdicts([names[part] for part in parts], [found[part] for part in parts])


def _at(decisions: Decisions, places: Ints) -> Ints:
    return np.take_along_axis(Listed.of(decisions).outputs, places, axis=1)


def fair_sample(known: Any, is_fair: Flags) -> Any:
    """The values that are a random sample, unless those are too few to show a spread."""
    return known[is_fair] if is_fair.sum() >= 50 else known


def checked(min_probability: float | None) -> float:
    if min_probability is not None and not 0 <= min_probability <= 1:
        raise UserError(f"The least probability must be from 0 to 1, not {min_probability}.")
    return min_probability or 0.0


def distinct(given: Sequence[Any], what: str) -> list[Any]:
    """Sorted, as plain Python values."""
    labels, advice = set(given), "Check that the labels come from the right column."
    if len(labels) > MAX_CLASSES:
        raise UserError(
            f"There are {len(labels):,} distinct {what}, and the limit is {MAX_CLASSES:,}. {advice}"
        )
    if len(labels) > max(MOST_DENSE, 0.9 * len(given)):
        raise UserError(
            f"There are {len(labels):,} distinct {what}, and nearly all occur only once. {advice}"
        )
    try:
        return sorted(label.item() if hasattr(label, "dtype") else label for label in labels)
    except TypeError:
        raise UserError(
            f"The {what} are of mixed types. Give all as text, or as numbers."
        ) from None
