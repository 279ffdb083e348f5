"""Cut texts where no token can continue, and number the distinct pieces.

Such a piece is a chunk: usually one word or one punctuation mark. This is the only pass over every
byte. All finer rules run in Python, once per distinct chunk.
"""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from es_features.kernels.arrays import Ints
from es_features.kernels.compiled import data_pointer, jitable, kernel, prefetch

# The kinds of byte: one that continues a chunk, one that separates chunks, one that is a chunk by
# itself, and "<", which is a chunk by itself unless it opens an HTML tag.
_PART, _SPACE, _ALONE, _TAG = range(4)
_LT, _GT, _SLASH, _BANG, _EQUALS, _BLANK = b"<>/!= "
_LONGEST_TAG = 2000

#: For text that is already analyzed.
SPACES_ONLY = np.full(256, _PART, np.uint8)
SPACES_ONLY[list(string.whitespace.encode())] = _SPACE
#: For raw text. Apostrophes and the marks of an HTML entity can lie inside a word.
PUNCTUATION = SPACES_ONLY.copy()
PUNCTUATION[[ord(mark) for mark in string.punctuation if mark not in "'&#;"]] = _ALONE


class Chunks(NamedTuple):
    ids: Ints  # each chunk's index in `distinct`
    offsets: Ints  # where each text starts in `ids`
    distinct: list[str]
    last_text: bytes
    starts: Ints  # the byte at which each chunk of `last_text` starts, and then unused entries

    @property
    def places(self) -> list[int]:
        """Where each chunk starts in the one text that was cut, in characters."""
        first_bytes = np.frombuffer(self.last_text, np.uint8) & 0xC0 != 0x80
        places: list[int] = (np.cumsum(first_bytes)[self.starts[: len(self.ids)]] - 1).tolist()
        return places


def cut(texts: Sequence[str], kinds: Ints, skip_tags: bool = False) -> Chunks:
    """With `skip_tags`, whatever the first token rules take for an HTML tag is a space."""
    if skip_tags:
        kinds = np.where(np.arange(256) == _LT, np.uint8(_TAG), kinds)
    encoded = [text.encode(errors="replace") for text in texts]
    bounds = np.cumsum([0, *map(len, encoded)])
    data = np.frombuffer(b"".join(encoded), np.uint8)
    # These buffers are reused for each text, so that they stay in the processor's cache.
    starts, ends, codes = np.empty((3, np.diff(bounds).max(initial=0) + 1), np.int64)
    ids, offsets = np.empty(len(data), np.int32), np.zeros(len(texts) + 1, np.int64)
    distinct = np.empty(2 * len(data), np.uint8)
    slots, size = 2 ** max(12, (len(data) // 160).bit_length()), -1
    while size < 0:
        table = np.zeros((slots, 4), np.int64)
        size = _number(data, bounds, kinds, starts, ends, codes, table, ids, offsets, distinct)
        slots *= 4
    names = distinct[:size].tobytes().decode().split(" ")[:-1]
    return Chunks(ids[: offsets[-1]], offsets, names, encoded[-1] if texts else b"", starts)


@jitable
def _tag_end(data: Ints, start: int, stop: int) -> int:
    """Where the HTML tag at `start` ends, or `start` for a plain "<" as in "a<b and c>d"."""
    first = start + 1 + (start + 1 < stop and data[start + 1] == _SLASH)
    if first == stop or not (97 <= data[first] | 32 <= 122 or data[first] == _BANG):
        return start
    words, markup = 1, data[first] == _BANG
    for i in range(first, min(stop, first + _LONGEST_TAG)):
        if data[i] == _GT:
            return i + 1 if markup or words == 1 else start
        if data[i] == _LT:
            break
        markup |= data[i] == _EQUALS
        words += data[i - 1] <= _BLANK < data[i] and data[i] != _SLASH
    return start


@jitable
def _cut(data: Ints, at: int, stop: int, kinds: Ints, starts: Ints, ends: Ints, codes: Ints) -> int:
    """Fill in each chunk's start, end and hash code, and return the number of chunks.

    The code is the chunk's last eight bytes, mixed with any earlier ones.
    """
    found, start, code, before = 0, at, 0, _SPACE
    while at < stop:
        kind: Any = np.int64(kinds[data[at]])
        step = 1
        if kind == _TAG and _tag_end(data, at, stop) > at:
            kind, step = _SPACE, _tag_end(data, at, stop) - at
        # Masks replace a branch at the end of each word, which the processor could not predict.
        starts[found], ends[found], codes[found] = start, at, code
        continues: Any = -np.int64(kind | before == _PART)
        found += (before != _SPACE) & ~continues
        start = start & continues | at & ~continues
        code &= continues
        code = (code << 8 | data[at]) ^ (code >> 56) * 0x9E3779B1
        at, before = at + step, kind
    starts[found], ends[found], codes[found] = start, at, code
    return found + (before != _SPACE)


@kernel
def _number(
    data: Ints,
    bounds: Ints,
    kinds: Ints,
    starts: Ints,
    ends: Ints,
    codes: Ints,
    table: Ints,
    ids: Ints,
    offsets: Ints,
    distinct: Ints,
) -> int:
    """Fill `ids`, and `distinct` with each new chunk and a space. Returns the bytes used there.

    A row of the hash `table` is a chunk's code, length, id and place in `distinct`. Returns -1
    once half of the rows are taken, and the caller then tries a larger table.
    """
    slots, table = len(table), data_pointer(table)
    data, distinct, ids = data_pointer(data), data_pointer(distinct), data_pointer(ids)
    starts, ends, codes = data_pointer(starts), data_pointer(ends), data_pointer(codes)
    count = used = 0
    for text in range(len(bounds) - 1):
        found = _cut(data, bounds[text], bounds[text + 1], data_pointer(kinds), starts, ends, codes)
        first, offsets[text + 1] = offsets[text], offsets[text] + found
        for i in range(found):
            prefetch(table, 4 * _home(codes[i], slots))
        for i in range(found):
            start, length, at = starts[i], ends[i] - starts[i], 4 * _home(codes[i], slots)
            while table[at + 1]:
                same = (table[at] == codes[i]) & (table[at + 1] == length)
                if same and length > 8:  # Up to eight bytes, equal codes mean equal chunks.
                    for k in range(length):
                        same &= distinct[table[at + 3] + k] == data[start + k]
                if same:
                    break
                at = (at + 4) & (4 * slots - 1)
            if not table[at + 1]:
                if 2 * count > slots:
                    return -1
                table[at], table[at + 1] = codes[i], length
                table[at + 2], table[at + 3] = count, used
                for k in range(length):
                    distinct[used + k] = data[start + k]
                distinct[used + length] = _BLANK
                count, used = count + 1, used + length + 1
            ids[first + i] = table[at + 2]
    return used


@jitable
def _home(code: int, slots: int) -> int:
    return ((code ^ code >> 29) * 0x2545F4914F6CDD1D >> 32) & (slots - 1)


def expand(ids: Ints, offsets: Ints, bounds: Ints, parts: Ints) -> Ints:
    """Replace each id `i` by `parts[bounds[i]:bounds[i + 1]]`, and move the `offsets` to match."""
    expanded = np.empty(_expanded_size(ids, bounds), np.int32)
    _expand(ids, offsets, bounds, parts, expanded)
    return expanded


@kernel
def _expanded_size(ids: Ints, bounds: Ints) -> int:
    """How many parts the `ids` have in all."""
    size, bounds = 0, data_pointer(bounds)
    for i in range(len(ids)):
        size += bounds[ids[i] + 1] - bounds[ids[i]]
    return size


@kernel
def _expand(ids: Ints, offsets: Ints, bounds: Ints, parts: Ints, expanded: Ints) -> None:
    """Fill `expanded`, as `expand` describes."""
    ids, bounds, parts = data_pointer(ids), data_pointer(bounds), data_pointer(parts)
    out, size, start = data_pointer(expanded), 0, 0
    for text in range(1, len(offsets)):
        for i in range(start, offsets[text]):
            part, stop = bounds[ids[i]], bounds[ids[i] + 1]
            while part < stop:  # A `range` loop has more overhead, and most have one step.
                out[size], size, part = parts[part], size + 1, part + 1
        start, offsets[text] = offsets[text], size
