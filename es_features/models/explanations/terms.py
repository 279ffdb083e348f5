"""The terms that one text's decisions are a sum of, and the words that they rest on."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.matrix import Rows
from es_features.models.features.bags import Bags
from es_features.models.features.block import Block
from es_features.models.weights import Weights
from es_features.skipgrams.places import find_all
from es_features.skipgrams.score import match_weight

if TYPE_CHECKING:
    from es_features.models.model import SkipGramModel


_BLOCK_VALUES = 2**18  # A long text never needs a whole table of its columns by outputs.
_PAUSES = {*".,;:。、،"}


class Shares(NamedTuple):
    """With the intercept, these add up to a decision."""

    columns: Floats  # for each of the text's columns
    lemmas: Floats  # for each of the text's lemmas, through its subwords


class TokenShares(NamedTuple):
    """The same shares, laid along the text."""

    tokens: Floats
    links: Floats  # before each token and after the last: the sum of the matches that span there


class Terms(NamedTuple):
    model: "SkipGramModel"
    tokens: Tokens
    scores: Rows
    bags: Bags
    decisions: Floats  # (1, outputs)
    matches: list[tuple[Ints, Ints]]  # as `find_all` gives them

    @classmethod
    def of(cls, model: "SkipGramModel", tokens: Tokens) -> Self:
        scores, bags = model.scanner.rows(tokens), Bags.of(tokens)
        decisions = model.from_skipgrams(scores) + model.from_spelling(bags)
        matches = find_all(tokens, model.vocabulary, model.vocabulary.gram[scores.indices])
        return cls(model, tokens, scores, bags, decisions, list(matches))

    def towards(self, direction: Floats) -> Shares:
        """Of `decisions @ direction`."""
        lemmas, bag = np.zeros(len(self.tokens.lemmas)), self.bags.rows
        if self.model.subwords:
            weights = self.model.subwords.of_lemmas(self.bags.lemmas)
            lemmas[bag.indices[: bag.stops[0]]] = _shares(weights, bag, direction)
        return Shares(_shares(self.model.weights, Block.of(self.scores), direction), lemmas)

    def spread(self, shares: Shares) -> TokenShares:
        """A column's share goes to its matches, by their weight, and from them to their words."""
        vocabulary, ids = self.model.vocabulary, self.tokens.ids
        totals = shares.lemmas[ids] / np.bincount(ids)[ids]
        steps = np.zeros(len(ids) + 1)
        is_pause = np.array([lemma in _PAUSES for lemma in self.tokens.lemmas], bool)[ids]
        grams, gram_of = np.unique(vocabulary.gram[self.scores.indices], return_inverse=True)
        cells = gram_of, vocabulary.slop[self.scores.indices]
        by_slop = np.zeros((len(grams), vocabulary.max_slop + 1))
        by_slop[cells] = shares.columns
        for n, (found, places) in enumerate(self.matches, 1):
            at = np.searchsorted(grams, found).clip(max=len(grams) - 1)
            gaps = places[:, -1] - places[:, 0] - (n - 1)
            weights = match_weight(n, gaps) * (grams[at] == found)
            frequency = np.zeros_like(by_slop)
            np.add.at(frequency, (at, gaps), weights)
            # A column counts the matches whose gap is within its slop.
            rates = by_slop / frequency.cumsum(axis=1).clip(1e-9)
            values = weights * rates[:, ::-1].cumsum(axis=1)[:, ::-1][at, gaps]
            # Periods and commas get a part only of a match that has nothing else.
            takers = ~is_pause[places] | is_pause[places].all(axis=1, keepdims=True)
            parts = takers / takers.sum(axis=1, keepdims=True)
            totals += np.bincount(places.ravel(), (values[:, None] * parts).ravel(), len(ids))
            np.add.at(steps, places[:, 0] + 1, values)
            np.subtract.at(steps, places[:, -1] + 1, values)
        return TokenShares(totals, steps.cumsum())


def _shares(weights: Weights, row: Block, direction: Floats) -> Floats:
    size = int(row.stops[0])
    apart = Rows(row.data[:size], row.indices[:size], np.arange(size + 1), row.n_columns)
    products, squares = np.zeros(size), np.zeros(size)
    step = max(1, _BLOCK_VALUES // len(direction))
    for start in range(0, size, step):
        part = slice(start, start + step)
        sums, squares[part] = weights.sums(Block.of(apart.rows(start, start + step)))
        products[part] = sums @ direction
    shares: Floats = products / weights.lengths(row, squares.sum(keepdims=True))
    return shares
