"""Where one skip-gram matches, for showing it to people. Scores come from the matchers."""

from collections.abc import Sequence

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.arrays import Ints


def find(tokens: Tokens, lemmas: Sequence[str], slop: int) -> tuple[Ints, Ints]:
    """The row of each match, and the positions in `tokens.ids` of its lemmas: (matches, n)."""
    first, *later = (tokens.lemmas.index(w) if w in tokens.lemmas else -1 for w in lemmas)
    places = np.flatnonzero(tokens.ids == first)[:, None]
    rows = np.searchsorted(tokens.offsets, places[:, 0], side="right") - 1
    for matched, lemma in enumerate(later, 1):
        window = places[:, -1:] + 1 + np.arange(slop + 1)
        end = np.minimum(tokens.offsets[rows + 1], places[:, 0] + matched + slop + 1)
        fits = (window < end[:, None]) & (tokens.ids.take(window, mode="clip") == lemma)
        earliest = window[:, 0] + fits.argmax(axis=1)
        alive = fits.any(axis=1)
        places, rows = np.column_stack([places, earliest])[alive], rows[alive]
    return rows, places
