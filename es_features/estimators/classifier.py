"""The default model as a scikit-learn classifier, from text to a class or to tags."""

from os import PathLike
from typing import Any, Self

from sklearn.base import ClassifierMixin

from es_features.errors import UserError
from es_features.estimators.base import ModelEstimator
from es_features.kernels.arrays import Floats
from es_features.models.labels import as_indicator, as_labels
from es_features.models.model import Input
from es_features.models.tasks import Classes, Tags, Task


class SkipGramClassifier(ClassifierMixin, ModelEstimator):  # type: ignore[misc]
    """A calibrated, readable text classifier that chooses its own settings by validation.

    Parameters
    ----------
    text : str, list of str or None
        The fields that hold the text. With them, `X` is a DataFrame or a list of dicts.
    keywords : str, list of str or None
        Fields that count as whole values, such as a product or a domain.
    encoder : str, path or None
        A sentence-transformers model, by its name on the hub or its folder. It labels the unlabeled
        texts for this model to learn from.
    keep_encoder : bool
        Also make the encoder a part of the model, which is then more accurate and much slower.
    classes : list, dict or None
        The classes' names, or a description for each name. With an encoder, `y` may be left out.
    max_n : int or None
        The most lemmas in a gram. None means 3, or 5 for a large corpus of long texts.
    max_slop, min_df, analyzer, language
        As for `SkipGramVectorizer`.
    max_features : int or None
        The most skip-grams and subwords that the model may keep. None means 20 for each labeled
        text, and at least 500,000.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes or tags. For an indicator matrix, its column numbers.
    model_ : SkipGramModel
        What `load_model` gives back after `save`.
    validation_ : dict
        The settings that were chosen, and their accuracy on held-out training documents.
    """

    def __init__(
        self,
        *,
        text: str | list[str] | None = None,
        keywords: str | list[str] | None = None,
        encoder: str | PathLike[str] | None = None,
        keep_encoder: bool = False,
        classes: list[Any] | dict[Any, str] | None = None,
        max_n: int | None = None,
        max_slop: int = 2,
        min_df: float | str = "auto",
        analyzer: str = "lookup",
        language: str = "en",
        max_features: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self.text = text
        self.keywords = keywords
        self.encoder = encoder
        self.keep_encoder = keep_encoder
        self.classes = classes
        self.max_n = max_n
        self.max_slop = max_slop
        self.min_df = min_df
        self.analyzer = analyzer
        self.language = language
        self.max_features = max_features
        self.class_weight = class_weight

    def fit(
        self,
        X: Input,
        y: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        unlabeled: Input | None = None,
    ) -> Self:
        """`y` holds classes or lists of tags, where None is unlabeled, or is an indicator matrix.

        Documents that share one of the `groups` (a film, a product) are validated together.
        The model learns from `unlabeled` texts too, if validation shows a gain.
        """
        labels = None if y is None and self.classes is not None else as_labels(y)
        self._fit(X, _task(y, labels or []), labels, groups, sample_weight, unlabeled)
        self.classes_ = self.model_.classes_
        return self

    def decision_function(self, X: Input) -> Floats:
        return self._fitted().decision_function(X)

    def predict(
        self, X: Input, *, top: int | None = None, min_probability: float | None = None
    ) -> Any:
        """Labels, in the same form as the `y` of `fit`. `SkipGramModel.predict` has the options."""
        return self._fitted().predict(X, top=top, min_probability=min_probability)

    def predict_proba(self, X: Input) -> Floats:
        return self._fitted().predict_proba(X)

    score = ModelEstimator.score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _task(y: Any, labels: list[Any]) -> Task | type[Task]:
    if (matrix := as_indicator(y)) is not None:
        return Tags(list(range(matrix.shape[1])), at_least_one=all(labels), indicator=True)
    kinds = {type(label) for label in labels} - {type(None)}
    if list in kinds and len(kinds) > 1:
        raise UserError("y mixes lists of tags with single labels. Give each row a list.")
    if float in kinds and any(isinstance(v, float) and not v.is_integer() for v in labels):
        raise UserError("Unknown label type: y is continuous. Use SkipGramRegressor for numbers.")
    return Tags if list in kinds else Classes
