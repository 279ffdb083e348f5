"""Cut texts where no token can continue, and number the distinct pieces.

This is the only pass over every byte. All finer rules run in Python, once per distinct chunk.
"""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from es_features.arrays import Ints
from es_features.compiled import bare, formula, kernel, prefetch

_PART, _SPACE, _ALONE = range(3)  # what a byte is: part of a chunk, between chunks, or a chunk
_LT, _GT, _SLASH, _BANG, _EQUALS, _BLANK = b"<>/!= "
_LONGEST_TAG = 2000

#: For text that is already analyzed.
SPACES_ONLY = np.full(256, _PART, np.uint8)
SPACES_ONLY[list(string.whitespace.encode())] = _SPACE
#: For raw text. Apostrophes and the marks of an HTML entity can lie inside a word.
PUNCTUATION = SPACES_ONLY.copy()
PUNCTUATION[[ord(mark) for mark in string.punctuation if mark not in "'&#;"]] = _ALONE


class Chunks(NamedTuple):
    ids: Ints
    offsets: Ints  # of each text in `ids`
    distinct: list[str]
    starts: Ints  # of each chunk, in the UTF-8 bytes of all the texts

    def places(self, text: str) -> list[int]:
        """Where each chunk starts in the one text that was cut, in characters."""
        first_bytes = np.frombuffer(encode(text), np.uint8) & 0xC0 != 0x80
        places: list[int] = (np.cumsum(first_bytes)[self.starts] - 1).tolist()
        return places


def encode(text: str) -> bytes:
    return text.encode(errors="replace")


def cut(texts: Sequence[str], kinds: Ints) -> Chunks:
    encoded = [encode(text) for text in texts]
    bounds = np.cumsum([0, *map(len, encoded)])
    data = np.frombuffer(b"".join(encoded), np.uint8)
    starts, ends, codes = np.empty((3, len(data)), np.int64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    _cut(data, bounds, kinds, starts, ends, codes, offsets)
    ids, distinct = np.empty(offsets[-1], np.int32), np.empty(2 * len(data), np.uint8)
    slots = 2 ** max(12, int(offsets[-1] // 32).bit_length())
    while (size := _number(data, starts, ends, codes, slots, ids, distinct)) < 0:
        slots *= 4
    return Chunks(
        ids, offsets, distinct[:size].tobytes().decode().split(" ")[:-1], starts[: len(ids)]
    )


@formula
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


@kernel
def _cut(
    data: Ints, bounds: Ints, kinds: Ints, starts: Ints, ends: Ints, codes: Ints, offsets: Ints
) -> None:
    """Find each chunk's bounds, and its code: its last bytes, mixed with any before those."""
    data, kinds, starts, ends, codes = (
        bare(data),
        bare(kinds),
        bare(starts),
        bare(ends),
        bare(codes),
    )
    found = 0
    for text in range(len(bounds) - 1):
        at, stop = bounds[text], bounds[text + 1]
        start, code, before = at, 0, _SPACE
        while at < stop:
            kind: Any = np.int64(kinds[data[at]])
            step = 1
            if data[at] == _LT and kind == _ALONE and _tag_end(data, at, stop) > at:
                kind, step = _SPACE, _tag_end(data, at, stop) - at
            # With no branch on the length of a word, which no processor can predict.
            starts[found], ends[found], codes[found] = start, at, code
            continues: Any = -np.int64(kind | before == _PART)
            found += (before != _SPACE) & ~continues
            start = start & continues | at & ~continues
            code &= continues
            code = (code << 8 | data[at]) ^ (code >> 56) * 0x9E3779B1
            at, before = at + step, kind
        if before != _SPACE:
            starts[found], ends[found], codes[found] = start, at, code
            found += 1
        offsets[text + 1] = found


@kernel
def _number(
    data: Ints, starts: Ints, ends: Ints, codes: Ints, slots: int, ids: Ints, distinct: Ints
) -> int:
    """Fill `ids`, and `distinct` with each new chunk and a space. Returns the bytes used there.

    Gives up, with -1, when half of the hash table's `slots` are full.
    """
    table = np.zeros((slots, 4), np.int64)  # code, length, id and place in `distinct`
    count = used = 0
    for i in range(len(ids)):
        prefetch(bare(table), 4 * _home(codes[min(i + 12, len(ids) - 1)], slots))
        start, length, slot = starts[i], ends[i] - starts[i], _home(codes[i], slots)
        while table[slot, 1]:
            same = (table[slot, 0] == codes[i]) & (table[slot, 1] == length)
            if same and length > 8:  # a shorter chunk is its own code
                for k in range(length):
                    same &= distinct[table[slot, 3] + k] == data[start + k]
            if same:
                break
            slot = (slot + 1) & (slots - 1)
        if not table[slot, 1]:
            if 2 * count > slots:
                return -1
            table[slot, 0], table[slot, 1] = codes[i], length
            table[slot, 2], table[slot, 3] = count, used
            for k in range(length):
                distinct[used + k] = data[start + k]
            distinct[used + length] = _BLANK
            count, used = count + 1, used + length + 1
        ids[i] = table[slot, 2]
    return used


@formula
def _home(code: int, slots: int) -> int:
    return ((code ^ code >> 29) * 0x2545F4914F6CDD1D >> 32) & (slots - 1)


@kernel
def expand(ids: Ints, offsets: Ints, bounds: Ints, parts: Ints) -> tuple[Ints, Ints]:
    """Replace each id `i` by `parts[bounds[i]:bounds[i + 1]]`. Returns new ids and offsets."""
    size = 0
    for chunk in ids:
        size += bounds[chunk + 1] - bounds[chunk]
    new_ids, new_offsets = np.empty(size, np.int32), np.zeros(len(offsets), np.int64)
    size = 0
    for text in range(len(offsets) - 1):
        for chunk in ids[offsets[text] : offsets[text + 1]]:
            for i in range(bounds[chunk], bounds[chunk + 1]):
                new_ids[size] = parts[i]
                size += 1
        new_offsets[text + 1] = size
    return new_ids, new_offsets
