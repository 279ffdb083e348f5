"""Skip-gram features, and small, readable linear models on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from es_features.estimators.classifier import SkipGramClassifier
    from es_features.estimators.linear import LinearClassifier
    from es_features.estimators.regressor import SkipGramRegressor
    from es_features.skipgrams.vectorizer import SkipGramVectorizer
    from es_features.store.model import load_model

__all__ = [
    "LinearClassifier",
    "SkipGramClassifier",
    "SkipGramRegressor",
    "SkipGramVectorizer",
    "load_model",
]

# Imported on first use, so that the command line starts without NumPy or scikit-learn.
_HOMES = {
    "LinearClassifier": "estimators.linear",
    "SkipGramClassifier": "estimators.classifier",
    "SkipGramRegressor": "estimators.regressor",
    "SkipGramVectorizer": "skipgrams.vectorizer",
    "load_model": "store.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
