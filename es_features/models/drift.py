"""Whether new documents are far from those that a model was validated on.

Two things are measured on each document: the probability of its answer, and the share of its words
that the model does not know.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.errors import UserError
from es_features.kernels.arrays import Floats, Ints
from es_features.models.explanations.display import is_word
from es_features.models.tasks import Task
from es_features.skipgrams.vocabulary import Vocabulary

SAMPLE = 1000  # documents, which are enough to estimate a mean
_FEWEST = 30  # Means of fewer documents are too skewed for the test below.
_LARGE = 0.5  # standard deviations of a single document: Cohen's medium effect
_LEAST_GAP = 0.05  # where documents hardly differ, half a deviation would mean nothing
_SURE = 3  # standard errors by which a gap must also exceed chance


class Moments(NamedTuple):
    """Of one figure over some documents."""

    mean: float
    deviation: float
    documents: int

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> Self | None:
        """NaN marks a document that lacks the figure. Too few documents give None."""
        if (count := int((kept := ~np.isnan(values)).sum())) < _FEWEST:
            return None
        values, weights = values[kept], None if weights is None else weights[kept]
        mean = np.average(values, weights=weights)
        deviation = np.average((values - mean) ** 2, weights=weights) ** 0.5
        # Rounded, so that the order of the documents cannot change a saved model.
        return cls(round(float(mean), 6), round(float(deviation), 6), count)

    def is_far(self, new: "Moments", sign: int) -> bool:
        """Whether `new` lies on this side of ours, by a gap that is both large and no chance."""
        error = self.deviation * (1 / self.documents + 1 / new.documents) ** 0.5
        error = max(error, new.deviation / new.documents**0.5)
        large = max(_LARGE * self.deviation, _LEAST_GAP)
        return bool(sign * (new.mean - self.mean) > large + _SURE * error)


class Usual(NamedTuple):
    """The two figures on held-out documents. A model of numbers has no probabilities."""

    probability: Moments | None = None
    unknown: Moments | None = None

    @classmethod
    def held_out(
        cls,
        task: Task,
        decisions: Floats,
        tokens: Tokens,
        rows: Ints,
        mined: Vocabulary,
        kept: Vocabulary,
    ) -> Self:
        """From the `decisions` on held-out rows, and the words of these `rows` of `tokens`.

        The final model has seen those rows. So a word that it `kept` still counts as unknown if,
        with one document less, it would be rarer than any that was kept.
        """
        unigrams = slice(int(mined.level_ends[0]))
        df = np.zeros(len(mined.lemmas), np.int64)
        df[mined.token[mined.gram[unigrams]]] = mined.df[unigrams]
        rarest = kept.df[: kept.level_ends[0]].min(initial=mined.n_documents)

        def is_known(lemma: str) -> bool:
            return kept.number(lemma) >= 0 and df[mined.number(lemma)] > rarest

        unknown = unknown_shares(tokens, rows[spaced(len(rows), SAMPLE)], is_known)
        sure = probabilities(task, decisions[spaced(len(decisions), 5 * SAMPLE)])
        return cls(Moments.of(sure), Moments.of(unknown))

    def warning(self, new: "Usual") -> str:
        """One line if `new` is far from these figures, and else nothing."""
        signs = []
        if self.unknown and new.unknown and self.unknown.is_far(new.unknown, 1):
            now, then = new.unknown.mean, self.unknown.mean
            signs.append(
                f"about {now:.0%} of a text's words are unknown ({then:.0%} in validation)"
            )
        if self.probability and new.probability and self.probability.is_far(new.probability, -1):
            now, then = new.probability.mean, self.probability.mean
            signs.append(f"the mean probability is about {now:.2f} ({then:.2f} in validation)")
        if not signs:
            return ""
        return (
            f"These documents are unlike the training set: {', and '.join(signs)}. "
            "Label some and `evaluate` the model on them."
        )


def spaced(size: int, count: int) -> Ints:
    """Up to `count` of `size` rows, evenly spread, so that a sorted file is sampled fairly."""
    return np.arange(count := min(size, count)) * size // max(count, 1)


def probabilities(task: Task, decisions: Floats) -> Floats:
    """The probability of each row's likeliest class or tag, or NaN if the model gives none."""
    with suppress(UserError):
        best: Floats = task.probabilities(decisions).max(axis=1)
        return best
    return np.full(len(decisions), np.nan)


def unknown_shares(tokens: Tokens, rows: Ints, is_known: Callable[[str], bool]) -> Floats:
    """For each of these rows, the share of its words that are unknown, or NaN if it has none."""
    starts, sizes = tokens.offsets[rows], tokens.offsets[rows + 1] - tokens.offsets[rows]
    owners = np.repeat(np.arange(len(rows)), sizes)
    ids = tokens.ids[(starts - sizes.cumsum() + sizes)[owners] + np.arange(len(owners))]
    words, unknown = np.zeros((2, len(tokens.lemmas)), bool)
    for i in np.flatnonzero(np.bincount(ids)).tolist():
        if is_word(lemma := tokens.lemmas[i]):
            words[i], unknown[i] = True, not is_known(lemma)
    n_unknown, n_words = (np.bincount(owners, flags[ids], len(rows)) for flags in (unknown, words))
    return n_unknown / np.where(n_words > 0, n_words, np.nan)
