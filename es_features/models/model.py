"""Trained models, which predict from raw text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.tokens import Tokens
from es_features.errors import UserError
from es_features.kernels.arrays import Floats
from es_features.kernels.matrix import Rows
from es_features.models.explanations.explanation import Explanation, explain
from es_features.models.features.bags import Bags
from es_features.models.features.block import Block
from es_features.models.features.subwords import Subwords
from es_features.models.labels import as_labels, spelt_as
from es_features.models.tasks import Task
from es_features.models.weights import Weights
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.settings import Weighting
from es_features.skipgrams.vocabulary import Vocabulary


class TextModel(ABC):
    task: Task

    @abstractmethod
    def decide(self, texts: Iterable[str]) -> Floats:
        """Decision values, of shape (texts, outputs)."""

    @property
    def classes(self) -> list[Any]:
        """The classes or tags, sorted. A model of numbers has none."""
        return self.task.classes

    @property
    def classes_(self) -> Any:
        return np.asarray(self.classes)

    def decision_function(self, texts: Iterable[str]) -> Floats:
        """One column for each of `classes`, or one value a text for two classes and for numbers."""
        values = self.decide(texts)
        return values if self.task.n_outputs == len(self.classes) else values[:, 0]

    def predict(
        self, texts: Iterable[str], *, top: int | None = None, min_probability: float | None = None
    ) -> Any:
        """Each text's class, list of tags, or number.

        Below `min_probability` a class is None, and a tag is left out. With `top`, each text gets
        a list of up to that many (label, probability) pairs, the most probable first.
        """
        if top is None:
            return self.task.predict(self.decide(texts), min_probability)
        best = self.task.top(self.decide(texts), top, min_probability)
        return [list(zip(*row, strict=True)) for row in zip(*best, strict=True)]

    def predict_proba(self, texts: Iterable[str]) -> Floats:
        """One column for each of `classes`."""
        return self.task.probabilities(self.decide(texts))

    def score(self, texts: Iterable[str], y: Any, sample_weight: Any = None) -> float:
        """The share of labeled texts that are predicted wholly right, or R squared for numbers."""
        labels = spelt_as(self.classes, as_labels(y, self.classes))
        decisions = self.decide(texts)
        if len(labels) != len(decisions):
            raise UserError(f"There are {len(decisions):,} texts and {len(labels):,} labels.")
        labeled = np.array([label is not None for label in labels], bool)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labeled]
        return self.task.score(self.task.encode(labels)[labeled], decisions[labeled], weights)


class SubwordWeights(NamedTuple):
    subwords: Subwords
    weights: Weights

    def of_lemmas(self, lemmas: list[str]) -> Weights:
        """The same block with a feature for each lemma, be it known or not."""
        sums, squares = self.weights.sums(Block.of(self.subwords.spelling(lemmas)))
        return Weights.of(sums.T, np.sqrt(squares).astype(np.float32))


@dataclass(eq=False, repr=False)
class SkipGramModel(TextModel):
    """An intercept, plus a named term for each skip-gram of a text and each word's spelling."""

    task: Task
    analysis: dict[str, Any]
    vocabulary: Vocabulary
    weighting: Weighting
    weights: Weights
    intercept: Floats
    subwords: SubwordWeights | None = None

    def __repr__(self) -> str:
        return f"<SkipGramModel: {self.task.name}, {self.n_features:,} features>"

    @property
    def n_features(self) -> int:
        return len(self.vocabulary) + (len(self.subwords.subwords) if self.subwords else 0)

    @cached_property
    def analyzer(self) -> Analyzer:
        return Analyzer.recorded(self.analysis)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.vocabulary, self.weighting)

    def decide(self, texts: Iterable[str]) -> Floats:
        parts: list[Floats] = [np.zeros((0, self.task.n_outputs))]
        for tokens in self.analyzer.batches(texts):
            parts += self._decide(tokens)
        return np.concatenate(parts)

    def from_skipgrams(self, rows: Rows) -> Floats:
        """The intercept plus the skip-grams' part of the decisions, from weighted scores."""
        return self.weights.decide(Block.of(rows)) + self.intercept

    def from_spelling(self, bags: Bags) -> Floats:
        """The subwords' part of the decisions."""
        if not self.subwords:
            return np.zeros((len(bags.rows.starts), self.task.n_outputs))
        return self.subwords.of_lemmas(bags.lemmas).decide(bags.rows)

    def _decide(self, tokens: Tokens) -> Iterable[Floats]:
        lemmas = self.subwords.of_lemmas(tokens.lemmas) if self.subwords else None

        def finish(rows: Rows, part: Tokens) -> Floats:
            values = self.from_skipgrams(rows)
            return values if lemmas is None else values + lemmas.decide(Bags.of(part).rows)

        return self.scanner.map(tokens, finish)

    @overload
    def explain(self, texts: str) -> Explanation: ...  # type: ignore[overload-overlap]
    @overload
    def explain(self, texts: Iterable[str]) -> list[Explanation]: ...
    def explain(self, texts: Iterable[str]) -> Explanation | list[Explanation]:
        """The words and phrases behind the prediction for one text, or for each of a list."""
        if isinstance(texts, str):
            return explain(self, texts)
        return [explain(self, text) for text in texts]

    def features(self, texts: Iterable[str]) -> list[dict[str, float]]:
        """For each text, the names and values of the columns that it matches."""
        name, rows = self.vocabulary.name, self.scanner.rows(self.analyzer.analyze(texts))
        return [
            dict(zip(map(name, row.indices.tolist()), row.data.tolist(), strict=True))
            for row in (rows.rows(i, i + 1) for i in range(len(rows)))
        ]
