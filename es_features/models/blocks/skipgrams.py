"""The block of skip-grams: a column for each gram and slop, which holds its score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from es_features.analysis.tokens import Span, Tokens
from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View
from es_features.models.blocks.block import Block, Explainer, Outline, Terms, TrainingBlock
from es_features.models.default import constants
from es_features.models.default.recipe import Recipe
from es_features.models.records import Documents
from es_features.models.targets import Targets
from es_features.models.weights import Unknown, Weights
from es_features.skipgrams.places import find_all
from es_features.skipgrams.scan import Scanner
from es_features.skipgrams.score import match_weight
from es_features.skipgrams.settings import SHORT_N, Weighting
from es_features.skipgrams.vocabulary import Vocabulary

if TYPE_CHECKING:
    from es_features.store.folder import Draft, Folder

_PAUSES = {*".,;:。、،"}


@dataclass(eq=False, repr=False)
class SkipGramBlock(Block):
    name = "skipgrams"

    vocabulary: Vocabulary
    weighting: Weighting
    weights: Weights

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.vocabulary, self.weighting)

    def decide(self, documents: Documents) -> Floats:
        if documents.scores is not None:
            return self._decide(self.vocabulary.weigh(documents.scores, self.weighting))
        parts = self.scanner.map(documents.tokens, lambda rows, _: self._decide(rows))
        return np.concatenate([np.zeros((0, self.weights.n_outputs)), *parts])

    def _decide(self, rows: Rows) -> Floats:
        return self.weights.decide(View.of(rows))

    def explainer(self, document: Documents, spans: list[Span]) -> Explainer:
        tokens, scores = document.tokens, self.scanner.rows(document.tokens)
        names = list(map(self.vocabulary.name, scores.indices))
        matches = list(find_all(tokens, self.vocabulary, self.vocabulary.gram[scores.indices]))
        matched = np.zeros(len(tokens.ids), bool)
        for _, places in matches:
            matched[places] = True
        spread = self._spreader(tokens, scores.indices, matches)

        def terms(direction: Floats) -> Terms:
            values = self.weights.terms(View.of(scores), direction)
            return Terms(names, values, *spread(values), matched)

        return terms

    def _spreader(
        self, tokens: Tokens, columns: Ints, matches: list[tuple[Ints, Ints]]
    ) -> Callable[[Floats], tuple[Floats, Floats]]:
        """A column's value goes to its matches, by their weight, and from them to their words."""
        vocabulary, size = self.vocabulary, len(tokens.ids)
        is_pause = np.array([lemma in _PAUSES for lemma in tokens.lemmas], bool)[tokens.ids]
        grams, gram_of = np.unique(vocabulary.gram[columns], return_inverse=True)

        def spread(values: Floats) -> tuple[Floats, Floats]:
            by_token, steps = np.zeros(size), np.zeros(size + 1)
            by_slop = np.zeros((len(grams), vocabulary.max_slop + 1))
            by_slop[gram_of, vocabulary.slop[columns]] = values
            for n, (found, places) in enumerate(matches, 1):
                at = np.searchsorted(grams, found).clip(max=len(grams) - 1)
                gaps = places[:, -1] - places[:, 0] - (n - 1)
                weights = match_weight(n, gaps) * (grams[at] == found)
                frequency = np.zeros_like(by_slop)
                np.add.at(frequency, (at, gaps), weights)
                # A column counts the matches whose gap is within its slop.
                rates = by_slop / frequency.cumsum(axis=1).clip(1e-9)
                by_match = weights * rates[:, ::-1].cumsum(axis=1)[:, ::-1][at, gaps]
                # Periods and commas get a part only of a match that has nothing else.
                takers = ~is_pause[places] | is_pause[places].all(axis=1, keepdims=True)
                parts = by_match[:, None] * takers / takers.sum(axis=1, keepdims=True)
                by_token += np.bincount(places.ravel(), parts.ravel(), size)
                np.add.at(steps, places[:, 0] + 1, by_match)
                np.subtract.at(steps, places[:, -1] + 1, by_match)
            return by_token, steps.cumsum()

        return spread

    def write(self, draft: "Draft") -> None:
        draft.meta |= {"weighting": self.weighting, "unknown_scale": self.weights.unknown.scale}
        self.vocabulary.write(draft)
        self.weights.write(draft, "")

    @classmethod
    def read(cls, folder: "Folder", n_outputs: int) -> Self:
        vocabulary = Vocabulary.read(folder)
        weights = Weights.read(folder, "", len(vocabulary), n_outputs)
        unknown = Unknown(folder.meta.get("unknown_scale", 0.0), int(vocabulary.level_ends[0]))
        return cls(vocabulary, folder.meta["weighting"], replace(weights, unknown=unknown))


@dataclass(eq=False, repr=False)
class TrainingSkipGrams(TrainingBlock):
    """The raw scores of the grams that have up to `max_n` lemmas."""

    measures_rows = True

    vocabulary: Vocabulary
    scores: Rows
    max_n: int

    @property
    def level_ends(self) -> Ints:
        return self.vocabulary.level_ends[: self.max_n]

    @cached_property
    def rows(self) -> View:
        return View.of(self.scores, int(self.level_ends[-1]))

    @cached_property
    def unigrams(self) -> View:
        return View.of(self.scores, int(self.level_ends[0]))

    @property
    def outline(self) -> Outline:
        return Outline(self.unigrams)

    def share(self, recipe: Recipe) -> float:
        return 1 - recipe.subword_share

    def allowed(self, df: Floats, targets: Targets) -> Flags:
        """Ask of the fitted rows what mining asked of all rows, in proportion to their size.

        A fold asks the same. Otherwise it would keep columns that were mined only because its
        held-out rows hold them.
        """
        sizes, mined = self.unigrams.sizes, self.vocabulary.df
        share = (sizes[targets.labeled | (targets.weights > 0)].sum() + 1) / (sizes.sum() + 1)
        least = max(1, round(mined.min() * share))
        allowed: Flags = (df >= least) & ~self._private
        long = slice(self.vocabulary.level_ends[:SHORT_N][-1], None)
        allowed[long] &= df[long] >= mined[long].min(initial=2)
        return allowed

    @cached_property
    def _private(self) -> Flags:
        """The skip-grams with a token that one document alone holds, unless it is all letters.

        Such a token may be a card number or a password, which a saved model must not reveal.
        """
        vocabulary, n_unigrams = self.vocabulary, self.unigrams.n_columns
        single = vocabulary.token[vocabulary.gram[:n_unigrams][vocabulary.df[:n_unigrams] < 2]]
        lemmas = np.zeros(len(vocabulary.lemmas), bool)
        lemmas[single] = [not vocabulary.lemmas[i].isalpha() for i in single.tolist()]
        grams = lemmas[vocabulary.token]
        for n in range(2, self.max_n + 1):
            level = slice(*np.searchsorted(vocabulary.n, np.array([n, n + 1], np.uint8)))
            grams[level] |= grams[vocabulary.parent[level]]
        flags: Flags = grams[vocabulary.gram[: self.rows.n_columns]]
        return flags

    def added_squares(self, squares: Floats) -> Floats:
        return self._unknown(squares).squares(self.unigrams, squares)

    def _unknown(self, squares: Floats) -> Unknown:
        squares = squares[: self.unigrams.n_columns]
        typical = np.median(squares[squares > 0]) if squares.any() else 0
        return Unknown(float(np.sqrt(constants.UNKNOWN_LEMMA * typical)), len(squares))

    def fitted(self, weights: Weights, weighting: Weighting = "score") -> SkipGramBlock:
        if weights.scale is not None:
            weights = replace(weights, unknown=self._unknown(weights.scale**2))
        return SkipGramBlock(self.vocabulary.select(weights.used()), weighting, weights.pruned())
