"""The embedded matcher: walk the prefix tree along each document."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from es_features.analysis.tokens import Tokens
from es_features.kernels.arrays import Floats, Ints, runs
from es_features.kernels.compiled import bit_count, data_pointer, jitable, kernel, prefetch
from es_features.kernels.lanes import value_in_bucket
from es_features.kernels.matrix import Rows, stack
from es_features.kernels.resources import require_memory
from es_features.kernels.threads import in_threads
from es_features.skipgrams.mining import skip_limit
from es_features.skipgrams.score import apply_idf, match_weight, score
from es_features.skipgrams.settings import SHRINK, Weighting
from es_features.skipgrams.tree import (
    BELOW_NEXT,
    BUCKET,
    NEXT,
    NODE,
    ROOT,
    SLOPS,
    hash_table,
    home,
    key_of,
    next_bit,
)
from es_features.skipgrams.vocabulary import Vocabulary

T = TypeVar("T")

_BLOCK_TOKENS = 2**15
_AHEAD = 48  # look-ups that are under way at once
_RADIX_BITS = 11


class _Buffers(NamedTuple):
    """Work arrays for one document. `_scan` describes the integers that are packed in them."""

    tokens: Ints
    keys: Ints
    steps: Ints  # one for each key
    nodes: Ints  # the values of the grams that matched and can grow
    places: Ints  # the step of each of those
    hits: Ints
    homes: Ints
    spare: Ints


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
    def _table(self) -> Ints:
        return hash_table(self.vocabulary)

    def map(self, tokens: Tokens, finish: Callable[[Rows, Tokens], T]) -> Iterator[T]:
        """`finish(scores, tokens)` for each block of rows in order, computed on all cores."""
        numbers = np.fromiter(map(self._numbers.get, tokens.lemmas, repeat(-1)), np.int32)
        blocks = [tokens.rows(*run) for run in runs(tokens.offsets, _BLOCK_TOKENS)]
        return in_threads(lambda block: finish(self._score(block, numbers), block), blocks)

    def blocks(self, tokens: Tokens) -> Iterator[Rows]:
        return self.map(tokens, lambda scores, _: scores)

    def rows(self, tokens: Tokens) -> Rows:
        return stack(self.blocks(tokens), len(tokens), len(self.vocabulary))

    def _score(self, tokens: Tokens, numbers: Ints) -> Rows:
        vocabulary, slops = self.vocabulary, tuple(range(self.vocabulary.max_slop + 1))
        # The most grams that can start at one token. Memory that is never touched costs nothing.
        per_token = math.comb(vocabulary.max_n + vocabulary.max_slop, len(slops))
        shape = len(_Buffers._fields), int(tokens.lengths.max()) * per_token + 2**_RADIX_BITS
        buffers, sums = _Buffers(*np.empty(shape, np.int64)), np.zeros((2, len(slops)))
        capacity = len(slops) + min(
            len(tokens.ids) * per_token * len(slops), len(tokens) * len(vocabulary)
        )
        data, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
        indptr = np.zeros(len(tokens) + 1, np.int64)
        ids, tree = numbers.take(tokens.ids), (self._table, vocabulary.level_ends)
        _scan(ids, tokens.offsets, *tree, slops, buffers, sums, data, indices, indptr)
        data, indices = data[: indptr[-1]].copy(), indices[: indptr[-1]].copy()
        scores = Rows(data, indices, indptr, len(vocabulary))
        if self.weighting == "idf":  # in place, while the block is still in the cache
            apply_idf(*scores.arrays()[:2], vocabulary.idf, data)
        return scores


def training_rows(scanner: Scanner, tokens: Tokens) -> Rows:
    """The matrix of the documents that were mined, whose size is known before it is made."""
    values = int(scanner.vocabulary.df.sum())
    remedy = f"{SHRINK} Or use the command line, which keeps matrices on disk."
    require_memory(8 * values, f"A matrix of {values:,} values", remedy)
    return scanner.rows(tokens)


@kernel
def _scan(
    ids: Ints,
    offsets: Ints,
    table: Ints,
    level_ends: Ints,
    slops: tuple[int, ...],
    buffers: _Buffers,
    sums: Floats,
    data: Floats,
    indices: Ints,
    indptr: Ints,
) -> None:
    """Fill the CSR arrays with the raw scores of each document, `ids[offsets[d]:offsets[d + 1]]`.

    A lemma that the vocabulary lacks is -1. `table` is the tree, with the keys and values that
    `tree.py` lays out, and `level_ends` says where the columns of each gram length end. `slops` is
    a tuple since its length is then compiled in, which unrolls the loops over it.

        bits     63..37             36..8           7..3           2..0
        hit      0                  first column    slops' bits    gap
        step     0                  next position, in 36..3        gap
        token    its `next_bit`     its `skip_limit`, in 36..32; lemma + 1, in 31..0

    Take "waste of time", where "waste" is column 7, and "waste time" has columns 40 and 41 for
    slops 1 and 2:

    1. Level 0 looks up (root, lemma) at each position. "waste" gives a hit, and since grams extend
       it, its value goes to `nodes` and its step (position 1, gap 0) to `places`.
    2. Level 1 has the keys (7, "of") at gap 0, unless the value rules that lemma out, and
       (7, "time") at gap 1. The second is found, and gives the hit (column 40, slops 0b110, gap 1).
    3. The hits are sorted by column. That one adds 1 / (2 + 1 + 1) to the frequency at gap 1, so
       both columns get the score sqrt(1/4 / 3 tokens).
    """
    for row in range(len(offsets) - 1):
        n_keys = length = offsets[row + 1] - offsets[row]
        _start(data_pointer(ids[offsets[row] :]), length, len(slops), buffers)
        n_hits = 0
        # A whole level at once: its look-ups do not depend on each other, so cache misses overlap.
        for _ in range(len(level_ends)):
            n_nodes, n_hits = _look_up(table, n_keys, n_hits, buffers)
            n_keys = _extend(n_nodes, len(slops), buffers)
        hits = _sort_by_column(n_hits, level_ends[-1], buffers)
        start = indptr[row]
        indptr[row + 1] = _add_up(hits, level_ends, len(slops), sums, data, indices, start)
        scores = data[start : indptr[row + 1]]
        for i in range(len(scores)):
            scores[i] = score(scores[i], np.float32(length))


@jitable
def _start(ids: Ints, length: int, n_slops: int, buffers: _Buffers) -> None:
    """Pack a document's tokens, and make a key from the root to each."""
    tokens, keys = data_pointer(buffers.tokens), data_pointer(buffers.keys)
    steps = data_pointer(buffers.steps)
    for at in range(length):
        tokens[at] = next_bit(ids[at]) * (ids[at] >= 0) | skip_limit(ids, at) << 32 | ids[at] + 1
        keys[at], steps[at] = key_of(ROOT, ids[at] + 1), (at + 1) << 3
    for at in range(length, length + n_slops):
        tokens[at] = 0


@jitable
def _look_up(table: Ints, n_keys: int, n_hits: int, buffers: _Buffers) -> tuple[int, int]:
    """Find the keys. Fills `nodes` and `places`, adds to `hits`, and returns both new sizes."""
    keys, steps = data_pointer(buffers.keys), data_pointer(buffers.steps)
    nodes, places = data_pointer(buffers.nodes), data_pointer(buffers.places)
    homes, values = data_pointer(buffers.homes), data_pointer(buffers.spare)
    size, table, hits = len(table), data_pointer(table), data_pointer(buffers.hits)
    n_nodes = onward = 0
    while n_keys:  # A key that is missing from a full bucket tries the next bucket next round.
        for i in range(n_keys):
            homes[i] = (home(keys[i], size) + onward) & (size - 1)
        for i in range(min(n_keys, _AHEAD)):
            prefetch(table, homes[i])
        # This is kept apart from the next loop, whose stores would make each load wait its turn.
        for i in range(n_keys):
            prefetch(table, homes[min(i + _AHEAD, n_keys - 1)])
            is_full = np.int64(table[homes[i] + 3] != 0)
            values[i] = value_in_bucket(table, homes[i], keys[i]) | is_full
        waiting = 0
        for i in range(n_keys):  # each store is kept or overwritten: a branch would cost more
            key, step, value = keys[i], steps[i], values[i]
            hits[n_hits] = value & (BELOW_NEXT - 7) | step & 7
            n_hits += value & (31 << SLOPS) != 0
            nodes[n_nodes], places[n_nodes] = value, step
            n_nodes += value >> NEXT != 0
            keys[waiting], steps[waiting] = key, step
            waiting += value == 1
        n_keys, onward = waiting, onward + BUCKET
    return n_nodes, n_hits


@jitable
def _extend(n_nodes: int, n_slops: int, buffers: _Buffers) -> int:
    """Make a key from each of `nodes` to each token that it may step to. Returns their number."""
    keys, steps = data_pointer(buffers.keys), data_pointer(buffers.steps)
    nodes, places = data_pointer(buffers.nodes), data_pointer(buffers.places)
    tokens, n_keys = data_pointer(buffers.tokens), 0
    for i in range(n_nodes):
        node, position, gap = nodes[i], places[i] >> 3, places[i] & 7
        for skipped in range(n_slops):
            token = tokens[position + skipped]
            keys[n_keys] = key_of(node, token & 0xFFFFFFFF)
            steps[n_keys] = ((position + skipped + 1) << 3) + gap + skipped
            is_allowed = (skipped < token >> 32 & 7) & (gap + skipped < n_slops)
            n_keys += is_allowed & ((node & token) >> NEXT != 0)
    return n_keys


@jitable
def _sort_by_column(size: int, n_columns: int, buffers: _Buffers) -> Any:
    """The sorted hits, then a sentinel. Radix sort is several times faster here than comparing."""
    hits, spare = data_pointer(buffers.hits), data_pointer(buffers.spare)
    counts, places = data_pointer(buffers.keys), data_pointer(buffers.steps)
    bits = 6
    while n_columns >> bits:
        bits += 1
    # Fewer hits take narrower digits, since each bucket costs about half as much as a hit.
    digits = -(-bits // (_RADIX_BITS if size > 1000 else 8 if size > 100 else 6))
    width = -(-bits // digits)
    mask = (1 << width) - 1
    for bucket in range(mask + 1):
        counts[bucket] = 0
    for i in range(size):
        counts[hits[i] >> NODE & mask] += 1
    for digit in range(digits):
        shift, start = NODE + digit * width, 0
        for bucket in range(mask + 1):
            places[bucket], start, counts[bucket] = start, start + counts[bucket], 0
        for i in range(size):
            hit = hits[i]
            place = places[hit >> shift & mask]
            spare[place], places[hit >> shift & mask] = hit, place + 1
            counts[hit >> (shift + width) & mask] += 1
        hits, spare = spare, hits
    hits[size] = 1 << 62
    return hits


@jitable
def _add_up(
    hits: Ints, level_ends: Ints, n_slops: int, sums: Floats, data: Floats, indices: Ints, at: int
) -> int:
    """Write each column that the sorted `hits` match, and its frequency. Returns the next `at`."""
    weights, frequency = data_pointer(sums[0]), data_pointer(sums[1])  # both by gap
    data, indices, i = data_pointer(data), data_pointer(indices), 0
    for level in range(len(level_ends)):
        end = level_ends[level] << NODE
        for gap in range(n_slops):
            weights[gap] = match_weight(level + 1, gap)
        while hits[i] < end:
            hit = hits[i]
            column, slops, gap = hit >> NODE, hit >> SLOPS & 31, hit & 7
            if hits[i + 1] >> NODE != column:  # most grams match once, and need no sums
                count = bit_count(slops >> gap)
                for k in range(n_slops):
                    data[at + k] = weights[gap]
                    indices[at + k] = column + bit_count(slops) - count + k
                at, i = at + count, i + 1
                continue
            while hits[i] >> NODE == column:
                frequency[hits[i] & 7] += weights[hits[i] & 7]
                gap, i = min(gap, hits[i] & 7), i + 1
            total = 0.0
            for slop in range(n_slops):
                total, frequency[slop] = total + frequency[slop], 0
                data[at], indices[at] = total, column
                at += slops >> slop & (slop >= gap)
                column += slops >> slop & 1
    return at
