"""What the classifier and the regressor share: the default model, from raw text."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from es_features.analysis.tokens import Numbering
from es_features.errors import UserError
from es_features.models.features.reach import longest_gram, sample_unlabeled
from es_features.models.features.training import FeatureBlocks
from es_features.models.fit import fit_model
from es_features.models.labels import as_labels
from es_features.models.model import SkipGramModel
from es_features.models.settings import ModelSettings
from es_features.models.targets import Targets
from es_features.models.tasks import Task
from es_features.skipgrams.mining import mine
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.settings import FeatureSettings
from es_features.skipgrams.vectorizer import TextEstimator, training_rows
from es_features.store.model import save_model


class ModelEstimator(TextEstimator):
    max_n: int | None
    max_slop: int
    min_df: float | str
    max_features: int | None

    def score(self, X: Iterable[str], y: Any, sample_weight: Any = None) -> float:
        """The share of labeled texts that are predicted wholly right, or R squared for numbers."""
        return self._fitted().score(X, y, sample_weight)

    def explain(self, X: Iterable[str]) -> Any:
        """The words and phrases behind the prediction for one text, or for each of a list."""
        return self._fitted().explain(X)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a folder that `load_model` and the command line read."""
        save_model(self._fitted(), path)

    def _fit(
        self,
        X: Iterable[str],
        task: Task,
        labels: list[Any],
        groups: Any,
        sample_weight: Any,
        unlabeled: Iterable[str] | None,
    ) -> None:
        settings = ModelSettings.checked(
            max_features=self.max_features, class_weight=self.get_params().get("class_weight")
        )
        given = {} if self.max_n is None else {"max_n": self.max_n}
        wanted = FeatureSettings.checked(max_slop=self.max_slop, min_df=self.min_df, **given)
        analyzer = self._new_analyzer()
        tokens = analyzer.analyze(X)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        names = None if groups is None else as_labels(groups)
        shapes = {"y": (len(labels),), "groups": names and (len(names),)}
        for name, shape in (shapes | {"sample_weight": getattr(weights, "shape", None)}).items():
            if shape not in (None, (len(tokens),)):
                raise UserError(
                    f"{name} must have one entry for each of the {len(tokens):,} texts."
                )
        targets = Targets.of(task, labels, weights, names)
        if unlabeled is not None:
            more = sample_unlabeled(analyzer.analyze(unlabeled))
            tokens, targets = Numbering().join([tokens, more]), targets.with_unlabeled(len(more))
        max_n = wanted.max_n if given else longest_gram(len(tokens.ids))
        vocabulary = mine(tokens, max_n, wanted.max_slop, wanted.min_df, wanted.drop_redundant)
        features = FeatureBlocks(vocabulary, training_rows(Scanner(vocabulary), tokens), max_n)
        self.model_, _, self.validation_ = fit_model(
            features, targets, settings, analyzer.identity()
        )
        self.model_.analyzer = analyzer  # with its cache

    def _fitted(self) -> SkipGramModel:
        check_is_fitted(self)
        return self.model_
