"""How much of a corpus the default model reads."""

import numpy as np

from es_features.analysis.tokens import Tokens

MOST_UNLABELED = 50_000  # documents
_MOST_UNLABELED_TOKENS = 15_000_000
_LARGE = 2_500_000  # tokens


def longest_gram(n_tokens: int) -> int:
    """Unless the user sets max_n. In a smaller corpus, longer grams cost time and gain nothing."""
    return 5 if n_tokens > _LARGE else 3


def sample_unlabeled(tokens: Tokens) -> Tokens:
    """A seeded sample, which bounds the time and memory that unlabeled text takes."""
    order = np.random.default_rng(0).permutation(len(tokens))[:MOST_UNLABELED]
    chosen = np.zeros(len(tokens), bool)
    chosen[order[tokens.lengths[order].cumsum() <= _MOST_UNLABELED_TOKENS]] = True
    return tokens.select(chosen)
