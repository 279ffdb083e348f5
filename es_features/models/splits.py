"""The one splitter: seeded, stratified folds that keep related rows on one side.

Folds follow the documents' content. So the order of the rows does not matter, and adding
documents moves few of the others.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from es_features.kernels.arrays import Flags, Floats, Ints

SPLITS = ("train", "test", "unlabeled")
#: One in this many documents to label is drawn at random, so that a model can be scored fairly.
RANDOM_EVERY = 5
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly over the range from 0 to 1


class FoldMasks(NamedTuple):
    held: Flags  # the rows that training leaves out
    unseen: Flags  # the held rows that have no copy among the training rows


def folds(strata: Ints, hashes: Ints, groups: Ints, share: float, seed: int) -> list[FoldMasks]:
    """Disjoint folds of about `share` of each stratum. The one nearest that size comes first.

    Copies of a text have equal `hashes`, and the rows of a group have equal `groups`. A row with 0
    there has no copies, or no group.
    A stratum of one row is held out like any other, since new documents have rare classes too.
    """
    alone = np.arange(1, len(hashes) + 1, dtype=np.uint64)
    copies = np.where(hashes == 0, alone, hashes)
    choices = [copies]
    if groups.any():
        linked = _linked(copies, groups)
        # A text that occurs in every group, such as "thanks", would link all groups into one. In
        # that case only the groups are kept together, and copies may be split.
        chained = np.unique(linked, return_counts=True)[1].max() > share * len(linked)
        choices.insert(0, np.where(groups == 0, copies, groups) if chained else linked)
    for units in choices:
        number = (_positions(strata, shuffled(units, seed), seed) / share).astype(np.int64)
        if len(sizes := np.bincount(number)) and sizes.max() < len(number):
            break
        if units is not copies:
            message = "There are too few groups to hold one out, so rows are held out instead."
            warnings.warn(message, stacklevel=2)
    else:
        return []
    text = np.unique(copies, return_inverse=True)[1]

    def fold(held: Flags) -> FoldMasks:
        elsewhere = np.zeros(len(held), bool)
        elsewhere[text[~held]] = True
        return FoldMasks(held, held & ~elsewhere[text])

    # Sizes that are off by a little count as equal, so that a new row does not change the order.
    misfit = (4 * np.abs(sizes / (share * len(number)) - 1)).astype(np.int64)
    return [fold(number == i) for i in np.argsort(misfit, kind="stable") if sizes[i]]


def hold_out(strata: Ints, hashes: Ints, groups: Ints, share: float, seed: int) -> Flags:
    """A single test split: the first fold, less the strata that would have no training row left."""
    found = folds(strata, hashes, groups, share, seed) if share and len(strata) else []
    if not found:
        return np.zeros(len(strata), bool)
    held = found[0].held
    lost = held & ~np.isin(strata, strata[~held])
    for related in (groups, hashes, groups):
        lost |= np.isin(related, related[lost]) & (related != 0)
    return held & ~lost


def name_hashes(names: Sequence[Any]) -> Ints:
    """A uint64 for each name, which is the same in every run. None gets 0."""
    found = {name: xxhash.xxh3_64_intdigest(ascii(str(name)).encode()) for name in set(names)}
    return np.fromiter(map((found | {None: 0}).__getitem__, names), np.uint64, len(names))


def shuffled(hashes: Ints, seed: int) -> Ints:
    """Map uint64 hashes one to one, so that each seed orders them differently."""
    mixed: Ints = hashes.astype(np.uint64)
    for multiplier in np.random.SeedSequence(seed).generate_state(2, np.uint64):
        mixed = mixed * (multiplier | np.uint64(1))
        mixed ^= mixed >> np.uint64(32)
    return mixed


def _linked(copies: Ints, groups: Ints) -> Ints:
    """A key for each row, which is equal for all rows that are linked by shared texts or groups.

    It is the hash of one of their groups, or the hash of their text if they have no group.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Texts and groups are the nodes, and each row is an edge between its two.
    grouped, texts = groups != 0, np.unique(copies, return_inverse=True)[1]
    group_nodes = len(texts) + np.unique(groups[grouped], return_inverse=True)[1]
    edges = np.ones(len(group_nodes), bool), (texts[grouped], group_nodes)
    graph = coo_array(edges, shape=(2 * len(texts),) * 2)
    component = connected_components(graph, directed=False)[1][texts]
    keys = np.zeros(2 * len(texts), np.uint64)
    np.maximum.at(keys, component, groups)
    return np.where(keys[component] == 0, copies, keys[component])


def _positions(strata: Ints, units: Ints, seed: int) -> Floats:
    """For each row, its unit's place from 0 to 1 among the units of its stratum.

    A unit is a set of rows that must stay in one fold.
    """
    _, unit_of_row, sizes = np.unique(units, return_inverse=True, return_counts=True)
    stratum = _commonest(strata, unit_of_row)
    order = np.argsort(stratum, kind="stable")
    totals = np.bincount(stratum, sizes)
    before = sizes[order].cumsum() - sizes[order] - (totals.cumsum() - totals)[stratum[order]]
    # Each stratum has its own offset, or all the small ones would fill the same folds.
    offsets = (stratum[order] + seed + 1) * _GOLDEN_RATIO % 1
    positions = np.empty(len(sizes))
    positions[order] = (before + (sizes[order] - 1) / 2 + offsets) / totals[stratum[order]]
    found: Floats = positions[unit_of_row]
    return found


def _commonest(strata: Ints, unit_of_row: Ints) -> Ints:
    """For each unit, the stratum that most of its rows have."""
    size = int(strata.max()) + 1
    pairs, counts = np.unique(unit_of_row * size + strata, return_counts=True)
    unit, stratum = np.divmod(pairs, size)
    if len(unit) == unit[-1] + 1:
        return stratum
    order = np.lexsort((-counts, unit))
    commonest: Ints = stratum[order][np.unique(unit[order], return_index=True)[1]]
    return commonest
