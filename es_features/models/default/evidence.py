"""How strongly each column speaks for a class, by naive Bayes's counts (Wang and Manning 2012)."""

from typing import NamedTuple

import numpy as np

from es_features.arrays import Floats, Ints
from es_features.compiled import data_pointer, kernel
from es_features.models.features.block import Block


class Evidence(NamedTuple):
    df: Floats
    strength: Floats  # the largest log-ratio of any class against the rest


def weigh(block: Block, weights: Floats, classes: list[Ints]) -> Evidence:
    """From the rows that have a weight. `classes` has the rows of each; they may overlap."""
    rows, weights = np.flatnonzero(weights), weights.astype(np.float32)
    seen = np.empty(block.n_columns + 1, np.uint32)
    totals, ratios = np.zeros(block.n_columns, np.float32), np.ones(block.n_columns, np.float32)
    _count(block, rows, weights, totals, seen)
    df = totals
    if (weights[rows] != 1).any():
        _count(block, rows, np.ones_like(weights), df := np.zeros_like(totals), seen)
    sizes, counts = block.sizes * weights.astype(float), np.zeros_like(totals)
    everything = sizes.sum()
    for members in classes:
        found = seen[: _count(block, members, weights, counts, seen)]
        share = (sizes[members].sum() + 1) / (everything + 2)
        _raise_ratios(found, counts, totals, share, ratios)
    return Evidence(df, np.log(ratios))


@kernel
def _count(block: Block, rows: Ints, weights: Floats, counts: Floats, seen: Ints) -> int:
    """Add each row's weight to the `counts` of its columns. Lists those in `seen`, once each."""
    indices, total, listed = data_pointer(block.indices), data_pointer(counts), data_pointer(seen)
    n_seen = 0
    for row in rows:
        weight = weights[row]
        for i in range(block.starts[row], block.stops[row] if weight > 0 else 0):
            listed[n_seen] = indices[i]
            n_seen += total[indices[i]] == 0
            total[indices[i]] += weight
    return n_seen


@kernel
def _raise_ratios(
    columns: Ints, counts: Floats, totals: Floats, share: float, ratios: Floats
) -> None:
    """Raise `ratios` to one class's against the rest, and clear its `counts`.

    The class has a `share` of all counts. Both sides are brought to one size before smoothing:
    smoothing first would make every rare column of a large class look like evidence.
    """
    inside, outside = 0.5 / share, 0.5 / (1 - share)
    for column in columns:
        rest = max(totals[column] - counts[column], 0)
        ratios[column] = max(ratios[column], (counts[column] * inside + 1) / (rest * outside + 1))
        counts[column] = 0
