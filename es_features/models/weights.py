"""The weights of one block of features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, kernel, prefetch
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View
from es_features.skipgrams.score import match_weight

if TYPE_CHECKING:
    from es_features.store.folder import Draft, Folder

#: The squared raw scores of a document's lemmas add up to this.
UNIGRAM_MASS = float(match_weight(1, 0))


class Unknown(NamedTuple):
    """Lemmas that have no column count towards a row's length, so a strange text gets doubt."""

    scale: float = 0.0
    n_unigrams: int = 0  # the first columns

    def squares(self, block: View, scale: Floats) -> Floats:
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

    @property
    def n_outputs(self) -> int:
        return self.coef.n_columns

    def dense(self) -> Floats:
        """Of shape (features, outputs)."""
        table = np.zeros((len(self), self.n_outputs), np.float32)
        table[np.repeat(np.arange(len(self)), np.diff(self.coef.indptr)), self.coef.indices] = (
            self.coef.data
        )
        return table

    def times(self, factors: Floats | float) -> Self:
        """With the weights multiplied by one factor, or by a factor for each output."""
        factors = np.broadcast_to(np.asarray(factors, np.float32), self.n_outputs)
        each = factors[0] if np.ptp(factors) == 0 else factors[self.coef.indices]
        return replace(self, coef=replace(self.coef, data=self.coef.data * each))

    def sums(self, block: View) -> tuple[Floats, Floats]:
        """Each row's product with `coef`, and its squared length."""
        products = np.zeros((len(block.starts), self.coef.n_columns))
        squares = np.zeros(len(products))
        if self.coef.n_columns == 1:
            _dense_sums(block, self._pairs, products.reshape(-1), squares)
        else:
            scale = np.zeros(0, np.float32) if self.scale is None else self.scale
            _sums(block, View.of(self.coef), scale, products, squares)
        return products, squares

    @cached_property
    def _pairs(self) -> Floats:
        """With one output, each feature's weight beside its scale: one load in place of four."""
        pairs = np.zeros((len(self), 2), np.float32)
        pairs[np.diff(self.coef.indptr) > 0, 0] = self.coef.data
        pairs[:, 1] = 0 if self.scale is None else self.scale
        return pairs

    def decide(self, block: View) -> Floats:
        products, squares = self.sums(block)
        products /= self.lengths(block, squares)[:, None]
        return products

    def terms(self, row: View, direction: Floats) -> Floats:
        """For each value of a single row, its part of `decide(row) @ direction`."""
        values, columns = row.data[: row.stops[0]], row.indices[: row.stops[0]]
        products = values * matvec(View.of(self.coef).take(columns), direction)
        squares = np.zeros(1) if self.scale is None else squared_lengths(row, self._squares)
        terms: Floats = products / self.lengths(row, squares)
        return terms

    @cached_property
    def _squares(self) -> Floats:
        return np.square(cast(Floats, self.scale))

    def lengths(self, block: View, squares: Floats) -> Floats:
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

    def write(self, draft: "Draft", prefix: str) -> None:
        draft.append(f"{prefix}sizes", np.diff(self.coef.indptr), np.uint16)
        draft.append(f"{prefix}outputs", self.coef.indices, np.uint16)
        draft.append(f"{prefix}coef", self.coef.data, np.float32)
        if self.scale is not None:
            draft.append(f"{prefix}scale", self.scale, np.float32)

    @classmethod
    def read(cls, folder: "Folder", prefix: str, n_features: int, n_outputs: int) -> Self:
        values, scale = np.array(folder.array(f"{prefix}coef", np.float32)), None
        if f"{prefix}scale.float32" in folder.files:
            scale = np.array(folder.array(f"{prefix}scale", np.float32))
            if len(scale) != n_features:
                raise folder.damaged(f"{prefix}scale.float32")
        if f"{prefix}sizes.uint16" not in folder.files:  # format 1 stored them dense, by output
            if len(values) != n_features * n_outputs:
                raise folder.damaged(f"{prefix}coef.float32")
            return cls.of(values.reshape(n_outputs, n_features), scale)
        sizes = folder.array(f"{prefix}sizes", np.uint16)
        outputs = folder.array(f"{prefix}outputs", np.uint16).astype(np.int32)
        coef = Rows(values, outputs, np.append(0, sizes.cumsum(dtype=np.int64)), n_outputs)
        if len(coef) != n_features or not coef.is_sound() or sizes.max(initial=0) > n_outputs:
            raise folder.damaged(f"{prefix}outputs.uint16")
        return cls(coef, scale)


def dense_product(rows: View, table: Floats) -> Floats:
    """`rows @ table`, for a dense table."""
    _add_multiples(rows, table, products := np.zeros((len(rows.starts), table.shape[1])))
    return products


def matvec(rows: View, vector: Floats) -> Floats:
    _multiply(rows, np.asarray(vector, np.float32), False, sums := np.empty(len(rows.starts)))
    return sums


def squared_lengths(rows: View, squares: Floats) -> Floats:
    """Each row's squared length, once its columns are scaled by the roots of `squares`."""
    _multiply(rows, np.asarray(squares, np.float32), True, sums := np.empty(len(rows.starts)))
    return sums


@kernel
def _multiply(rows: View, vector: Floats, squared: bool, sums: Floats) -> None:
    """Put `rows @ vector` in `sums`, with the rows' values `squared` or as they are."""
    data, indices, factors = (
        data_pointer(rows.data),
        data_pointer(rows.indices),
        data_pointer(vector),
    )
    for row in range(len(sums)):
        total = 0.0
        for i in range(rows.starts[row], rows.stops[row]):
            total += np.float64(data[i]) * (data[i] if squared else 1) * factors[indices[i]]
        sums[row] = total


@kernel
def _add_multiples(rows: View, table: Floats, products: Floats) -> None:
    """Add `rows @ table` to `products`."""
    for row in range(len(products)):
        for i in range(rows.starts[row], rows.stops[row]):
            value, line = rows.data[i], rows.indices[i]
            for output in range(table.shape[1]):
                products[row, output] += value * table[line, output]


@kernel
def _known_mass(block: View, scale: Floats, sums: Floats) -> None:
    """Add to `sums` each row's squares in those of the first columns that have a `scale`."""
    for row in range(len(sums)):
        for i in range(block.starts[row], block.stops[row]):
            if block.indices[i] >= len(scale):
                break
            sums[row] += block.data[i] ** 2 * (scale[block.indices[i]] > 0)


@kernel
def _dense_sums(block: View, pairs: Floats, products: Floats, squares: Floats) -> None:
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
def _sums(block: View, coef: View, scale: Floats, products: Floats, squares: Floats) -> None:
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
