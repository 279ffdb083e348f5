"""Trained models, which predict from raw text or from records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NoReturn, TypeVar, cast, overload

import numpy as np

from es_features.analysis.analyzer import Analyzer
from es_features.errors import UserError
from es_features.kernels.arrays import Floats
from es_features.kernels.threads import in_threads
from es_features.models.blocks import Block
from es_features.models.blocks.skipgrams import SkipGramBlock
from es_features.models.decisions import SHORTLIST, Decisions, batches, shortened
from es_features.models.drift import Usual
from es_features.models.explanations.explanation import Explanation, explain
from es_features.models.labels import as_labels, spelt_as
from es_features.models.records import Documents, Fields, Records
from es_features.models.tasks import Task
from es_features.skipgrams.vocabulary import Vocabulary

#: Texts, dicts, a DataFrame, or `Records`.
Input = Iterable[Any] | Records
T = TypeVar("T")


class TextModel(ABC):
    task: Task
    fields: Fields

    @abstractmethod
    def map_decisions(self, texts: Input, finish: Callable[[Floats], T]) -> list[T]:
        """`finish` for each batch's decision values, of shape (texts, outputs)."""

    def decide(self, texts: Input, top: int | None = None) -> Decisions:
        """With very many outputs, these are shortlists that hold at least the `top` highest."""
        count = max(SHORTLIST, top or 0)
        return np.concatenate(self.map_decisions(texts, lambda values: shortened(values, count)))

    @property
    def classes(self) -> list[Any]:
        """The classes or tags, sorted. A model of numbers has none."""
        return self.task.classes

    @property
    def classes_(self) -> Any:
        return np.asarray(self.classes)

    def decision_function(self, texts: Input) -> Floats:
        """One column for each of `classes`, or one value a text for two classes and for numbers."""
        values = np.concatenate(self.map_decisions(texts, lambda values: values))
        return values if self.task.n_outputs == len(self.classes) else values[:, 0]

    def predict(
        self, texts: Input, *, top: int | None = None, min_probability: float | None = None
    ) -> Any:
        """Each text's class, list of tags, or number.

        Below `min_probability` a class is None, and a tag is left out. With `top`, each text gets
        a list of up to that many (label, probability) pairs, the most probable first.
        """

        def finish(values: Floats) -> Any:
            if top is None:
                return self.task.predict(values, min_probability)
            best = self.task.top(shortened(values, max(SHORTLIST, top)), top, min_probability)
            return [list(zip(*row, strict=True)) for row in zip(*best, strict=True)]

        parts = self.map_decisions(texts, finish)
        return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)

    def predict_proba(self, texts: Input) -> Floats:
        """One column for each of `classes`."""
        return np.concatenate(self.map_decisions(texts, self.task.probabilities))

    def score(self, texts: Input, y: Any, sample_weight: Any = None) -> float:
        """The share of labeled texts that are predicted wholly right, or R squared for numbers."""
        labels = spelt_as(self.classes, as_labels(y, self.classes))
        decisions = self.decide(texts)
        if len(labels) != len(decisions):
            raise UserError(f"There are {len(decisions):,} texts and {len(labels):,} labels.")
        rows = np.flatnonzero([label is not None for label in labels])
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return self.task.score_labels([labels[i] for i in rows.tolist()], decisions[rows], weights)

    # These three let scikit-learn wrap a loaded model, as `FrozenEstimator` does.

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("A loaded model cannot be fitted again. Fit a new estimator instead.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        tags = Tags(None, TargetTags(True), input_tags=InputTags(two_d_array=False, string=True))
        if self.classes:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


@dataclass(eq=False, repr=False)
class SkipGramModel(TextModel):
    """An intercept plus a list of blocks, each of which adds named terms to a decision."""

    task: Task
    analysis: dict[str, Any]
    fields: Fields
    blocks: list[Block]  # the skip-grams come first
    intercept: Floats
    usual: Usual = field(default_factory=Usual)  # what it saw on held-out documents

    def __repr__(self) -> str:
        return f"<SkipGramModel: {self.task.name}, {self.n_features:,} features>"

    @property
    def n_features(self) -> int:
        return sum(map(len, self.blocks))

    @property
    def skipgrams(self) -> SkipGramBlock:
        return cast(SkipGramBlock, self.blocks[0])

    @property
    def vocabulary(self) -> Vocabulary:
        return self.skipgrams.vocabulary

    @cached_property
    def analyzer(self) -> Analyzer:
        return Analyzer.recorded(self.analysis)

    def map_decisions(self, texts: Input, finish: Callable[[Floats], T]) -> list[T]:
        return [part for batch in self.analyzed(texts) for part in self._map(batch, finish)]

    def analyzed(self, texts: Input) -> Iterator[Documents]:
        """The same documents, in one batch or more."""
        records, done = Records.of(texts, self.fields), 0
        for tokens in self.analyzer.batches(records.texts):
            rows = slice(done, done := done + len(tokens))
            yield Documents(tokens, records.keywords[rows], records.texts[rows])

    def decide_documents(self, documents: Documents, top: int | None = None) -> Decisions:
        """As `decide`, for documents that are already analyzed."""
        count = max(SHORTLIST, top or 0)
        return np.concatenate([*self._map(documents, lambda values: shortened(values, count))])

    def _map(self, documents: Documents, finish: Callable[[Floats], T]) -> Iterable[T]:
        if len(runs := batches(len(documents), self.task.n_outputs)) == 1:
            return [finish(self._sum(documents))]
        return in_threads(lambda run: finish(self._sum(documents.rows(run))), runs)

    def _sum(self, documents: Documents) -> Floats:
        decisions = np.tile(self.intercept, (len(documents), 1))
        for block in self.blocks if len(documents) else ():
            decisions += block.decide(documents)
        return decisions

    @overload
    def explain(
        self, texts: str | Mapping[str, Any], *, truth: Any = None, limit: int | None = None
    ) -> Explanation: ...
    @overload
    def explain(
        self, texts: Input, *, truth: Any = None, limit: int | None = None
    ) -> list[Explanation]: ...
    def explain(
        self, texts: Input, *, truth: Any = None, limit: int | None = None
    ) -> Explanation | list[Explanation]:
        """The words and phrases behind the prediction for one text or record, or each of a list.

        Given the true label as `truth`, it explains why the model missed that. `limit` bounds the
        terms that one explanation lists, and so its memory.
        """
        is_single = isinstance(texts, str | Mapping)
        records = Records.of([texts] if is_single else texts, self.fields)
        model = self.task, self.analyzer, self.blocks, self.intercept
        found = [explain(*model, records.one(i), truth, limit) for i in range(len(records))]
        return found[0] if is_single else found

    def features(self, texts: Input) -> list[dict[str, float]]:
        """For each text, the names and values of the skip-grams that it matches."""
        tokens = self.analyzer.analyze(Records.of(texts, self.fields).texts)
        name, rows = self.vocabulary.name, self.skipgrams.scanner.rows(tokens)
        return [
            dict(zip(map(name, row.indices.tolist()), row.data.tolist(), strict=True))
            for row in (rows.rows(i, i + 1) for i in range(len(rows)))
        ]
