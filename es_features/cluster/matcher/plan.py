"""What to ask the cluster about each gram of a vocabulary."""

import numpy as np

from es_features.cluster.matcher.frequencies import Grams
from es_features.cluster.published import queries
from es_features.kernels.arrays import Ints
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
        self.spans = vocabulary.n[vocabulary.gram] + vocabulary.slop + np.uint8(1)  # per column
        self._clauses = [queries.clause(lemma) for lemma in vocabulary.lemmas]
        self._lemma_share = np.ones(len(vocabulary.lemmas))
        self._lemma_share[vocabulary.token[self.grams[self.n == 1]]] = self.share[self.n == 1]
        # Where a gram matches, so do its prefixes and its suffixes, at the same slop.
        shorter = vocabulary.parent, _suffixes(vocabulary)
        self.parents = np.stack([self._covering(grams) for grams in shorter], axis=1)

    def __len__(self) -> int:
        return len(self.grams)

    def columns_of(self, entries: Ints) -> tuple[Ints, Ints]:
        """The entries' columns, and for each its place in `entries`."""
        sizes = self.columns[entries + 1] - self.columns[entries]
        owner = np.repeat(np.arange(len(entries)), sizes)
        return np.arange(len(owner)) + (self.columns[entries + 1] - sizes.cumsum())[owner], owner

    def describe(self, entries: Ints, n_rows: int) -> Grams:
        """Entries of equal n, as the queries over `n_rows` rows need them."""
        grams, backwards = self.grams[entries], []
        for _ in range(self.n[entries[0]]):
            backwards.append(self.vocabulary.token[grams])
            grams = self.vocabulary.parent[grams]
        lemmas = np.column_stack(backwards[::-1])
        return Grams(
            clauses=[b",".join([self._clauses[i] for i in gram]) for gram in lemmas.tolist()],
            distinct=1 + np.count_nonzero(np.diff(np.sort(lemmas)), axis=1),
            rarest=self._lemma_share[lemmas].min(axis=1) * n_rows,
            expected=self.share[entries] * n_rows,
        )

    def _covering(self, shorter: Ints) -> Ints:
        """Per entry, the first column along the chain of `shorter` grams that allows its slop."""
        vocabulary, found = self.vocabulary, np.full(len(self), -1)
        gram = np.append(vocabulary.gram, -2).astype(np.int64)
        keys = gram[:-1] << 8 | vocabulary.slop
        todo, grams = np.arange(len(self)), self.grams
        while len(todo):
            grams = shorter[grams].astype(np.int64)
            todo, grams = todo[grams >= 0], grams[grams >= 0]
            slop = self.slop[todo] * (vocabulary.n[grams] > 1)  # one lemma has no gaps
            column = np.searchsorted(keys, grams << 8 | slop)
            covered = gram[column] == grams
            found[todo[covered]] = column[covered]
            todo, grams = todo[~covered], grams[~covered]
        return found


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
