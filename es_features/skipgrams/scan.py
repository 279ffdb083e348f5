"""The embedded matcher: walk the prefix tree along each document."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.arrays import Floats, Ints, runs
from es_features.compiled import data_pointer, jitable, kernel, prefetch
from es_features.matrix import Rows, stack
from es_features.skipgrams.mining import is_earliest
from es_features.skipgrams.score import apply_idf, match_weight, score
from es_features.skipgrams.settings import Weighting
from es_features.skipgrams.vocabulary import Vocabulary
from es_features.threads import in_threads

T = TypeVar("T")

# The tree is a hash table from (parent, lemma) to one integer, in buckets of four keys and their
# four values, so that a step costs one cache miss. `_scan` gives the layout of the bits.
_SLOPS, _COLUMN, _GRAM = 3, 8, 36
_HIT = (1 << _GRAM) - 1
_BLOCK_TOKENS = 2**15
_AHEAD = 48  # look-ups that are under way at once


class Scanner:
    """Scores documents against one vocabulary. Safe to share between threads."""

    def __init__(self, vocabulary: Vocabulary, weighting: Weighting = "score") -> None:
        self.vocabulary = vocabulary
        self.weighting = weighting

    def __reduce__(self) -> tuple[type["Scanner"], tuple[Vocabulary, Weighting]]:
        return Scanner, (self.vocabulary, self.weighting)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {lemma: i for i, lemma in enumerate(self.vocabulary.lemmas)}

    @cached_property
    def _tree(self) -> tuple[Ints, Ints]:
        """The hash table, and where the columns of each n end."""
        v = self.vocabulary
        size = 8 << (len(v.parent) * 2 // 5).bit_length()
        table = np.zeros(size + 8, np.int64)
        table = table[-table.ctypes.data % 64 // 8 :][:size]  # a bucket is one cache line
        _fill(v.parent, v.token, v.gram, v.slop, np.zeros(len(v.parent), np.int64), table)
        return table, v.level_ends

    def map(self, tokens: Tokens, finish: Callable[[Rows, Tokens], T]) -> Iterator[T]:
        """`finish(scores, tokens)` for each block of rows in order, computed on all cores."""
        numbers = np.array([self._numbers.get(lemma, -1) for lemma in tokens.lemmas], np.int32)
        blocks = [tokens.rows(*run) for run in runs(tokens.offsets, _BLOCK_TOKENS)]
        return in_threads(lambda block: finish(self._score(block, numbers), block), blocks)

    def blocks(self, tokens: Tokens) -> Iterator[Rows]:
        return self.map(tokens, lambda scores, _: scores)

    def rows(self, tokens: Tokens) -> Rows:
        return stack(self.blocks(tokens), len(tokens), len(self.vocabulary))

    def _score(self, tokens: Tokens, numbers: Ints) -> Rows:
        max_n, max_slop = self.vocabulary.max_n, self.vocabulary.max_slop
        # The most grams that can start at one token. Memory that is never touched costs nothing.
        fan = math.comb(max_n + max_slop, max_slop + 1)
        scratch = np.empty((6, int(tokens.lengths.max()) * fan + 2048), np.int64)
        room = min(len(tokens.ids) * fan * (max_slop + 1), len(tokens) * len(self.vocabulary)) + 1
        data, indices = np.empty(room, np.float32), np.empty(room, np.int32)
        indptr = np.zeros(len(tokens) + 1, np.int64)
        ids, frequency = numbers[tokens.ids], np.zeros(max_slop + 1)
        _scan(ids, tokens.offsets, *self._tree, scratch, frequency, data, indices, indptr)
        data, indices = data[: indptr[-1]].copy(), indices[: indptr[-1]].copy()
        scores = Rows(data, indices, indptr, len(self.vocabulary))
        if self.weighting == "idf":  # in place, while the block is still in the cache
            apply_idf(*scores.arrays()[:2], self.vocabulary.idf, data)
        return scores


@jitable
def _key(parent_plus_one: int, lemma: int) -> int:
    return parent_plus_one << 32 | lemma + 1  # never zero, which marks an empty slot


@jitable
def _home(key: int, size: int) -> int:
    return (key * 0x2545F4914F6CDD1D >> 32) & (size - 8)


@kernel
def _fill(parent: Ints, token: Ints, gram: Ints, slop: Ints, values: Ints, table: Ints) -> None:
    """Enter every gram in the hash `table`. `values` is zeros, with room for each gram's value."""
    for column in range(len(gram) - 1, -1, -1):
        slops = values[gram[column]] & 255 | 1 << (_SLOPS + slop[column])
        values[gram[column]] = column << _COLUMN | slops
    for above in parent:
        if above >= 0:
            values[above] |= (above + 1) << _GRAM
    size, table = len(table), data_pointer(table)
    for i in range(len(parent)):
        ahead = min(i + 16, len(parent) - 1)
        prefetch(table, _home(_key(parent[ahead] + 1, token[ahead]), size))
        key = _key(parent[i] + 1, token[i])
        slot = _home(key, size)
        while table[slot]:
            slot = (slot + (5 if slot & 3 == 3 else 1)) & (size - 1)
        table[slot], table[slot + 4] = key, values[i]


@kernel
def _scan(
    ids: Ints,
    offsets: Ints,
    table: Ints,
    level_ends: Ints,
    scratch: Ints,
    frequency: Floats,  # by gap
    data: Floats,
    indices: Ints,
    indptr: Ints,
) -> None:
    """Fill the CSR arrays with the raw scores of each document, `ids[offsets[d]:offsets[d + 1]]`.

    A lemma that the vocabulary lacks is -1. `table` is the tree, and `level_ends` says where the
    columns of each gram length end. Each row of `scratch` is room for one list of packed integers:

        bits     63..36           35..8          7..3            2..0
        value    gram + 1, or 0   first column   slops' bits     0       (in `table`)
        hit      0                first column   slops' bits     gap
        growing  gram + 1         next position, in 35..3        gap
        step     0                next position, in 35..3        gap

    A key is `(parent gram + 1) << 32 | (lemma + 1)`. Take "waste of time", where "waste" is gram 7,
    and "waste time" has columns 40 and 41 for slops 1 and 2:

    1. Level 0 looks up (root, lemma) at each position. "waste" gives a hit, and since grams extend
       it, `growing` gets (8, position 1, gap 0).
    2. Level 1 looks up (7, "of") at gap 0, and (7, "time") at gap 1. The second is found, and gives
       the hit (column 40, slops 0b110, gap 1).
    3. The hits are sorted by column. That one adds 1 / (2 + 1 + 1) to the frequency at gap 1, so
       both columns get the score sqrt(1/4 / 3 tokens).
    """
    keys, steps, growing = (
        data_pointer(scratch[0]),
        data_pointer(scratch[1]),
        data_pointer(scratch[2]),
    )
    hits, spare, homes = (
        data_pointer(scratch[3]),
        data_pointer(scratch[4]),
        data_pointer(scratch[5]),
    )
    size, table, ids, indices = (
        len(table),
        data_pointer(table),
        data_pointer(ids),
        data_pointer(indices),
    )
    max_slop, frequency = len(frequency) - 1, data_pointer(frequency)
    out, ends = data_pointer(data), data_pointer(level_ends)
    filled = 0
    for row in range(len(offsets) - 1):
        first, last = offsets[row], offsets[row + 1]
        for position in range(first, last):
            growing[position - first] = position << 3
        n_growing, n_hits = last - first, 0
        # A whole level at once: its look-ups do not depend on each other, so their misses overlap.
        for level in range(len(level_ends)):
            n_keys, slop = 0, max_slop if level else 0
            for i in range(n_growing):
                start, gap = (growing[i] & _HIT) >> 3, growing[i] & 7
                for position in range(start, min(start + 1 + slop - gap, last)):
                    keys[n_keys] = _key(growing[i] >> _GRAM, ids[position])
                    steps[n_keys] = (position + 1) << 3 | gap + position - start
                    n_keys += (ids[position] >= 0) & is_earliest(ids, start, position)
            n_growing = onward = 0
            while n_keys:  # a key whose bucket is full waits a round for the next one to load
                for i in range(n_keys):
                    homes[i] = (_home(keys[i], size) + onward) & (size - 1)
                for i in range(min(n_keys, _AHEAD)):
                    prefetch(table, homes[i])
                # Apart from the next loop, whose stores would make each load wait for the last.
                for i in range(n_keys):
                    prefetch(table, homes[min(i + _AHEAD, n_keys - 1)])
                    bucket, value = homes[i], 0
                    for slot in range(bucket, bucket + 4):
                        # All ones for an equal key. `==` would compile to a costly branch.
                        value |= table[slot + 4] & ((table[slot] ^ keys[i]) - 1) >> 63
                    spare[i] = value | np.int64((value == 0) & (table[bucket + 3] != 0))
                waiting = 0
                for i in range(n_keys):
                    key, step, value = keys[i], steps[i], spare[i]
                    hits[n_hits] = value & _HIT | step & 7
                    n_hits += value & 0xF8 != 0
                    growing[n_growing] = value & ~_HIT | step
                    n_growing += value >> _GRAM != 0
                    keys[waiting], steps[waiting] = key, step
                    waiting += value == 1
                n_keys, onward = waiting, onward + 8
        ordered = _sort_by_column(hits, spare, n_hits, level_ends[-1], homes)
        ordered[n_hits], level, tightest = -1, 0, 7
        for i in range(n_hits):
            hit = ordered[i]
            column = hit >> _COLUMN
            while column >= ends[level]:
                level += 1
            frequency[hit & 7] += match_weight(level + 1, hit & 7)
            tightest = min(tightest, hit & 7)
            if ordered[i + 1] >> _COLUMN != column:
                total = 0.0
                for slop in range(max_slop + 1):
                    total += frequency[slop]
                    frequency[slop] = 0.0
                    is_column = hit >> (_SLOPS + slop) & 1
                    out[filled], indices[filled] = total, column
                    filled += is_column & (slop >= tightest)
                    column += is_column
                tightest = 7
        for i in range(indptr[row], filled):
            out[i] = score(out[i], np.float32(last - first))
        indptr[row + 1] = filled


@jitable
def _sort_by_column(hits: Ints, spare: Ints, size: int, n_columns: int, counts: Ints) -> Ints:
    """A radix sort, several times faster here than comparing. Returns the array that holds it."""
    bits = 12
    digits = 3 if size < 1000 else 2
    while n_columns >> bits:
        bits += 1
    digits = max(digits, (bits + 10) // 11)
    width = (bits + digits - 1) // digits
    mask = (1 << width) - 1
    for digit in range(digits):
        shift = _COLUMN + digit * width
        for bucket in range(mask + 1):
            counts[bucket] = 0
        for i in range(size):
            counts[hits[i] >> shift & mask] += 1
        start = 0
        for bucket in range(mask + 1):
            start, counts[bucket] = start + counts[bucket], start
        for i in range(size):
            bucket = hits[i] >> shift & mask
            spare[counts[bucket]] = hits[i]
            counts[bucket] += 1
        hits, spare = spare, hits
    return hits
