"""Skip-gram features as a scikit-learn transformer."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings
from es_features.analysis.tokens import Tokens
from es_features.skipgrams.mining import mine
from es_features.skipgrams.scan import Scanner, training_rows
from es_features.skipgrams.settings import FeatureSettings


class TextEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose input is a list of texts."""

    analyzer: str
    language: str

    def _new_analyzer(self) -> Analyzer:
        return Analyzer(AnalysisSettings.checked(analyzer=self.analyzer, language=self.language))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


class SkipGramVectorizer(TransformerMixin, TextEstimator, auto_wrap_output_keys=None):  # type: ignore[misc,call-arg]
    """Turn texts into a sparse matrix with one column for each (gram, slop) pair.

    Parameters
    ----------
    max_n : int
        The most lemmas in a gram, up to 8.
    max_slop : int
        The most tokens that a match may skip in all, up to 4.
    min_df : int, float or "auto"
        The number (or, as a float, the share) of training documents that a column must match.
        "auto" grows with the corpus, from 1 (2 for grams of three lemmas or more).
    max_features : int or None
        Keep only this many columns: those that match the most training documents.
    analyzer : {"lookup", "whitespace", "stanza", "stanza-context"}
    language : str
        Picks the lemmatizer.
    weighting : {"idf", "score"}
    drop_redundant : bool
        Leave out a column that matches no more documents than the next lower slop does.

    Attributes
    ----------
    skipgrams_ : Vocabulary
        ``skipgrams_.table()`` gives each column's name, n, slop and df.
    vocabulary_ : dict
        From a column's name to its number.
    """

    def __init__(
        self,
        *,
        max_n: int = 5,
        max_slop: int = 2,
        min_df: float | str = "auto",
        max_features: int | None = None,
        analyzer: str = "lookup",
        language: str = "en",
        weighting: str = "idf",
        drop_redundant: bool = True,
    ) -> None:
        self.max_n = max_n
        self.max_slop = max_slop
        self.min_df = min_df
        self.max_features = max_features
        self.analyzer = analyzer
        self.language = language
        self.weighting = weighting
        self.drop_redundant = drop_redundant

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        self._fit(X)
        return self

    def fit_transform(self, X: Iterable[str], y: Any = None) -> csr_matrix:
        tokens = self._fit(X)
        return training_rows(self._scanner, tokens).csr()

    def transform(self, X: Iterable[str]) -> csr_matrix:
        """A float32 matrix of shape (documents, columns), with values in [0, 1]."""
        check_is_fitted(self)
        return self._scanner.rows(self._analyzer.analyze(X)).csr()

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        return np.array(self.skipgrams_.names(), object)

    @cached_property
    def vocabulary_(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.get_feature_names_out())}

    def _fit(self, texts: Iterable[str]) -> Tokens:
        given = {k: v for k, v in self.get_params().items() if k in FeatureSettings.model_fields}
        settings = FeatureSettings.checked(**given)
        analyzer = self._new_analyzer()
        tokens = analyzer.analyze(texts)
        vocabulary = mine(
            tokens, settings.max_n, settings.max_slop, settings.min_df, settings.drop_redundant
        )
        self._analyzer = analyzer
        self.skipgrams_ = vocabulary.most_frequent(settings.max_features)
        self._scanner = Scanner(self.skipgrams_, settings.weighting)
        self.__dict__.pop("vocabulary_", None)
        return tokens
