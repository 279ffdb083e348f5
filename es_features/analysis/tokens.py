"""Analyzed documents, as one flat array of lemma ids plus offsets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from es_features.arrays import Ints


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
        numbers: dict[str, int] = {}
        ids: list[int] = []
        offsets = [0]
        for document in documents:
            ids += [numbers.setdefault(lemma, len(numbers)) for lemma in document]
            offsets.append(len(ids))
        return cls(np.array(ids, np.int32), np.array(offsets, np.int64), list(numbers))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def document(self, row: int) -> list[str]:
        ids = self.ids[self.offsets[row] : self.offsets[row + 1]]
        return [self.lemmas[i] for i in ids.tolist()]

    def rows(self, start: int, stop: int) -> "Tokens":
        """A run of documents, with no copy of their ids."""
        offsets = self.offsets[start : stop + 1]
        return Tokens(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0], self.lemmas)
