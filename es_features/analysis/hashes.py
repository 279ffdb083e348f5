"""A hash of each document's tokens, which finds copies that differ only in markup, case or form."""

import numpy as np
import xxhash

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Ints
from es_features.kernels.compiled import kernel


def token_hashes(tokens: Tokens) -> Ints:
    """One uint64 per document, the same in every run and numbering. 0 means no tokens."""
    digests = (xxhash.xxh3_64_intdigest(w.encode(errors="surrogatepass")) for w in tokens.lemmas)
    return _mix(tokens.ids, tokens.offsets, np.fromiter(digests, np.uint64, len(tokens.lemmas)))


@kernel
def _mix(ids: Ints, offsets: Ints, lemma_hashes: Ints) -> Ints:
    """Mix each document's lemma hashes in order, with a multiply and a shift per token."""
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    for document in range(len(hashes)):
        state = np.uint64(0)
        for position in range(offsets[document], offsets[document + 1]):
            state = (state ^ np.uint64(lemma_hashes[ids[position]])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(32)
        hashes[document] = state
    return hashes
