"""Scale the columns of all blocks, and keep those that fit the budget."""

from collections.abc import Sequence

import numpy as np

from es_features.kernels.arrays import Flags, Floats
from es_features.kernels.threads import run_all
from es_features.models.blocks.block import Scales, TrainingBlock, by_level
from es_features.models.default import constants
from es_features.models.targets import Targets

Scaled = dict[TrainingBlock, Scales]


def scale_all(blocks: Sequence[TrainingBlock], targets: Sequence[Targets]) -> list[Scaled]:
    """The scales that each of `targets` gives, computed together to keep all cores busy."""
    rows = targets[0].rows
    first, *_ = (block.rows for block in blocks)  # all are built here, where each has every core
    lemmas = first.prefix(int(blocks[0].level_ends[0])).sizes[rows].mean() + 1
    exponent = constants.LEAST_EXPONENT + np.log2(lemmas / constants.SHORT_TEXT) / 4
    exponent = float(np.clip(exponent, constants.LEAST_EXPONENT, constants.MOST_EXPONENT))
    tasks = [(block, known) for known in targets for block in blocks]
    found = iter(run_all(lambda task: task[0].scales(task[1], exponent), tasks))
    return [{block: next(found) for block in blocks} for _ in targets]


def column_budget(n_rows: int) -> int:
    """The most columns for this many labeled rows, unless the user asks for more."""
    wanted = constants.COLUMNS_PER_ROW * n_rows
    return int(np.clip(wanted, constants.LEAST_BUDGET, constants.MOST_BUDGET))


def most_weights(budget: int) -> int:
    return constants.WEIGHTS_PER_COLUMN * budget


def within(scaled: Scaled, budget: int) -> Scaled:
    """With the `budget` of columns that make up most of the rows' length."""
    kept, left = {}, budget
    sizes = [int(np.count_nonzero(scales.squares)) for scales in scaled.values()]
    for block, (squares, df) in reversed(scaled.items()):
        # A block may pass its share where the earlier ones do not need the rest.
        size = sizes.pop()
        count = min(left, max(int(budget * block.budget_share), left - sum(sizes)))
        if size > count:
            worth = squares * df * by_level(block, constants.TYPICAL_DECAY**2)
            squares = squares * largest(worth, count)
        kept[block], left = Scales(squares, df), left - min(size, count)
    return {block: kept[block] for block in scaled}


def largest(worth: Floats, count: int) -> Flags:
    """Flags for the `count` largest of the values above zero."""
    if np.count_nonzero(worth) <= count:
        return worth > 0
    last = np.sort(worth)[-count - 1]  # quicker than a partition, among so many equal values
    kept: Flags = worth > last
    kept[np.flatnonzero(worth == last)[: count - np.count_nonzero(kept)]] = True
    return kept
