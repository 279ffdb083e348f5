"""The skip-grams that speak most for each class."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.skipgrams.vocabulary import Vocabulary

if TYPE_CHECKING:
    from es_features.models.model import SkipGramModel


def strongest(model: "SkipGramModel", count: int) -> dict[Any, dict[int, float]]:
    """For each class, the columns that speak most for it, and their weights."""
    coef = model.weights.coef
    columns = np.repeat(np.arange(len(coef)), np.diff(coef.indptr))
    order = np.argsort(coef.indices.astype(np.uint16), kind="stable")
    outputs = np.split(order, np.bincount(coef.indices, minlength=coef.n_columns).cumsum())
    return {
        name: dict(
            islice(
                _distinct(model.vocabulary, columns[outputs[k]], sign * coef.data[outputs[k]]),
                count,
            )
        )
        for name, k, sign in model.task.sides()
    }


def _distinct(
    vocabulary: Vocabulary, columns: Ints, weights: Floats
) -> Iterator[tuple[int, float]]:
    # By weight alone, rare words that decide few documents would come first.
    reach = weights * np.sqrt(vocabulary.df[columns])
    shown: list[set[str]] = []
    for i in np.argsort(-reach, kind="stable")[:2000].tolist():
        words = set(vocabulary.words(columns[i]))
        if weights[i] > 0 and not any(words <= other or other <= words for other in shown):
            shown.append(words)
            yield int(columns[i]), float(weights[i])
