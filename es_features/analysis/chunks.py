"""Cut texts where no token can continue, and number the distinct pieces.

This is the only pass over every byte. All finer rules run in Python, once per distinct chunk.
"""

import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from es_features.arrays import Ints
from es_features.compiled import formula, kernel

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
    ids, starts = np.empty(len(data), np.int32), np.empty(len(data), np.int64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    distinct = _cut(data, bounds, kinds, ids, starts, offsets).tobytes().decode().split(" ")
    return Chunks(ids[: offsets[-1]], offsets, distinct[:-1], starts[: offsets[-1]])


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
def _cut(data: Ints, bounds: Ints, kinds: Ints, ids: Ints, starts: Ints, offsets: Ints) -> Ints:
    """Fill `ids`, `starts` and `offsets`. Returns the distinct chunks, each ending in a space."""
    distinct = np.empty(2 * len(data), np.uint8)
    places = np.zeros(len(data) + 1, np.int64)  # of each distinct chunk in `distinct`
    codes = np.empty(len(data), np.int64)
    table: Ints = np.zeros(1024, np.int32)  # ids plus one
    size = found = 0
    for text in range(len(bounds) - 1):
        end, stop = bounds[text], bounds[text + 1]
        while end < stop:
            start, kind = end, kinds[data[end]]
            end += 1
            if kind == _SPACE:
                continue
            if kind == _ALONE and data[start] == _LT and _tag_end(data, start, stop) > start:
                end = _tag_end(data, start, stop)
                continue
            code = (data[start] + 1) * 0x2545F4914F6CDD1D
            while kind == _PART and end < stop and kinds[data[end]] == _PART:
                code = (code + data[end] + 1) * 0x2545F4914F6CDD1D
                end += 1
            slot = (code >> 32) & (len(table) - 1)
            while table[slot]:
                known = table[slot] - 1
                place = places[known]
                same = codes[known] == code and places[known + 1] - place == end - start + 1
                for i in range(end - start if same else 0):
                    same &= distinct[place + i] == data[start + i]
                if same:
                    break
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                for i in range(end - start):
                    distinct[places[size] + i] = data[start + i]
                distinct[places[size] + end - start] = _BLANK
                places[size + 1] = places[size] + end - start + 1
                codes[size] = code
                size += 1
                table[slot] = size
            ids[found], starts[found] = table[slot] - 1, start
            found += 1
            if 3 * size > len(table):
                table = _regrown(codes, size, 4 * len(table))
        offsets[text + 1] = found
    return distinct[: places[size]]


@formula
def _regrown(codes: Ints, size: int, slots: int) -> Ints:
    table = np.zeros(slots, np.int32)
    for known in range(size):
        slot = (codes[known] >> 32) & (slots - 1)
        while table[slot]:
            slot = (slot + 1) & (slots - 1)
        table[slot] = known + 1
    return table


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
