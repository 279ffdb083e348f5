"""Drop the weights that have next to no effect on the training decisions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.lanes import LANES

# Effects are counted in bins by the leading bits of their float32, which makes each bin 3% wide.
_SHIFT = 18
_BINS = 1 << 31 - _SHIFT


class Kept(NamedTuple):
    """Weights as parallel arrays."""

    column: Ints
    output: Ints
    value: Floats


def floors(tables: Sequence[Floats], dfs: Sequence[Floats], least: Floats, most: Ints) -> Floats:
    """For each lane, the squared effect that a weight must reach.

    The effect is at least `least`, and so high that no more than `most` weights stay.
    """
    squares: Floats = np.square(least, dtype=np.float32)
    if sum(map(len, tables)) <= most.min():
        return squares
    counts = np.zeros((LANES, _BINS), np.int32)
    for table, df in zip(tables, dfs, strict=True):
        _count(table, df, squares, counts)
    n_bins_over = (counts[:, ::-1].cumsum(axis=1) > most[:, None]).sum(axis=1)
    edges: Floats = (n_bins_over << _SHIFT).astype(np.int32).view(np.float32)
    return np.where(edges > squares, edges, squares)


def kept(table: Floats, df: Floats, floor: Floats, columns: Ints, outputs: Ints) -> Kept:
    """The weights that stay. `columns` and `outputs` number the table's rows and first lanes."""
    size = len(table) * len(outputs) + 1
    found = Kept(np.empty(size, np.int32), np.empty(size, np.uint16), np.empty(size, np.float32))
    size = _extract(table, df, floor, columns, outputs, found)
    return Kept._make(array[:size].copy() for array in found)


@kernel
def prune(table: Floats, df: Floats, floor: Floats) -> None:
    """Zero the weights that do not stay. A squared effect is df * weight^2 / squared scale."""
    for column in range(len(table)):
        for lane in range(LANES):
            weight, square = table[column, lane], table[column, LANES + lane]
            table[column, lane] *= weight * weight * df[column] >= floor[lane] * square


@kernel
def _count(table: Floats, df: Floats, floor: Floats, counts: Ints) -> None:
    """Count each lane's squared effects from `floor` up, in their bins."""
    effects = np.empty(LANES, np.float32)
    bits = effects.view(np.int32)
    for column in range(len(table)):
        if table[column, LANES] > 0:
            for lane in range(LANES):
                effects[lane] = table[column, lane] ** 2 * df[column] / table[column, LANES + lane]
            for lane in range(LANES):
                counts[lane, bits[lane] >> _SHIFT & _BINS - 1] += effects[lane] >= floor[lane]


@kernel
def _extract(
    table: Floats, df: Floats, floor: Floats, columns: Ints, outputs: Ints, found: Kept
) -> int:
    """List in `found` the weights that `prune` would leave, and return their number."""
    size = 0
    for column in range(len(table)):
        if table[column, LANES] > 0:
            for lane in range(len(outputs)):
                weight, square = table[column, lane], table[column, LANES + lane]
                found.column[size], found.output[size] = columns[column], outputs[lane]
                found.value[size] = weight
                size += weight * weight * df[column] >= floor[lane] * square
    return size
