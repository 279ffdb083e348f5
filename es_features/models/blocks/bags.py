"""Documents as bags of lemmas, which is all that subwords need."""

from typing import NamedTuple, Self

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View


class Bags(NamedTuple):
    """A document's row holds the square root of each lemma's count."""

    rows: View
    lemmas: list[str]

    @classmethod
    def of(cls, tokens: Tokens) -> Self:
        data, indices = np.empty(len(tokens.ids) + 1, "f"), np.empty(len(tokens.ids) + 1, np.int32)
        indptr, counts = np.zeros(len(tokens) + 1, np.int64), np.zeros(len(tokens.lemmas), np.int32)
        _count(tokens.ids, tokens.offsets, counts, data, indices, indptr)
        return cls(View.of(Rows(data, indices, indptr, len(tokens.lemmas))), tokens.lemmas)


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
