"""The default model as a scikit-learn regressor, from text to a number."""

from os import PathLike
from typing import Any, Self

from sklearn.base import RegressorMixin

from es_features.errors import UserError
from es_features.estimators.base import ModelEstimator
from es_features.models.labels import as_labels
from es_features.models.model import Input
from es_features.models.tasks import Numbers


class SkipGramRegressor(RegressorMixin, ModelEstimator):  # type: ignore[misc]
    """Predicts a number, such as a review's stars, within the range that it was fitted on.

    Parameters
    ----------
    text, keywords, encoder, keep_encoder, max_n, max_slop, min_df, analyzer, language, max_features
        As for `SkipGramClassifier`.

    Attributes
    ----------
    model_ : SkipGramModel
        What `load_model` gives back after `save`.
    validation_ : dict
        The settings that were chosen, and their R squared on held-out training documents.
    """

    def __init__(
        self,
        *,
        text: str | list[str] | None = None,
        keywords: str | list[str] | None = None,
        encoder: str | PathLike[str] | None = None,
        keep_encoder: bool = False,
        max_n: int | None = None,
        max_slop: int = 2,
        min_df: float | str = "auto",
        analyzer: str = "lookup",
        language: str = "en",
        max_features: int | None = None,
    ) -> None:
        self.text = text
        self.keywords = keywords
        self.encoder = encoder
        self.keep_encoder = keep_encoder
        self.max_n = max_n
        self.max_slop = max_slop
        self.min_df = min_df
        self.analyzer = analyzer
        self.language = language
        self.max_features = max_features

    def fit(
        self,
        X: Input,
        y: Any,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        unlabeled: Input | None = None,
    ) -> Self:
        """`y` holds numbers, where None or NaN is unlabeled. The rest is as for the classifier."""
        try:
            labels = [label if label is None else float(label) for label in as_labels(y)]
        except (TypeError, ValueError) as error:
            raise UserError(f"y must hold one number for each text. {error}") from None
        self._fit(X, Numbers, labels, groups, sample_weight, unlabeled)
        return self

    def predict(self, X: Input) -> Any:
        return self._fitted().predict(X)

    score = ModelEstimator.score
