"""A block with the scales that one set of rows gives it, ready for the solver."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.lanes import LANES, load, multiply_add, store
from es_features.models.blocks.block import Scales, TrainingBlock, by_level
from es_features.models.default import svm
from es_features.models.default.recipe import Recipe
from es_features.models.default.selection import Selection
from es_features.models.weights import squared_lengths


class Prepared(NamedTuple):
    block: TrainingBlock
    scales: Scales
    selection: Selection  # all the columns that have a scale, and maybe more
    added: Floats  # to each row's squared length

    @classmethod
    def of(cls, block: TrainingBlock, scales: Scales) -> Self:
        added = block.added_squares(scales.squares).astype(np.float32)
        return cls(block, scales, Selection.covering(scales.squares > 0), added)

    def squared_lengths(self, recipe: Recipe) -> Floats:
        """Of all rows, before they are brought to the block's share."""
        if not self.block.measures_rows:
            return self.added
        squares = self.scales.squares * by_level(self.block, recipe.decay**2)
        return self.added + squared_lengths(self.block.rows, squares).astype(np.float32)

    def part(
        self, recipes: Sequence[Recipe], selection: Selection, lengths: Floats | None
    ) -> svm.Part:
        """With a recipe in each lane. A selection that omits scaled columns needs the `lengths`."""
        block, (columns, bitmap) = self.block, selection
        shares = np.array([block.share(recipe) for recipe in recipes], np.float32)
        decay = np.array([recipe.decay for recipe in recipes], np.float32)
        level_ends = np.searchsorted(columns, block.level_ends.astype(np.int32))
        table = svm.empty_table(len(columns))
        _fill(table, self.scales.squares[columns], level_ends, decay * decay)
        if lengths is not None:
            return svm.Part.of(block.rows, bitmap, table, shares, False, lengths)
        return svm.Part.of(block.rows, bitmap, table, shares, block.measures_rows, self.added)


@kernel
def _fill(table: Floats, squares: Floats, level_ends: Ints, decay: Floats) -> None:
    """Zero the weights. Each level of columns has `decay` times the squared scales of the last."""
    zero, factor, start = multiply_add(0.0, 0.0, 0.0), multiply_add(0.0, 0.0, 1.0), 0
    for end in level_ends:
        for column in range(start, min(end, len(squares))):
            store(table, svm.WIDTH * column, zero)
            store(table, svm.WIDTH * column + LANES, multiply_add(squares[column], factor, 0.0))
        factor, start = multiply_add(factor, load(decay, 0), 0.0), end
