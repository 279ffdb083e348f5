"""The tags of many rows, in memory that grows with the tags that are given.

They are held as an array with a tuple for each row, of its tags' numbers in ascending order.
"""

from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from es_features.kernels.arrays import Flags, Ints

TagSets = NDArray[np.object_]


def tag_sets(rows: Iterable[Iterable[int]]) -> TagSets:
    return np.fromiter((tuple(sorted(set(tags))) for tags in rows), object)


class Pairs(NamedTuple):
    """Each tag that a row has, sorted by row and then by tag."""

    rows: Ints
    tags: Ints

    @classmethod
    def of(cls, sets: TagSets) -> Self:
        sizes = np.fromiter(map(len, sets), np.intp, len(sets))
        tags = np.fromiter(chain.from_iterable(sets), np.intp)
        return cls(np.repeat(np.arange(len(sets)), sizes), tags)

    @classmethod
    def flagged(cls, flags: Flags, tags: Ints) -> Self:
        """From two arrays of one shape, with a line for each row."""
        return cls(np.nonzero(flags)[0], tags[flags])

    def where(self, wanted: Flags) -> "Pairs":
        return Pairs(self.rows[wanted], self.tags[wanted])

    def sets(self, n_rows: int) -> TagSets:
        tags, ends = self.tags.tolist(), self.rows.searchsorted(np.arange(n_rows + 1)).tolist()
        return tag_sets(tags[start:stop] for start, stop in pairwise(ends))

    def within(self, other: "Pairs") -> Flags:
        """Which of these pairs the `other` has too."""
        return np.isin(self.rows << 32 | self.tags, other.rows << 32 | other.tags)

    def flags(self, tags: Ints) -> Flags:
        """Whether each row has each of the `tags`, which are (rows, any number)."""
        pair, place = np.nonzero(tags[self.rows] == self.tags[:, None])
        flags = np.zeros(tags.shape, bool)
        flags[self.rows[pair], place] = True
        return flags

    def crossed(self, other: "Pairs") -> tuple[Any, Any]:
        """Each of a row's tags here, with each of the same row's tags in the `other`."""
        starts, stops = (other.rows.searchsorted(self.rows + step) for step in (0, 1))
        sizes = stops - starts
        places = np.repeat(stops - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        return np.repeat(self.tags, sizes), other.tags[places]
