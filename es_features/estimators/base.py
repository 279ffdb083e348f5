"""What the classifier and the regressor share: the default model, from raw text."""

from dataclasses import replace
from functools import lru_cache
from os import PathLike, fspath
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from es_features.analysis.encoder import Encoder
from es_features.errors import UserError
from es_features.models.fit import check_teachable, fit_model
from es_features.models.labels import as_labels
from es_features.models.model import Input, SkipGramModel
from es_features.models.names import described
from es_features.models.records import Fields, Records
from es_features.models.settings import ModelSettings
from es_features.models.targets import Targets
from es_features.models.tasks import Task
from es_features.models.training import TrainingSet, document_hashes, sample_unlabeled
from es_features.skipgrams.settings import FeatureSettings
from es_features.skipgrams.vectorizer import TextEstimator
from es_features.store.model import save_model

_MOST_REMEMBERED = 200_000  # the most encoder vectors that are kept from one fit to the next


class ModelEstimator(TextEstimator):
    max_n: int | None
    max_slop: int
    min_df: float | str
    max_features: int | None
    text: str | list[str] | None
    keywords: str | list[str] | None
    encoder: str | PathLike[str] | None
    keep_encoder: bool

    def score(self, X: Input, y: Any, sample_weight: Any = None) -> float:
        """The share of labeled texts that are predicted wholly right, or R squared for numbers."""
        return self._fitted().score(X, y, sample_weight)

    def explain(self, X: Input) -> Any:
        """The words and phrases behind the prediction for one text, or for each of a list."""
        return self._fitted().explain(X)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a folder that `load_model` and the command line read."""
        save_model(self._fitted(), path)

    def _fit(
        self,
        X: Input,
        task: Task | type[Task],
        labels: list[Any] | None,
        groups: Any,
        sample_weight: Any,
        unlabeled: Input | None,
    ) -> None:
        settings = ModelSettings.checked(
            max_features=self.max_features,
            class_weight=self.get_params().get("class_weight"),
            encoder=None if self.encoder is None else fspath(self.encoder),
            keep_encoder=self.keep_encoder,
        )
        given = {} if self.max_n is None else {"max_n": self.max_n}
        wanted = FeatureSettings.checked(max_slop=self.max_slop, min_df=self.min_df, **given)
        analyzer, fields = self._new_analyzer(), Fields.of(self.text, self.keywords)
        if fields.keywords and not fields.text:
            raise UserError(
                "`keywords` are fields of records, so name the text field with `text=` too."
            )
        documents = Records.of(X, fields, strict=True).analyzed(analyzer)
        labels = [None] * len(documents) if labels is None else labels
        classes = described(self.get_params().get("classes"), labels)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        names = None if groups is None else as_labels(groups)
        shapes = {"y": (len(labels),), "groups": names and (len(names),)}
        for name, shape in (shapes | {"sample_weight": getattr(weights, "shape", None)}).items():
            if shape not in (None, (len(documents),)):
                raise UserError(
                    f"{name} must have one entry for each of the {len(documents):,} texts."
                )
        if unlabeled is not None:
            more = Records.of(unlabeled, fields, strict=True).analyzed(analyzer)
            documents = documents.joined(more := more.select(sample_unlabeled(more.tokens)))
            labels, names = labels + [None] * len(more), names and names + [None] * len(more)
            weights = None if weights is None else np.pad(weights, (0, len(more)))
        hashes = document_hashes(documents.tokens, documents.keywords)
        targets = Targets.of(task, labels, hashes, weights, names, classes=[*classes])
        check_teachable(targets, settings)
        training = TrainingSet.mined(documents, wanted, analyzer.identity(), fields)
        if settings.encoder:
            training = replace(training, encoder=remembering(Encoder.named(settings.encoder)))
        fitted = fit_model(training, targets, settings, names=classes)
        self.model_, self.validation_ = cast(SkipGramModel, fitted.model), fitted.validation
        self.model_.analyzer = analyzer  # Its cache of lemmas is already filled.

    def _fitted(self) -> SkipGramModel:
        check_is_fitted(self)
        return self.model_


def remembering(encoder: Encoder) -> Encoder:
    """An equal encoder that holds the vectors of earlier fits, so a grid search encodes once."""
    encoder = _first_of_equals(encoder)
    if len(encoder.known) > _MOST_REMEMBERED:
        encoder.known.clear()
    return encoder


@lru_cache(1)
def _first_of_equals(encoder: Encoder) -> Encoder:
    return encoder
