"""Where skip-grams match, for showing it to people. Scores come from the matchers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Ints
from es_features.skipgrams.vocabulary import Vocabulary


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


def find_all(tokens: Tokens, vocabulary: Vocabulary, grams: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Every match of these grams and their prefixes in one document, within the widest slop.

    For each n in turn: the gram of each match, and the positions of its lemmas, (matches, n).
    """
    for _ in range(vocabulary.max_n - 1):
        grams = np.union1d(grams, vocabulary.parent[grams].clip(0))
    # Grams are ordered by parent and then lemma, and so these keys are sorted.
    keys = vocabulary.parent[grams].astype(np.int64) << 32 | vocabulary.token[grams]
    ids = np.array(list(map(vocabulary.number, tokens.lemmas)), np.int64)[tokens.ids]
    found, places = np.full(len(ids), -1), np.zeros((len(ids), 0), np.int32)
    for n in range(vocabulary.max_n if len(keys) else 0):
        if n:
            window: Any = places[:, -1:] + 1 + np.arange(vocabulary.max_slop + 1, dtype=np.int32)
            fits = (window <= places[:, :1] + n + vocabulary.max_slop) & (window < len(ids))
        else:
            window, fits = np.arange(len(ids), dtype=np.int32)[:, None], (ids >= 0)[:, None]
        lemmas = ids.take(window, mode="clip")
        for skipped in range(1, window.shape[1]):  # a lemma matches at its earliest place
            fits[:, skipped] &= (lemmas[:, :skipped] != lemmas[:, [skipped]]).all(axis=1)
        match, skips = np.nonzero(fits & (lemmas >= 0))
        wanted = found[match] << 32 | lemmas[match, skips]
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        hit = keys[at] == wanted
        found = grams[at[hit]].astype(np.int64)
        places = np.column_stack([places[match[hit]], window[match[hit], skips[hit]]])
        yield found, places
