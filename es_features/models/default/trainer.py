"""Fit recipes to one set of training rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import kernel
from es_features.kernels.lanes import LANES, load, multiply_add, store
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import run_all
from es_features.models.default import svm
from es_features.models.default.recipe import Recipe
from es_features.models.default.scales import BlockScales, Scales, largest, scale_all
from es_features.models.default.selection import Selection
from es_features.models.features.training import FeatureBlocks
from es_features.models.targets import Targets
from es_features.models.weights import Unknown, Weights

# A weight is dropped when its effect on all the training decisions, as a root of summed squares,
# is below about this. On folds of twelve sets, that raised the log loss by a thousandth.
_LEAST_EFFECT = 0.03
_PSEUDO_COST = 0.12  # of an error on a row that a model has labeled, where people's cost 1
_MOST_WEIGHTS = 1_000_000  # 6 MB

Lane = tuple[Recipe, int]  # and an output


class Linear(NamedTuple):
    """Weights for every column of the blocks."""

    skipgrams: Weights
    subwords: Weights | None
    intercept: Floats


class _Kept(NamedTuple):
    """Weights as parallel arrays."""

    column: Ints
    output: Ints
    value: Floats
    effect: Floats


class Trainer(NamedTuple):
    """Rows of weight zero leave no trace, not even in df."""

    features: FeatureBlocks
    targets: Targets
    budget: int  # the most columns that have a scale
    scales: Scales
    selection: Selection  # of the skip-grams: all that have a scale, and maybe more
    unknown: Unknown
    unknown_squares: Floats  # per row

    @classmethod
    def of(
        cls, features: FeatureBlocks, targets: Targets, scales: Scales, budget: int, subwords: bool
    ) -> Self:
        scales, unigrams = scales.within(budget, features.gram_order, subwords), features.unigrams
        squares = scales.skipgrams.squares[: unigrams.n_columns]
        # An unknown lemma counts twice as a typical known one: for itself, and for its grams.
        typical = np.median(squares[squares > 0]) if squares.any() else 0
        unknown = Unknown(float(np.sqrt(2 * typical)), len(squares))
        added = unknown.squares(unigrams, squares).astype(np.float32)
        selection = Selection.covering(scales.skipgrams.squares > 0)
        return cls(features, targets, budget, scales, selection, unknown, added)

    def lanes(self, recipes: Sequence[Recipe]) -> list[list[Lane]]:
        """Every output of every recipe, eight at a time."""
        lanes = [(r, output) for r in recipes for output in range(self.targets.task.n_outputs)]
        return [lanes[i : i + LANES] for i in range(0, len(lanes), LANES)]

    def decide(self, lanes: list[Lane], rows: Ints) -> Floats:
        """Fit the lanes, and return their raw decisions on these rows."""
        return svm.decide(*self._fit(lanes), rows)[:, : len(lanes)]

    def fit(self, recipe: Recipe) -> Linear:
        """The weights that matter."""
        n_outputs, scales = self.targets.task.n_outputs, self.scales
        most = max(_MOST_WEIGHTS, 2 * self.budget)
        blocks = [scales.skipgrams, *([scales.subwords] if recipe.subword_share else [])]
        first_subword, selected = len(scales.skipgrams.df), self.selection.columns
        n_columns = sum(len(block.df) for block in blocks)
        numbers = [selected, np.arange(first_subword, n_columns, dtype=np.int32)]
        df = [scales.skipgrams.df[selected], *(block.df for block in blocks[1:])]

        def fit(lanes: list[Lane]) -> tuple[Floats, _Kept]:
            models, _ = self._fit(lanes)
            least = _LEAST_EFFECT * min(1, recipe.C)
            parts = [
                _Kept(*_extract(*block, lanes[0][1], len(lanes), least))
                for block in zip(models, df, numbers, strict=False)
            ]
            return models.intercept[: len(lanes)], _strongest(parts, 2 * most * LANES // n_outputs)

        intercepts, parts = zip(*run_all(fit, self.lanes([recipe])), strict=True)
        column, output, value, _ = _strongest(parts, most)
        shares = np.sqrt(np.array([1 - recipe.subword_share, recipe.subword_share], np.float32))
        value *= np.where(column < first_subword, *shares)
        coef = Rows.listed(column, output, value, (n_columns, n_outputs))
        decay = np.float32(recipe.decay) ** np.arange(-1, 8, dtype=np.float32)
        scale = np.sqrt(scales.skipgrams.squares) * decay[self.features.gram_order]
        subwords = Weights(coef.rows(first_subword, len(coef)), np.sqrt(blocks[-1].squares))
        return Linear(
            Weights(coef.rows(0, first_subword), scale, self.unknown),
            subwords if recipe.subword_share else None,
            np.concatenate(intercepts).astype(float),
        )

    def narrowed(self, recipe: Recipe, budget: int) -> "Trainer":
        """With only the `budget` of columns whose weights, times their df, are largest."""
        fitted, worth = self.fit(recipe), []
        for weights, block in zip((fitted.skipgrams, fitted.subwords), self.scales, strict=True):
            sizes = np.zeros(len(block.df)) if weights is None else weights.magnitudes()
            worth.append(sizes * block.df)
        kept = np.split(largest(np.concatenate(worth), budget), [len(worth[0])])
        blocks = (BlockScales(b.squares * k, b.df) for b, k in zip(self.scales, kept, strict=True))
        return Trainer.of(self.features, self.targets, Scales(*blocks), self.budget, subwords=True)

    def _fit(self, lanes: list[Lane]) -> tuple[svm.Models, svm.Data]:
        features, targets = self.features, self.targets
        recipes, outputs = zip(*(lanes + lanes[-1:] * (LANES - len(lanes))), strict=True)
        share, decay, C = np.ascontiguousarray(np.array(recipes, np.float32).T)
        columns, bitmap = self.selection
        level_ends = np.searchsorted(columns, features.vocabulary.level_ends.astype(np.int32))
        skipgrams = _table(self.scales.skipgrams.squares[columns], level_ends, decay)
        if share.any():
            squares, block = self.scales.subwords.squares, features.subwords
            subwords = _table(squares, np.array([len(squares)]), decay)
            spelled = block.rows, features.unigrams, block.spelling
        else:
            subwords, nothing = svm.empty_table(0), features.unigrams.emptied()
            spelled = nothing, nothing, nothing
        data = svm.Data(features.skipgrams, bitmap, *spelled, self.unknown_squares)
        models = svm.Models(skipgrams, subwords, share, np.zeros(LANES, np.float32))
        rows = targets.rows
        weights = targets.weights[rows] * np.where(targets.labeled[rows], 1, _PSEUDO_COST)
        costs = weights.astype(np.float32)[:, None] * C
        goals = targets.task.goals(targets.values[rows], np.array(outputs))
        rarity = targets.task.rare_share / (goals > 0).mean(axis=0).clip(1e-4)
        costs *= np.where(goals > 0, rarity.clip(1) ** 0.7, 1).astype(np.float32)
        many = targets.task.n_outputs > LANES
        svm.fit(models, data, rows, goals, costs, hinge=targets.task.hinge, shrinks=many)
        return models, data


def make_trainers(
    features: FeatureBlocks, targets: Sequence[Targets], budget: int, subwords: bool
) -> list[Trainer]:
    pairs = zip(targets, scale_all(features, targets, subwords), strict=True)
    return run_all(lambda pair: Trainer.of(features, *pair, budget, subwords), pairs)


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
