"""Which training rows to hold out in turn."""

import warnings
from typing import NamedTuple

import numpy as np

from es_features.kernels.arrays import Flags, Ints
from es_features.kernels.compiled import kernel
from es_features.models.features.block import Block
from es_features.models.targets import Targets

FOLDS = 5


class Fold(NamedTuple):
    held: Ints  # rows that training leaves out
    scored: Ints  # those of them whose text it does not see elsewhere


def make_folds(unigrams: Block, targets: Targets) -> list[Fold]:
    """Up to five stratified folds. A group, or else the copies of a text, share one."""
    rows = targets.rows
    _hash_rows(unigrams, rows, hashes := np.empty(len(rows), np.int64))
    texts, groups = np.unique(hashes, return_inverse=True)[1], targets.groups[rows]
    strata = targets.task.strata(targets.values[rows])
    # Linking groups by their shared texts would let one "thanks" chain them all together.
    fold = _deal(strata, np.where(groups >= 0, len(rows) + groups, texts))
    if (groups >= 0).any() and (fold < 0).all():
        message = "There are too few groups to hold one out: validating by rows."
        warnings.warn(message, stacklevel=2)
        fold = _deal(strata, texts)

    def scored(held: Flags) -> Flags:
        elsewhere = np.zeros(len(rows), bool)
        elsewhere[texts[~held]] = True
        return held & ~elsewhere[texts]

    found = [Fold(rows[fold == i], rows[scored(fold == i)]) for i in range(FOLDS)]
    return [fold for fold in found if len(fold.scored)]


def _deal(strata: Ints, units: Ints) -> Ints:
    """Each row's fold, dealing whole units like cards. A stratum's only unit gets -1: none."""
    _, first_rows, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    # By position, so that folds depend neither on hashes nor on the groups' names.
    order = np.argsort(first_rows)[np.random.default_rng(0).permutation(len(first_rows))]
    order = order[np.argsort(strata[first_rows[order]], kind="stable")]
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % FOLDS
    fold: Ints = folds[unit_of_row]
    present = np.zeros((strata.max() + 1, FOLDS), bool)
    present[strata, fold] = True
    folds[unit_of_row[present.sum(axis=1)[strata] < 2]] = -1
    fold = folds[unit_of_row]
    return fold


@kernel
def _hash_rows(block: Block, rows: Ints, hashes: Ints) -> None:
    """Hash each row's columns. An empty row is no copy of another, and gets its own number."""
    for i, row in enumerate(rows):
        hashes[i] = 0 if block.stops[row] > block.starts[row] else -1 - row
        for j in range(block.starts[row], block.stops[row]):
            hashes[i] = (hashes[i] ^ hashes[i] >> 29 ^ block.indices[j] + 1) * 0x2545F4914F6CDD1D
            hashes[i] += np.int64(block.data[j] * 2**20)
