"""Documents as bags of lemmas, which is all that subwords need."""

from typing import NamedTuple, Self

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.matrix import Rows
from es_features.models.features.block import Block
from es_features.skipgrams.vocabulary import Vocabulary


class Bags(NamedTuple):
    """A row has the square root of each lemma's count, times any one factor."""

    rows: Block
    lemmas: list[str]

    @classmethod
    def of(cls, tokens: Tokens) -> Self:
        data, indices = np.empty(len(tokens.ids) + 1, "f"), np.empty(len(tokens.ids) + 1, np.int32)
        indptr, counts = np.zeros(len(tokens) + 1, np.int64), np.zeros(len(tokens.lemmas), np.int32)
        _count(tokens.ids, tokens.offsets, counts, data, indices, indptr)
        return cls(Block.of(Rows(data, indices, indptr, len(tokens.lemmas))), tokens.lemmas)

    @classmethod
    def of_scores(cls, scores: Rows, vocabulary: Vocabulary) -> Self:
        """From the unigram columns of raw scores, which lack the lemmas that were not mined."""
        rows = Block.of(scores, int(vocabulary.level_ends[0]))
        tokens = vocabulary.token[vocabulary.gram[: rows.n_columns]]
        return cls(rows, [vocabulary.lemmas[i] for i in tokens.tolist()])


@kernel
def _count(
    ids: Ints, offsets: Ints, counts: Ints, data: Floats, indices: Ints, indptr: Ints
) -> None:
    """Fill the CSR arrays with the root of each lemma's count. `counts` is zeros to count in."""
    filled = 0
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            indices[filled] = ids[i]
            filled += counts[ids[i]] == 0
            counts[ids[i]] += 1
        for i in range(indptr[row], filled):
            data[i], counts[indices[i]] = np.sqrt(counts[indices[i]]), 0
        indptr[row + 1] = filled
