"""Subwords: the character 2- to 5-grams of a lemma that has a space at both ends."""

from functools import cached_property
from typing import Self

import numpy as np

from es_features.kernels.arrays import Ints
from es_features.kernels.compiled import jitable, kernel
from es_features.kernels.matrix import Rows

_SHORTEST, LONGEST = 2, 5
_SPACE = ord(" ")


class Subwords:
    """A set of subwords. Row i of `codes` has the code points of subword i, padded with zeros."""

    def __init__(self, codes: Ints) -> None:
        self.codes = codes

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def found_in(cls, lemmas: list[str]) -> tuple[Self, Rows]:
        """Every subword of these lemmas, and their `spelling`."""
        text = _joined(lemmas)
        codes = np.zeros((len(text) * (LONGEST - 1), LONGEST), np.uint32)
        spelling = _spell(text, len(lemmas), codes, _empty_table(len(codes) // 2), learn=True)
        return cls(codes[: spelling.n_columns]), spelling

    def names(self) -> list[str]:
        names: list[str] = self.codes.view(f"U{LONGEST}").ravel().tolist()
        return names

    def spelling(self, lemmas: list[str]) -> Rows:
        """A row for each lemma, with a 1 for each time that it holds one of these subwords."""
        return _spell(_joined(lemmas), len(lemmas), self.codes, self._table, learn=False)

    @cached_property
    def _table(self) -> Ints:
        _index(self.codes, table := _empty_table(len(self)))
        return table


def _joined(lemmas: list[str]) -> Ints:
    """The code points of " a b c ": neighbours share the space between them."""
    return np.frombuffer(" ".join(["", *lemmas, ""]).encode("utf-32-le", "replace"), np.uint32)


def _empty_table(size: int) -> Ints:
    return np.full(2 << (size + 1).bit_length(), -1, np.int32)


def _spell(text: Ints, n_lemmas: int, codes: Ints, table: Ints, *, learn: bool) -> Rows:
    indices = np.empty(len(text) * (LONGEST - 1), np.int32)
    indptr = np.zeros(n_lemmas + 1, np.int64)
    n_subwords = _look_up(text, codes, table, learn, indices, indptr)
    return Rows(np.ones(indptr[-1], np.float32), indices[: indptr[-1]], indptr, n_subwords)


@jitable
def _slot(text: Ints, start: int, size: int, codes: Ints, table: Ints) -> int:
    """Where the hash `table` has the number of `text[start : start + size]`, or would have it."""
    slot = 0
    for i in range(start, start + size):
        slot = (slot + int(text[i])) * 0x2545F4914F6CDD1D
    slot >>= 32
    while True:
        slot = (slot + 1) & (len(table) - 1)
        known = table[slot]
        if known < 0:
            return slot
        same = size == LONGEST or codes[known, size] == 0
        for i in range(size):
            same &= codes[known, i] == text[start + i]
        if same:
            return slot


@kernel
def _index(codes: Ints, table: Ints) -> None:
    """Enter the number of each row of `codes` in the hash `table`."""
    for number in range(len(codes)):
        size = LONGEST
        while size and not codes[number, size - 1]:
            size -= 1
        table[_slot(codes[number], 0, size, codes, table)] = number


@kernel
def _look_up(text: Ints, codes: Ints, table: Ints, learn: bool, indices: Ints, indptr: Ints) -> int:
    """Fill the CSR arrays with the subwords of each lemma in `text`, and return their number.

    With `learn`, `codes` starts empty and gains each new subword. Otherwise those are skipped.
    """
    n_subwords, filled, lemma = 0 if learn else len(codes), 0, 0
    for start in range(len(text) - 1):
        for size in range(_SHORTEST, LONGEST + 1):
            slot = _slot(text, start, size, codes, table)
            if learn and table[slot] < 0:
                for i in range(size):
                    codes[n_subwords, i] = text[start + i]
                table[slot] = n_subwords
                n_subwords += 1
            indices[filled] = table[slot]
            filled += table[slot] >= 0
            if text[start + size - 1] == _SPACE:
                break
        if text[start + 1] == _SPACE:
            lemma += 1
            indptr[lemma] = filled
    return n_subwords
