"""Seeded, stratified splits that keep related rows on one side."""

import numpy as np

from es_features.kernels.arrays import Flags, Ints

SPLITS = ("train", "test", "unlabeled")


def units(text_hashes: Ints, groups: Ints | None = None) -> Ints:
    """Number the sets of rows that a shared text or group links, in order of first appearance.

    A negative group means that the row has none. A hash of 0 means an empty text, which is no
    copy of another and so must not chain groups together.
    """
    linked: Ints = np.unique(text_hashes, return_inverse=True)[1]
    alone = np.where(text_hashes == 0, len(linked) + np.arange(len(linked)), linked)
    linked = np.unique(alone, return_inverse=True)[1]
    if groups is not None and (grouped := groups >= 0).any():
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # Texts and groups are the nodes, and each row is an edge between its two.
        group_nodes = len(linked) + np.unique(groups[grouped], return_inverse=True)[1]
        edges = np.ones(len(group_nodes), bool), (linked[grouped], group_nodes)
        graph = coo_array(edges, shape=(2 * len(linked),) * 2)
        linked = connected_components(graph, directed=False)[1][linked]
    # Renumbering makes a split independent of the hash function.
    _, first_rows, linked = np.unique(linked, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[linked]


def hold_out(labels: Ints, units: Ints, share: float, seed: int) -> Flags:
    """Flag about `share` of each label's rows, taking whole units at random."""
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(distinct))
    return hold_out_first(labels, order.argsort()[unit_of_row], share)


def shuffled(hashes: Ints, seed: int) -> Ints:
    """Map uint64 hashes one to one, so that each seed orders them differently."""
    mixed: Ints = hashes.astype(np.uint64)
    for multiplier in np.random.SeedSequence(seed).generate_state(2, np.uint64):
        mixed = mixed * (multiplier | np.uint64(1))
        mixed ^= mixed >> np.uint64(32)
    return mixed


def hold_out_first(labels: Ints, units: Ints, share: float) -> Flags:
    """Flag about `share` of each label's rows, taking whole units from the lowest number up.

    A unit counts toward its commonest label. A label with two units or more is on both sides;
    one with a single unit is not held out.
    """
    if share <= 0 or not len(labels):
        return np.zeros(len(labels), bool)
    _, unit_of_row, sizes = np.unique(units, return_inverse=True, return_counts=True)
    strata = _commonest(labels, unit_of_row)
    order = strata.argsort(kind="stable")
    held = np.zeros(len(sizes), bool)
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        if len(members) > 1:
            held[members[_fill(sizes[members], share)]] = True
    return held[unit_of_row]


def folds(labels: Ints, units: Ints, count: int) -> list[Flags]:
    """Up to `count` disjoint sets of rows to hold out in turn. Each leaves every label behind."""
    left, found = np.ones(len(labels), bool), []
    for remaining in range(count, 0, -1):
        held = left.copy()
        if remaining > 1:
            held[left] = hold_out(labels[left], units[left], 1 / remaining, seed=remaining)
        left &= ~held
        if held.any() and np.isin(labels, labels[~held]).all():
            found.append(held)
    return found


def _commonest(labels: Ints, unit_of_row: Ints) -> Ints:
    classes, codes = np.unique(labels, return_inverse=True)
    pairs, counts = np.unique(unit_of_row * len(classes) + codes, return_counts=True)
    unit, label = np.divmod(pairs, len(classes))
    order = np.lexsort((-counts, unit))
    commonest: Ints = label[order][np.unique(unit[order], return_index=True)[1]]
    return commonest


def _fill(sizes: Ints, share: float) -> list[int]:
    """Take, in order, each unit that brings the total nearer to the share: never none or all."""
    room, taken = share * int(sizes.sum()), []
    for position, size in enumerate(sizes.tolist()):
        if size < 2 * room:
            taken.append(position)
            room -= size
    return taken[: len(sizes) - 1] or [int(sizes.argmin())]
