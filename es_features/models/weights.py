"""The weights of one block of features."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, kernel, prefetch
from es_features.kernels.matrix import Rows
from es_features.models.features.block import Block
from es_features.skipgrams.score import match_weight

#: The squared raw scores of a document's lemmas add up to this.
UNIGRAM_MASS = float(match_weight(1, 0))


class Unknown(NamedTuple):
    """Lemmas that have no column count towards a row's length, so a strange text gets doubt."""

    scale: float = 0.0
    n_unigrams: int = 0  # the first columns

    def squares(self, block: Block, scale: Floats) -> Floats:
        """What they add to each row's squared length. A column of `scale` zero is unknown too."""
        known = np.zeros(len(block.starts))
        if self.scale:
            _known_mass(block, scale[: self.n_unigrams], known)
        squares: Floats = self.scale**2 * (UNIGRAM_MASS - known).clip(0)
        return squares


_NOTHING = Unknown()


@dataclass(frozen=True)
class Weights:
    """A row x adds `x @ coef / |scale * x|` to the decision values; with no scale, `x @ coef`."""

    coef: Rows  # features by outputs: with many classes, most weights are zero
    scale: Floats | None = None
    unknown: Unknown = _NOTHING

    @classmethod
    def of(cls, coef: Floats, scale: Floats | None = None) -> Self:
        """From dense weights of shape (outputs, features)."""
        kept = coef.T != 0
        indptr = np.append(0, kept.sum(axis=1).cumsum())
        outputs = np.nonzero(kept)[1].astype(np.int32)
        return cls(Rows(coef.T[kept].astype(np.float32), outputs, indptr, len(coef)), scale)

    def __len__(self) -> int:
        return len(self.coef)

    def sums(self, block: Block) -> tuple[Floats, Floats]:
        """Each row's product with `coef`, and its squared length."""
        products = np.zeros((len(block.starts), self.coef.n_columns))
        squares = np.zeros(len(products))
        if self.coef.n_columns == 1:
            _dense_sums(block, self._pairs, products.reshape(-1), squares)
        else:
            scale = np.zeros(0, np.float32) if self.scale is None else self.scale
            _sums(block, Block.of(self.coef), scale, products, squares)
        return products, squares

    @cached_property
    def _pairs(self) -> Floats:
        """With one output, each feature's weight beside its scale: one load in place of four."""
        pairs = np.zeros((len(self), 2), np.float32)
        pairs[np.diff(self.coef.indptr) > 0, 0] = self.coef.data
        pairs[:, 1] = 0 if self.scale is None else self.scale
        return pairs

    def decide(self, block: Block) -> Floats:
        products, squares = self.sums(block)
        return products / self.lengths(block, squares)[:, None]

    def lengths(self, block: Block, squares: Floats) -> Floats:
        """From the rows' `sums`. A row of zeros has nothing to divide."""
        if self.scale is not None:
            squares = squares + self.unknown.squares(block, self.scale)
        return np.where(squares > 0, np.sqrt(squares), 1.0)

    def magnitudes(self) -> Floats:
        """For each feature, the sum of its absolute weights."""
        features = np.repeat(np.arange(len(self)), np.diff(self.coef.indptr))
        return np.bincount(features, np.abs(self.coef.data), len(self)).astype(float)

    def used(self) -> Ints:
        """The features that can change a decision."""
        return np.flatnonzero(np.diff(self.coef.indptr) if self.scale is None else self.scale)

    def pruned(self) -> "Weights":
        """With the `used` features alone."""
        used, coef = self.used(), self.coef
        indptr = np.append(coef.indptr[used], len(coef.data))
        scale = None if self.scale is None else self.scale[used]
        unknown = Unknown(self.unknown.scale, int(np.searchsorted(used, self.unknown.n_unigrams)))
        return Weights(Rows(coef.data, coef.indices, indptr, coef.n_columns), scale, unknown)


@kernel
def _known_mass(block: Block, scale: Floats, sums: Floats) -> None:
    """Add to `sums` each row's squares in those of the first columns that have a `scale`."""
    for row in range(len(sums)):
        for i in range(block.starts[row], block.stops[row]):
            if block.indices[i] >= len(scale):
                break
            sums[row] += block.data[i] ** 2 * (scale[block.indices[i]] > 0)


@kernel
def _dense_sums(block: Block, pairs: Floats, products: Floats, squares: Floats) -> None:
    """`_sums` for one output, whose weights and scales are the columns of `pairs`."""
    data, indices = data_pointer(block.data), data_pointer(block.indices)
    table = data_pointer(pairs)
    for row in range(len(squares)):
        product, square, stop = 0.0, 0.0, block.stops[row]
        for i in range(block.starts[row], stop):
            prefetch(table, 2 * indices[min(i + 32, stop - 1)])
            product += data[i] * table[2 * indices[i]]
            square += (data[i] * table[2 * indices[i] + 1]) ** 2
        products[row], squares[row] = product, square


@kernel
def _sums(block: Block, coef: Block, scale: Floats, products: Floats, squares: Floats) -> None:
    """Add `block @ coef` to `products`, and each row's scaled squares to `squares`."""
    data, indices = data_pointer(block.data), data_pointer(block.indices)
    starts, stops = data_pointer(coef.starts), data_pointer(coef.stops)
    weights, outputs = data_pointer(coef.data), data_pointer(coef.indices)
    n_outputs, totals, scales = products.shape[1], data_pointer(products), data_pointer(scale)
    for row in range(len(squares)):
        square = 0.0
        for i in range(block.starts[row], block.stops[row] if len(scale) else 0):
            square += (data[i] * scales[indices[i]]) ** 2
        squares[row] = square
        for i in range(block.starts[row], block.stops[row]):
            for j in range(starts[indices[i]], stops[indices[i]]):
                totals[row * n_outputs + outputs[j]] += data[i] * weights[j]
