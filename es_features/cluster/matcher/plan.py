"""What to ask the cluster about each gram of a vocabulary."""

import numpy as np

from es_features.arrays import Ints
from es_features.cluster.published import queries
from es_features.skipgrams.vocabulary import Vocabulary


class Plan:
    """One entry per gram that has a column, in the vocabulary's order."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.grams, firsts = np.unique(vocabulary.gram, return_index=True)
        self.columns = np.append(firsts, len(vocabulary))  # entry i has columns[i]:columns[i + 1]
        widest = self.columns[1:] - 1
        self.n = vocabulary.n[self.grams]
        self.slop = vocabulary.slop[widest].astype(np.int64)
        self.share = vocabulary.df[widest] / max(vocabulary.n_documents, 1)
        self._clauses = [queries.clause(lemma) for lemma in vocabulary.lemmas]
        # Where a gram matches, so do its prefix and its suffix, at the same slop.
        parents = vocabulary.parent, _suffixes(vocabulary)
        self.parents = np.stack([self._covering(grams[self.grams]) for grams in parents], axis=1)

    def __len__(self) -> int:
        return len(self.grams)

    def clauses(self, entries: Ints) -> list[tuple[bytes, int]]:
        """For entries of equal n: the `span_near` clauses, and the number of distinct lemmas."""
        grams, lemmas = self.grams[entries], []
        for _ in range(self.n[entries].max(initial=0)):
            lemmas.append(self.vocabulary.token[grams].tolist())
            grams = self.vocabulary.parent[grams]
        return [
            (b",".join([self._clauses[i] for i in gram]), len(set(gram)))
            for gram in zip(*lemmas[::-1], strict=True)
        ]

    def _covering(self, grams: Ints) -> Ints:
        """The narrowest column of each gram that allows the entry's slop, or -1."""
        gram = np.append(self.vocabulary.gram, -2).astype(np.int64)
        keys = gram[:-1] << 8 | self.vocabulary.slop
        column = np.searchsorted(keys, grams.astype(np.int64) << 8 | self.slop)
        # A pair's parents are single lemmas, which its own query already intersects.
        return np.where((gram[column] == grams) & (self.n > 2), column, -1)


def _suffixes(vocabulary: Vocabulary) -> Ints:
    """Per gram: the gram without its first lemma, or a negative number."""
    keys = vocabulary.parent.astype(np.int64) << 32 | vocabulary.token
    suffix = np.full(len(keys), -1, np.int64)  # a single lemma's suffix is the root
    for n in range(2, vocabulary.max_n + 1):
        level = vocabulary.n == n
        wanted = suffix[vocabulary.parent[level]] << 32 | vocabulary.token[level]
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        suffix[level] = np.where(keys[found] == wanted, found, -2)
    return suffix
