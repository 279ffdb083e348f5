"""The default model as one scikit-learn estimator, from text to label."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from es_features.arrays import Floats
from es_features.errors import UserError
from es_features.models import auto
from es_features.models.model import SkipGramModel
from es_features.models.settings import ModelSettings
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.vectorizer import TextEstimator, training_rows
from es_features.store.model import save_model


class SkipGramClassifier(ClassifierMixin, TextEstimator):  # type: ignore[misc]
    """A calibrated, readable text classifier that chooses its own settings by validation.

    Parameters
    ----------
    max_n, max_slop, min_df, analyzer, language
        As for `SkipGramVectorizer`.
    max_features : int
        The most skip-grams that the model may keep.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    model_ : SkipGramModel
        What `load_model` gives back after `save`.
    validation_ : dict
        The settings that were chosen, and their accuracy on held-out training documents.
    """

    def __init__(
        self,
        *,
        max_n: int = 5,
        max_slop: int = 2,
        min_df: float | str = "auto",
        analyzer: str = "lookup",
        language: str = "en",
        max_features: int | None = None,
    ) -> None:
        self.max_n = max_n
        self.max_slop = max_slop
        self.min_df = min_df
        self.analyzer = analyzer
        self.language = language
        self.max_features = max_features

    def fit(self, X: Iterable[str], y: Any, groups: Any = None) -> Self:
        """Documents that share one of the `groups` (a film, a product) are validated together."""
        budget = ModelSettings.checked(max_features=self.max_features).max_features
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise UserError(f"Training needs two classes, and got {classes.tolist()}.")
        analyzer, tokens, vocabulary, _ = self._mine(X)
        check_consistent_length(tokens.lengths, y, groups)
        rows = training_rows(Scanner(vocabulary), tokens)
        together = None if groups is None else np.unique(groups, return_inverse=True)[1]
        weights, self.validation_ = auto.fit(rows, vocabulary, numbers, together, budget)
        self.classes_ = classes
        self.model_ = SkipGramModel.pruned(
            analyzer.identity(), vocabulary, "score", weights, classes.tolist()
        )
        self.model_.analyzer = analyzer  # with its cache
        return self

    def decision_function(self, X: Iterable[str]) -> Floats:
        return self._fitted().decision_function(X)

    def predict(self, X: Iterable[str]) -> Any:
        return self._fitted().predict(X).astype(self.classes_.dtype)

    def predict_proba(self, X: Iterable[str]) -> Floats:
        return self._fitted().predict_proba(X)

    def explain(self, X: Iterable[str]) -> Any:
        """The skip-grams behind the prediction for one text, or for each of a list."""
        return self._fitted().explain(X)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a folder that `load_model` and the command line read."""
        save_model(self._fitted(), path)

    def _fitted(self) -> SkipGramModel:
        check_is_fitted(self)
        return self.model_
