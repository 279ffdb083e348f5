"""Fit recipes to one set of training rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.lanes import LANES, load, multiply_add, store
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import run_all
from es_features.models.blocks.block import Scales, TrainingBlock, by_level
from es_features.models.default import constants, svm
from es_features.models.default.recipe import Recipe
from es_features.models.default.scales import Scaled, largest, scale_all, within
from es_features.models.default.selection import Selection
from es_features.models.targets import Targets
from es_features.models.weights import Weights

Lane = tuple[Recipe, int]  # and an output


class Linear(NamedTuple):
    """Weights for every column of each block that a recipe uses."""

    weights: dict[TrainingBlock, Weights]
    intercept: Floats


class _Kept(NamedTuple):
    """Weights as parallel arrays."""

    column: Ints
    output: Ints
    value: Floats
    effect: Floats


class _Prepared(NamedTuple):
    """A block, as one set of rows scales it."""

    block: TrainingBlock
    scales: Scales
    selection: Selection  # all the columns that have a scale, and maybe more
    added: Floats  # to each row's squared length

    @classmethod
    def of(cls, block: TrainingBlock, scales: Scales) -> Self:
        added = block.added_squares(scales.squares).astype(np.float32)
        return cls(block, scales, Selection.covering(scales.squares > 0), added)

    def part(self, recipes: Sequence[Recipe]) -> svm.Part:
        """For the solver, with a recipe in each lane."""
        block, (columns, bitmap) = self.block, self.selection
        shares = np.array([block.share(recipe) for recipe in recipes], np.float32)
        decay = np.array([recipe.decay for recipe in recipes], np.float32)
        level_ends = np.searchsorted(columns, block.level_ends.astype(np.int32))
        table = _table(self.scales.squares[columns], level_ends, decay)
        return svm.Part.of(block.rows, bitmap, table, shares, block.measures_rows, self.added)


class Trainer(NamedTuple):
    """Rows of weight zero leave no trace, not even in df."""

    targets: Targets
    budget: int  # the most columns that have a scale
    prepared: list[_Prepared]

    @classmethod
    def of(cls, targets: Targets, scaled: Scaled, budget: int) -> Self:
        return cls(targets, budget, [_Prepared.of(*b) for b in within(scaled, budget).items()])

    @property
    def blocks(self) -> list[TrainingBlock]:
        return [prepared.block for prepared in self.prepared]

    @property
    def n_columns(self) -> int:
        return sum(int(np.count_nonzero(prepared.scales.squares)) for prepared in self.prepared)

    def lanes(self, recipes: Sequence[Recipe]) -> list[list[Lane]]:
        """Every output of every recipe, eight at a time."""
        lanes = [(r, output) for r in recipes for output in range(self.targets.task.n_outputs)]
        return [lanes[i : i + LANES] for i in range(0, len(lanes), LANES)]

    def decide(self, lanes: list[Lane], rows: Ints) -> Floats:
        """Fit the lanes, and return their raw decisions on these rows."""
        return svm.decide(*self._fit(lanes), rows)[:, : len(lanes)]

    def fit(self, recipe: Recipe) -> Linear:
        """The weights that matter."""
        n_outputs, used = self.targets.task.n_outputs, self._used([recipe])
        most = max(constants.MOST_WEIGHTS, 2 * self.budget)
        # The blocks' columns are numbered in one series, so that their weights compete.
        starts = np.cumsum([0, *(len(prepared.scales.df) for prepared in used)]).tolist()
        columns = [
            (p.scales.df[p.selection.columns], p.selection.columns + start)
            for p, start in zip(used, starts, strict=False)
        ]

        def fit(lanes: list[Lane]) -> tuple[Floats, _Kept]:
            parts, intercept = self._fit(lanes)
            least = constants.LEAST_EFFECT * min(1, recipe.C)
            kept = [
                _Kept(*_extract(part.table, df, numbers, lanes[0][1], len(lanes), least))
                for part, (df, numbers) in zip(parts, columns, strict=True)
            ]
            return intercept[: len(lanes)], _strongest(kept, 2 * most * LANES // n_outputs)

        intercepts, kept = zip(*run_all(fit, self.lanes([recipe])), strict=True)
        coef = Rows.listed(*_strongest(kept, most)[:3], (starts[-1], n_outputs))
        weights = {
            block: Weights(
                coef.rows(start, stop), np.sqrt(scales.squares) * by_level(block, recipe.decay)
            ).times(block.share(recipe) ** 0.5)
            for (block, scales, *_), start, stop in zip(used, starts, starts[1:], strict=False)
        }
        return Linear(weights, np.concatenate(intercepts).astype(float))

    def narrowed(self, recipe: Recipe, budget: int) -> "Trainer":
        """With only the `budget` of columns whose weights, times their df, are largest."""
        fitted, used = self.fit(recipe).weights, self._used([recipe])
        worth = [fitted[block].magnitudes() * scales.df for block, scales, *_ in used]
        kept = np.split(largest(np.concatenate(worth), budget), np.cumsum(list(map(len, worth))))
        prepared = [
            _Prepared.of(block, Scales(scales.squares * flags, scales.df))
            for (block, scales, *_), flags in zip(used, kept, strict=False)
        ]
        return self._replace(prepared=prepared)

    def _used(self, recipes: Sequence[Recipe]) -> list[_Prepared]:
        return [p for p in self.prepared if any(map(p.block.share, recipes))]

    def _fit(self, lanes: list[Lane]) -> tuple[tuple[svm.Part, ...], Floats]:
        """The fitted parts, and the intercepts."""
        targets, rows = self.targets, self.targets.rows
        recipes, outputs = zip(*(lanes + lanes[-1:] * (LANES - len(lanes))), strict=True)
        parts = tuple(prepared.part(recipes) for prepared in self._used(recipes))
        weights = targets.weights[rows] * np.where(targets.labeled[rows], 1, constants.PSEUDO_COST)
        costs = weights.astype(np.float32)[:, None] * np.array([r.C for r in recipes], np.float32)
        goals = targets.task.goals(targets.values[rows], np.array(outputs))
        rarity = targets.task.rare_share / (goals > 0).mean(axis=0).clip(1e-4)
        costs *= np.where(goals > 0, rarity.clip(1) ** constants.RARITY_POWER, 1).astype(np.float32)
        many = targets.task.n_outputs > LANES
        return parts, svm.fit(parts, rows, goals, costs, hinge=targets.task.hinge, shrinks=many)


def make_trainers(
    blocks: Sequence[TrainingBlock], targets: Sequence[Targets], budget: int
) -> list[Trainer]:
    pairs = zip(targets, scale_all(blocks, targets), strict=True)
    return run_all(lambda pair: Trainer.of(*pair, budget), pairs)


def decide_all(
    trainers: Sequence[Trainer], recipes: Sequence[Recipe], rows: Sequence[Ints]
) -> list[Floats]:
    """For each trainer, the raw decisions on its `rows`, of shape (recipes, rows, outputs)."""
    groups = trainers[0].lanes(recipes)
    tasks = [(i, lanes) for i in range(len(trainers)) for lanes in groups]
    found = iter(run_all(lambda task: trainers[task[0]].decide(task[1], rows[task[0]]), tasks))
    joined = [np.hstack([next(found) for _ in groups]) for _ in trainers]
    return [np.stack(np.hsplit(part, len(recipes))) for part in joined]


def _strongest(parts: Sequence[_Kept], count: int) -> _Kept:
    kept = _Kept(*map(np.concatenate, zip(*parts, strict=True)))
    if len(kept.effect) <= count:
        return kept
    strong = kept.effect > np.partition(kept.effect, -count - 1)[-count - 1]
    return _Kept(*(array[strong] for array in kept))


def _table(squares: Floats, level_ends: Ints, decay: Floats) -> Floats:
    _fill(table := svm.empty_table(len(squares)), squares, level_ends, decay * decay)
    return table


@kernel
def _fill(table: Floats, squares: Floats, level_ends: Ints, decay: Floats) -> None:
    """Zero the weights. Each level of columns has `decay` times the squared scales of the last."""
    zero, factor, start = multiply_add(0.0, 0.0, 0.0), multiply_add(0.0, 0.0, 1.0), 0
    for end in level_ends:
        for column in range(start, min(end, len(squares))):
            store(table, svm.WIDTH * column, zero)
            store(table, svm.WIDTH * column + LANES, multiply_add(squares[column], factor, 0.0))
        factor, start = multiply_add(factor, load(decay, 0), 0.0), end


@kernel
def _extract(
    table: Floats, df: Floats, numbers: Ints, first_output: int, n_lanes: int, least: float
) -> tuple[Ints, Ints, Floats, Floats]:
    """The column, output, value and squared effect of each weight whose effect passes `least`."""
    room, size = len(table) * n_lanes + 1, 0
    columns, outputs = np.empty(room, np.int32), np.empty(room, np.int32)
    values, effects = np.empty(room, np.float32), np.empty(room, np.float32)
    for column in range(len(table)):
        if table[column, LANES] > 0:
            factor = df[column] / table[column, LANES]
            for lane in range(n_lanes):
                columns[size], outputs[size] = numbers[column], first_output + lane
                values[size], effects[size] = table[column, lane], table[column, lane] ** 2 * factor
                size += effects[size] > least * least
    return columns[:size], outputs[:size], values[:size], effects[:size]
