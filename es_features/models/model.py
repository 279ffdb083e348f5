"""Trained models, which predict from raw text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Self, overload

import numpy as np

from es_features.analysis.analyzer import Analyzer
from es_features.arrays import Floats, Ints
from es_features.errors import UserError
from es_features.matrix import Rows
from es_features.models import decisions
from es_features.models.explanation import Explanation, explain
from es_features.models.products import norms, times
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.settings import Weighting
from es_features.skipgrams.vocabulary import Vocabulary

Link = Literal["softmax", "one_vs_rest", "none"]


class TextModel(ABC):
    classes: list[Any]
    link: Link

    @abstractmethod
    def decide(self, texts: Iterable[str]) -> Floats:
        """Decision values, of shape (texts, 1) for two classes and (texts, classes) for more."""

    def decision_function(self, texts: Iterable[str]) -> Floats:
        values = self.decide(texts)
        return values[:, 0] if len(self.classes) == 2 else values

    def predict(self, texts: Iterable[str]) -> Any:
        return np.asarray(self.classes)[decisions.winners(self.decide(texts))]

    def predict_proba(self, texts: Iterable[str]) -> Floats:
        """One column for each of `classes`."""
        return self.probabilities(self.decide(texts))

    def probabilities(self, values: Floats) -> Floats:
        if self.link == "none":
            raise UserError("A squared-hinge model has no probabilities. Use decision_function.")
        return (decisions.softmax if self.link == "softmax" else decisions.one_vs_rest)(values)

    def ranking(self, values: Floats) -> Floats:
        """What to rank documents by: against several rivals, a class's probability."""
        return (
            values if len(self.classes) == 2 or self.link == "none" else self.probabilities(values)
        )

    def verdicts(self, values: Floats) -> tuple[list[Any], list[float | None]]:
        """Each row's label, and that label's probability if the model has one."""
        labels = [self.classes[i] for i in decisions.winners(values).tolist()]
        if self.link == "none":
            return labels, [None] * len(labels)
        return labels, self.probabilities(values).max(axis=1).tolist()


@dataclass(frozen=True)
class Weights:
    """decision = intercept + coef . x, divided by |scale * x| if there is a `scale`."""

    coef: Floats  # (decision values, columns)
    intercept: Floats
    scale: Floats | None
    link: Link

    @classmethod
    def of(cls, fitted: Floats, loss: str) -> Self:
        """From the solver's weights, in which the intercept comes last."""
        link: Link = "one_vs_rest" if loss == "logistic" else "none"
        return cls(fitted[:, :-1].astype(np.float32), fitted[:, -1].astype(float), None, link)

    def lengths(self, rows: Rows) -> Floats:
        return np.ones(len(rows)) if self.scale is None else norms(rows, self.scale)

    def decide(self, rows: Rows) -> Floats:
        sums = np.column_stack([times(rows, coef) for coef in self.coef])
        values: Floats = sums / self.lengths(rows)[:, None] + self.intercept
        return values

    def used(self) -> Ints:
        """The columns that can change a decision."""
        return np.flatnonzero(self.coef.any(axis=0) if self.scale is None else self.scale)

    def select(self, columns: Ints) -> "Weights":
        scale = None if self.scale is None else self.scale[columns]
        return Weights(self.coef.take(columns, axis=1), self.intercept, scale, self.link)


class SkipGramModel(TextModel):
    """A sum of named skip-gram weights."""

    def __init__(
        self,
        analysis: dict[str, Any],
        vocabulary: Vocabulary,
        weighting: Weighting,
        weights: Weights,
        classes: list[Any],
    ) -> None:
        self.analysis = analysis
        self.vocabulary = vocabulary
        self.scanner = Scanner(vocabulary, weighting)
        self.weights = weights
        self.classes = classes
        self.link = weights.link

    @classmethod
    def pruned(
        cls,
        analysis: dict[str, Any],
        vocabulary: Vocabulary,
        weighting: Weighting,
        weights: Weights,
        classes: list[Any],
    ) -> Self:
        """With just the columns that can change a decision."""
        used = weights.used()
        return cls(analysis, vocabulary.select(used), weighting, weights.select(used), classes)

    @cached_property
    def analyzer(self) -> Analyzer:
        return Analyzer.recorded(self.analysis)

    def decide(self, texts: Iterable[str]) -> Floats:
        parts: list[Floats] = [np.zeros((0, len(self.weights.coef)))]
        for tokens in self.analyzer.batches(texts):
            parts += self.scanner.map(tokens, self.weights.decide)
        return np.concatenate(parts)

    @overload
    def explain(self, texts: str) -> Explanation: ...  # type: ignore[overload-overlap]
    @overload
    def explain(self, texts: Iterable[str]) -> list[Explanation]: ...
    def explain(self, texts: Iterable[str]) -> Explanation | list[Explanation]:
        """The skip-grams behind the prediction for one text, or for each of a list."""
        if not isinstance(texts, str):
            return [self.explain(text) for text in texts]
        row = next(self.scanner.blocks(self.analyzer.analyze([texts])))
        values = self.weights.decide(row)
        (label,), (probability,) = self.verdicts(values)
        side = int(values[0].argmax())
        towards = self.classes[decisions.positive_classes(len(self.classes))[side]]
        shares = self.weights.coef[side, row.indices] * (row.data / self.weights.lengths(row)[0])
        return Explanation(
            texts,
            label,
            probability,
            towards,
            float(values[0, side]),
            float(self.weights.intercept[side]),
            *explain(self.vocabulary, row.indices, shares, self.analyzer.spans(texts)),
        )

    def features(self, texts: Iterable[str]) -> list[dict[str, float]]:
        """For each text, the names and values of the columns that it matches."""
        name, rows = self.vocabulary.name, self.scanner.rows(self.analyzer.analyze(texts))
        return [
            dict(zip(map(name, row.indices.tolist()), row.data.tolist(), strict=True))
            for row in (rows.rows(i, i + 1) for i in range(len(rows)))
        ]

    def strongest(self, count: int) -> dict[Any, dict[int, float]]:
        """For each class, the columns that speak most for it, and their weights.

        A gram is left out when a stronger one has all of its words, or only words of it.
        """
        sides = decisions.per_class(self.weights.coef.T).T
        return {
            label: dict(islice(self._distinct(side), count))
            for label, side in zip(self.classes, sides, strict=True)
        }

    def _distinct(self, side: Floats) -> Iterator[tuple[int, float]]:
        # By weight alone, rare words that decide few documents would come first.
        reach = side * np.sqrt(self.vocabulary.df)
        best = np.argpartition(-reach, min(len(side), 2000) - 1)[:2000]
        shown: list[set[str]] = []
        for column in best[np.lexsort((best, -reach[best]))].tolist():
            words = set(self.vocabulary.words(column))
            if side[column] > 0 and not any(words <= other or other <= words for other in shown):
                shown.append(words)
                yield column, float(side[column])
