"""The weights of one block of features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.compiled import data_pointer, kernel
from es_features.matrix import Rows
from es_features.models.features.block import Block


@dataclass(frozen=True)
class Weights:
    """A row x adds `x @ coef / |scale * x|` to the decision values; with no scale, `x @ coef`."""

    coef: Rows  # features by outputs: with many classes, most weights are zero
    scale: Floats | None = None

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
        scale = np.zeros(0, np.float32) if self.scale is None else self.scale
        _sums(block, Block.of(self.coef), scale, products, squares)
        return products, squares

    def decide(self, block: Block) -> Floats:
        products, squares = self.sums(block)
        return products / lengths(squares)[:, None]

    def used(self) -> Ints:
        """The features that can change a decision."""
        return np.flatnonzero(np.diff(self.coef.indptr) if self.scale is None else self.scale)

    def pruned(self) -> "Weights":
        """With the `used` features alone."""
        used, coef = self.used(), self.coef
        indptr = np.append(coef.indptr[used], len(coef.data))
        scale = None if self.scale is None else self.scale[used]
        return Weights(Rows(coef.data, coef.indices, indptr, coef.n_columns), scale)


def lengths(squares: Floats) -> Floats:
    """A row of zeros has nothing to divide."""
    return np.where(squares > 0, np.sqrt(squares), 1.0)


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
