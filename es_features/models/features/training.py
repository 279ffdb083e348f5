"""The feature blocks of the training documents."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints, runs
from es_features.kernels.compiled import data_pointer, kernel
from es_features.kernels.matrix import Rows, stack
from es_features.kernels.threads import in_threads
from es_features.models.features.block import Block
from es_features.models.features.subwords import Subwords
from es_features.skipgrams.vocabulary import Vocabulary

_TASK_LEMMAS = 2**15  # of the documents whose subwords one thread adds up at a time


class SubwordBlock(NamedTuple):
    subwords: Subwords
    spelling: Block  # lemmas by subwords
    rows: Block  # documents by subwords: the lemmas' scores times their spelling


@dataclass(frozen=True)
class FeatureBlocks:
    """Raw skip-gram scores, and the subwords that follow from their unigram columns."""

    vocabulary: Vocabulary
    scores: Rows
    max_n: int  # the default model reads no longer grams
    scratch: Path | None = None  # a folder for matrices that are too large for memory

    @cached_property
    def skipgrams(self) -> Block:
        ends = self.vocabulary.level_ends
        return Block.of(self.scores, int(ends[: self.max_n][-1]))

    @cached_property
    def gram_order(self) -> Ints:
        """For each column of `skipgrams`, its number of lemmas."""
        ends = self.vocabulary.level_ends[: self.max_n]
        return np.repeat(np.arange(1, len(ends) + 1, dtype=np.uint8), np.diff(ends, prepend=0))

    @cached_property
    def unigrams(self) -> Block:
        return Block.of(self.scores, int(self.vocabulary.level_ends[0]))

    @cached_property
    def subwords(self) -> SubwordBlock:
        vocabulary, unigrams = self.vocabulary, self.unigrams
        tokens = vocabulary.token[vocabulary.gram[: unigrams.n_columns]]
        every, spelling = Subwords.found_in([vocabulary.lemmas[i] for i in tokens.tolist()])
        lemma_df = np.repeat(vocabulary.df[: len(spelling)], np.diff(spelling.indptr))
        # A subword of one document says nothing that its word does not.
        shared = np.flatnonzero(np.bincount(spelling.indices, lemma_df, len(every)) > 1)
        kept = Block.of(spelling.columns(shared))
        return SubwordBlock(Subwords(every.codes[shared]), kept, self._product(kept))

    @cached_property
    def private(self) -> Flags:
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
        flags: Flags = grams[vocabulary.gram[: self.skipgrams.n_columns]]
        return flags

    def _product(self, spelling: Block) -> Block:
        unigrams, longest = self.unigrams, int(spelling.sizes.max(initial=0))

        def part(run: tuple[int, int]) -> Rows:
            sizes = unigrams.sizes[slice(*run)]
            room = int(np.minimum(sizes * longest, spelling.n_columns).sum()) + 1
            data, indices = np.empty(room, np.float32), np.empty(room, np.int32)
            indptr, sums = np.zeros(len(sizes) + 1, np.int64), np.zeros(spelling.n_columns, "f")
            _multiply(unigrams, run[0], spelling, sums, data, indices, indptr)
            return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, spelling.n_columns)

        parts = in_threads(part, runs(np.append(0, unigrams.sizes.cumsum()), _TASK_LEMMAS))
        return Block.of(stack(parts, len(self.scores), spelling.n_columns, scratch=self.scratch))


@kernel
def _multiply(
    left: Block, first: int, right: Block, sums: Floats, data: Floats, indices: Ints, indptr: Ints
) -> None:
    """Fill the CSR arrays with `left[first:] @ right`, where `right` holds only ones.

    `sums` is one row of zeros to add up in. A row's columns come out in no order.
    """
    total, found, columns = data_pointer(sums), data_pointer(indices), data_pointer(right.indices)
    filled = 0
    for row in range(len(indptr) - 1):
        for i in range(left.starts[first + row], left.stops[first + row]):
            value, middle = left.data[i], left.indices[i]
            for j in range(right.starts[middle], right.stops[middle]):
                found[filled] = columns[j]
                filled += total[columns[j]] == 0
                total[columns[j]] += value
        for i in range(indptr[row], filled):
            data[i], total[found[i]] = total[found[i]], 0
        indptr[row + 1] = filled
