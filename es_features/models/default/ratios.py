"""How strongly each column speaks for a class, by naive Bayes's counts (Wang and Manning 2012)."""

from typing import Any, NamedTuple

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, jitable, kernel, prefetch
from es_features.kernels.view import View


class Ratios(NamedTuple):
    df: Floats
    log_ratio: Floats  # the largest log-ratio of any class against the rest


def count_ratios(block: View, rows: Ints, weights: Floats, classes: list[Ints]) -> Ratios:
    """Count in these `rows`. `classes` lists the rows of each class, and the lists may overlap."""
    weights = weights.astype(np.float32)
    totals, ratios = np.zeros(block.n_columns, np.float32), np.ones(block.n_columns, np.float32)
    _count(block, rows, weights, totals)
    df = totals
    if (weights[rows] != 1).any():
        _count(block, rows, np.ones_like(weights), df := np.zeros_like(totals))
    sizes, counts = block.sizes * weights.astype(float), np.zeros_like(totals)
    everything = sizes[rows].sum()
    for members in classes:
        _count(block, members, weights, counts)
        share = (sizes[members].sum() + 1) / (everything + 2)
        _raise_ratios(block, members, counts, totals, share, ratios)
    return Ratios(df, np.log(ratios))


@kernel
def _count(block: View, rows: Ints, weights: Floats, counts: Floats) -> None:
    """Add each row's weight to the `counts` of its columns."""
    indices, counts = data_pointer(block.indices), data_pointer(counts)
    for row in rows:
        weight, stop = weights[row], block.stops[row]
        for i in range(block.starts[row], stop):
            prefetch(counts, indices[min(i + 64, stop - 1)])
            counts[indices[i]] += weight


@kernel
def _raise_ratios(
    block: View, rows: Ints, counts: Floats, totals: Floats, share: float, ratios: Floats
) -> None:
    """Raise `ratios` to one class's against the rest, and clear its `counts`.

    The class has these `rows`, and a `share` of all counts. Both sides are brought to one size
    before smoothing, or every rare column of a large class would look like evidence.
    """
    sizes, n_values = (np.float32(0.5 / share), np.float32(0.5 / (1 - share))), 0
    for row in rows:
        n_values += block.stops[row] - block.starts[row]
    if 8 * n_values > len(counts):  # all columns in order are then quicker than the class's own
        for column in range(len(counts)):
            _raise_ratio(column, counts, totals, sizes, ratios)
    else:
        for row in rows:
            for i in range(block.starts[row], block.stops[row]):
                _raise_ratio(block.indices[i], counts, totals, sizes, ratios)


@jitable
def _raise_ratio(column: int, counts: Floats, totals: Floats, sizes: Any, ratios: Floats) -> None:
    count, zero, one = counts[column], np.float32(0), np.float32(1)
    ratio = (count * sizes[0] + one) / (max(totals[column] - count, zero) * sizes[1] + one)
    ratios[column], counts[column] = max(ratios[column], ratio), zero
