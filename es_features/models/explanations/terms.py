"""The terms that one text's decisions are a sum of."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from es_features.arrays import Floats
from es_features.matrix import Rows
from es_features.models.features.bags import Bags
from es_features.models.features.block import Block
from es_features.models.weights import Weights, lengths

if TYPE_CHECKING:
    from es_features.models.model import SkipGramModel


class Shares(NamedTuple):
    """With the intercept, these add up to a decision. None is zero."""

    columns: dict[int, float]  # of the model's vocabulary
    lemmas: dict[str, float]  # through their subwords


class Terms(NamedTuple):
    model: "SkipGramModel"
    scores: Rows
    bags: Bags
    decisions: Floats  # (1, outputs)

    @classmethod
    def of(cls, model: "SkipGramModel", text: str) -> Self:
        tokens = model.analyzer.analyze([text])
        scores, bags = model.scanner.rows(tokens), Bags.of(tokens)
        return cls(model, scores, bags, model.from_skipgrams(scores) + model.from_spelling(bags))

    def towards(self, direction: Floats) -> Shares:
        """Of `decisions @ direction`."""
        columns, lemmas = _shares(self.model.weights, Block.of(self.scores), direction), {}
        if self.model.subwords:
            weights = self.model.subwords.of_lemmas(self.bags.lemmas)
            found = _shares(weights, self.bags.rows, direction)
            lemmas = {self.bags.lemmas[i]: share for i, share in found.items()}
        return Shares(columns, lemmas)


def _shares(weights: Weights, row: Block, direction: Floats) -> dict[int, float]:
    size = int(row.stops[0])
    apart = Rows(row.data[:size], row.indices[:size], np.arange(size + 1), row.n_columns)
    products, squares = weights.sums(Block.of(apart))
    shares = products @ direction / lengths(squares.sum(keepdims=True))
    kept = np.flatnonzero(shares)
    return dict(zip(apart.indices[kept].tolist(), shares[kept].tolist(), strict=True))
