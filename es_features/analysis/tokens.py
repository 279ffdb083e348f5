"""Analyzed documents, as one flat array of lemma ids plus offsets."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Flags, Ints


class Span(NamedTuple):
    """A token's lemma, and the characters `text[start:end]` that it came from."""

    lemma: str
    start: int
    end: int


@dataclass(frozen=True)
class Tokens:
    """Document `d` is `[lemmas[i] for i in ids[offsets[d]:offsets[d + 1]]]`.

    Lemmas are distinct, never empty, and hold no white space.
    """

    ids: Ints  # int32
    offsets: Ints  # int64, from 0
    lemmas: list[str]

    @classmethod
    def from_lists(cls, documents: Iterable[Iterable[str]]) -> Self:
        lists = [list(document) for document in documents]
        numbering = Numbering()
        ids = numbering.ids(chain.from_iterable(lists))
        return cls(ids, np.cumsum([0, *map(len, lists)]), numbering.lemmas)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def document(self, row: int) -> list[str]:
        ids = self.ids[self.offsets[row] : self.offsets[row + 1]]
        return [self.lemmas[i] for i in ids.tolist()]

    def select(self, rows: Flags) -> "Tokens":
        offsets = np.concatenate([[0], np.cumsum(self.lengths[rows])])
        return Tokens(self.ids[np.repeat(rows, self.lengths)], offsets, self.lemmas)

    def rows(self, start: int, stop: int) -> "Tokens":
        """A run of documents, with no copy of their ids."""
        offsets = self.offsets[start : stop + 1]
        return Tokens(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0], self.lemmas)


class Numbering:
    """Gives each lemma one id, across any number of batches."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = defaultdict(count().__next__)

    @property
    def lemmas(self) -> list[str]:
        return list(self._ids)

    def ids(self, lemmas: Iterable[str]) -> Ints:
        return np.fromiter(map(self._ids.__getitem__, lemmas), np.int32)

    def renumber(self, tokens: Tokens) -> Ints:
        return self.ids(tokens.lemmas)[tokens.ids]

    def join(self, parts: list[Tokens]) -> Tokens:
        ids = np.concatenate([self.renumber(part) for part in parts])
        offsets = np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]))
        return Tokens(ids, offsets, self.lemmas)
