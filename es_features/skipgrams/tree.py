"""The prefix tree of a vocabulary as a hash table, in which a step costs one cache miss.

A bucket is one cache line of int64: four keys, and then their four values.

    bits     63..37         36..8     7..3           2..0
    value    next lemmas    node      slops' bits    0

A key is `parent's node << 32 | (lemma + 1)`, and so never zero, which marks an empty slot. A gram's
node is its first column. The root, and a gram that is only a prefix, get a number past the columns.
"Next lemmas" has the `next_bit` of each lemma that extends the gram: a clear bit spares a look-up.
"""

import numpy as np

from es_features.kernels.arrays import Ints
from es_features.kernels.compiled import data_pointer, jitable, kernel, prefetch
from es_features.skipgrams.vocabulary import Vocabulary

SLOPS, NODE, NEXT = 3, 8, 37
#: `ROOT` is the root's value. `BELOW_NEXT` is a mask that clears a value's next lemmas.
ROOT = BELOW_NEXT = (1 << NEXT) - 1
BUCKET = 8


def hash_table(vocabulary: Vocabulary) -> Ints:
    v = vocabulary
    size = BUCKET << (len(v.parent) * 2 // 5).bit_length()
    table = np.zeros(size + BUCKET, np.int64)
    table = table[-table.ctypes.data % 64 // 8 :][:size]
    _fill(v.parent, v.token, v.gram, v.slop, np.empty(len(v.parent) + 1, np.int64), table)
    return table


@jitable
def key_of(parent_value: int, lemma_plus_one: int) -> int:
    return (parent_value & BELOW_NEXT) >> NODE << 32 | lemma_plus_one


@jitable
def home(key: int, size: int) -> int:
    """The first bucket to try. If it is full, the key may be in the next."""
    return (key * 0x2545F4914F6CDD1D >> 32) & (size - BUCKET)


@jitable
def next_bit(lemma: int) -> int:
    return 1 << (NEXT + lemma % (64 - NEXT))


@kernel
def _fill(parent: Ints, token: Ints, gram: Ints, slop: Ints, values: Ints, table: Ints) -> None:
    """Enter every gram in `table`. `values` receives each gram's value, and then the root's."""
    for i in range(len(parent)):
        values[i] = (len(gram) + i) << NODE
    values[-1] = ROOT
    for column in range(len(gram) - 1, -1, -1):
        slops = values[gram[column]] & 255 | 1 << (SLOPS + slop[column])
        values[gram[column]] = column << NODE | slops
    for i in range(len(parent)):
        values[parent[i]] |= next_bit(token[i])
    size, table = len(table), data_pointer(table)
    for i in range(len(parent)):
        ahead = min(i + 16, len(parent) - 1)
        prefetch(table, home(key_of(values[parent[ahead]], token[ahead] + 1), size))
        key = key_of(values[parent[i]], token[i] + 1)
        slot = home(key, size)
        while table[slot]:
            slot = (slot + (5 if slot & 3 == 3 else 1)) & (size - 1)
        table[slot], table[slot + 4] = key, values[i]
