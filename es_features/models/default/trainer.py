"""Fit recipes to one set of training rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.lanes import LANES
from es_features.kernels.matrix import Rows
from es_features.kernels.resources import reserved_memory
from es_features.kernels.threads import run_all, thread_count
from es_features.models.blocks.block import Scales, TrainingBlock, by_level
from es_features.models.decisions import SHORTLIST, Decisions, batches, shortened
from es_features.models.default import constants, pruning, svm
from es_features.models.default.prepared import Prepared
from es_features.models.default.recipe import Recipe
from es_features.models.default.sampling import Sampler
from es_features.models.default.scales import Scaled, largest, most_weights, scale_all, within
from es_features.models.default.selection import Selection
from es_features.models.targets import Targets
from es_features.models.weights import Weights

Lane = tuple[Recipe, int]  # and an output
_Found = tuple[Floats, list[pruning.Kept]]  # some outputs' intercepts, and each block's weights


class Linear(NamedTuple):
    """Weights for every column of each block that a recipe uses."""

    weights: dict[TrainingBlock, Weights]
    intercept: Floats


class Trainer(NamedTuple):
    """Rows of weight zero leave no trace, not even in df."""

    targets: Targets
    budget: int  # the most columns that have a scale
    prepared: list[Prepared]

    @classmethod
    def of(cls, targets: Targets, scaled: Scaled, budget: int) -> Self:
        return cls(targets, budget, [Prepared.of(*b) for b in within(scaled, budget).items()])

    @property
    def blocks(self) -> list[TrainingBlock]:
        return [prepared.block for prepared in self.prepared]

    @property
    def n_columns(self) -> int:
        return sum(int(np.count_nonzero(prepared.scales.squares)) for prepared in self.prepared)

    @property
    def samples(self) -> bool:
        """Whether there are so many outputs that each gets only its own columns and rivals."""
        return self.targets.task.n_outputs > constants.MANY_OUTPUTS

    def groups(self, recipes: Sequence[Recipe]) -> list[list[Lane]]:
        """Every output of every recipe, in groups that are fitted together."""
        n_outputs = self.targets.task.n_outputs
        if not self.samples:
            lanes = [(recipe, output) for recipe in recipes for output in range(n_outputs)]
            return [lanes[i : i + LANES] for i in range(0, len(lanes), LANES)]
        # Shuffled, since neighbouring names are often alike and would leave few kinds of rival.
        outputs = np.random.default_rng(0).permutation(n_outputs)
        groups = [group.tolist() for group in np.array_split(outputs, -(-n_outputs // LANES))]
        return [[(recipe, output) for output in group] for recipe in recipes for group in groups]

    def fit(self, recipe: Recipe) -> Linear:
        """The weights that matter."""
        if self.samples:
            return self.fit_in_steps(recipe)[0]
        found = run_all(self._fit_group, self.groups([recipe]))
        return self._linear(recipe, found)

    def fit_in_steps(self, recipe: Recipe, *later: Targets) -> list[Linear]:
        """Fit many outputs, and then go on to fit the rows that each of `later` adds."""
        steps, used = [self, *(self._replace(targets=each) for each in later)], self._used([recipe])
        groups, rows = self.groups([recipe]), self.targets.rows
        lengths = run_all(lambda prepared: prepared.squared_lengths(recipe), used)
        factors = [
            np.sqrt(prepared.block.share(recipe) / np.where(each > 0, each, np.inf))
            for prepared, each in zip(used, lengths, strict=True)
        ]
        sampler = Sampler(rows, [p.block.outline for p in used], factors, len(groups))
        added = [each.rows[self.targets.weights[each.rows] == 0] for each in later]
        for step in steps:
            _ = step.targets.members  # computed once, before the threads ask for it

        def fit(lanes: list[Lane]) -> list[_Found]:
            held = steps[-1]._positives(lanes)
            selections = [Selection.held_by(p.block.rows, held, p.scales.squares) for p in used]
            with _parts(used, selections, lanes, lengths) as parts:
                goals = partial(self._goals, lanes)
                solver = sampler.fit(parts, selections, self._positives(lanes), goals)
                found = [self._kept(solver, selections, lanes)]
                for step, new in zip(steps[1:], added, strict=True):
                    own = np.isin(new, held)
                    new = np.append(new[own], new[~own][: constants.NEGATIVES * own.sum()])
                    solver.add(new, *step._goals(lanes, new))
                    found.append(step._kept(solver, selections, lanes))
            return found

        by_step = list(map(list, zip(*run_all(fit, groups), strict=True)))
        return [self._linear(recipe, found) for found in by_step]

    def decide_group(self, lanes: list[Lane], rows: Ints) -> Floats:
        """Fit and prune the lanes, and return their raw decisions on these rows."""
        with self._solved(lanes) as (solver, selections):
            dfs, floors = self._floors(solver, selections, lanes)
            for part, df in zip(solver.parts, dfs, strict=True):
                pruning.prune(part.table, df, floors)
            return svm.decide(solver.parts, solver.intercept, rows)[:, : len(lanes)]

    def decide(
        self, recipe: Recipe, linear: Linear, rows: Ints, count: int = SHORTLIST
    ) -> Decisions:
        """The raw decisions of weights that this trainer fitted."""

        def decide(run: slice) -> Decisions:
            values = np.tile(linear.intercept, (len(rows[run]), 1))
            for prepared in self._used([recipe]):
                block = prepared.block
                products, squares = linear.weights[block].sums(block.rows.take(rows[run]))
                squares = squares * block.measures_rows + prepared.added[rows[run]]
                products /= np.where(squares > 0, np.sqrt(squares), 1)[:, None]
                values += products
            return shortened(values.astype(np.float32), count, constants.TYPICAL_SLOPE)

        return np.concatenate(run_all(decide, batches(len(rows), len(linear.intercept))))

    def narrowed(self, recipe: Recipe, budget: int) -> "Trainer":
        """With only the `budget` of columns whose weights, times their df, are largest."""
        fitted, used = self.fit(recipe).weights, self._used([recipe])
        worth = [fitted[block].magnitudes() * scales.df for block, scales, *_ in used]
        kept = np.split(largest(np.concatenate(worth), budget), np.cumsum(list(map(len, worth))))
        prepared = [
            Prepared.of(block, Scales(scales.squares * flags, scales.df))
            for (block, scales, *_), flags in zip(used, kept, strict=False)
        ]
        return self._replace(prepared=prepared)

    def _used(self, recipes: Sequence[Recipe]) -> list[Prepared]:
        return [p for p in self.prepared if any(map(p.block.share, recipes))]

    def _positives(self, lanes: list[Lane]) -> Ints:
        """The rows that have any of these outputs, in an order that follows their content."""
        rows = np.concatenate([self.targets.members[output] for _, output in lanes])
        return rows[np.sort(np.unique(rows, return_index=True)[1])]

    def _goals(self, lanes: list[Lane], rows: Ints) -> tuple[Floats, Floats]:
        """What each lane asks of these rows, and what an error costs."""
        targets, (recipes, outputs) = self.targets, zip(*_filled(lanes), strict=True)
        weights = targets.weights[rows] * np.where(targets.labeled[rows], 1, constants.PSEUDO_COST)
        costs = weights.astype(np.float32)[:, None] * np.array([r.C for r in recipes], np.float32)
        goals = targets.task.goals(targets.values[rows], np.array(outputs))
        rarity = targets.task.rare_share / self._shares(outputs).clip(1e-4)
        factors = rarity.clip(1) ** constants.RARITY_POWER
        if self.samples:
            factors *= constants.POSITIVE_COST
            costs /= constants.POSITIVE_COST
        return goals, costs * np.where(goals > 0, factors.astype(np.float32), np.float32(1))

    def _shares(self, outputs: Sequence[int]) -> Floats:
        """The share of the rows that have each of these outputs."""
        members, task = self.targets.members, self.targets.task
        first = max(0, len(task.classes) - task.n_outputs)  # two classes have one output
        sizes: Floats = np.array([len(members[first + output]) for output in outputs], float)
        return sizes / max(1, len(self.targets.rows))

    @contextmanager
    def _solved(self, lanes: list[Lane]) -> Iterator[tuple[svm.Solver, list[Selection]]]:
        """The lanes, fitted to all rows and all columns."""
        used, rows = self._used([recipe for recipe, _ in lanes]), self.targets.rows
        selections = [prepared.selection for prepared in used]
        with _parts(used, selections, lanes) as parts:
            solver = svm.Solver(parts, hinge=self.targets.task.hinge)
            goals, costs = self._goals(lanes, rows)
            # Where positives are few, a start on them spares most negatives any update.
            first = (goals > 0).view(np.int64)[:, 0] != 0
            first[: first.sum()] = True
            for some in (first, ~first) if self.targets.task.n_outputs > LANES else (slice(None),):
                solver.add(rows[some], goals[some], costs[some])
            solver.converge()
            yield solver, selections

    def _fit_group(self, lanes: list[Lane]) -> _Found:
        with self._solved(lanes) as solved:
            return self._kept(*solved, lanes)

    def _floors(
        self, solver: svm.Solver, selections: list[Selection], lanes: list[Lane]
    ) -> tuple[list[Floats], Floats]:
        """The df of each part's columns, and the squared effect from which each lane keeps one."""
        recipes, outputs = zip(*_filled(lanes), strict=True)
        pairs = zip(self._used(recipes), selections, strict=True)
        dfs = [prepared.scales.df[selection.columns] for prepared, selection in pairs]
        if self.samples:  # among many outputs, a rare column's weight is what decides its few rows
            dfs = [np.sqrt(df) for df in dfs]
        least = constants.LEAST_EFFECT * np.minimum(1, [recipe.C for recipe in recipes])
        # Half of the weights are shared out evenly, and half by the outputs' rows.
        n_outputs, targets = self.targets.task.n_outputs, self.targets
        by_rows = self._shares(outputs) / targets.labels_per_row if n_outputs > 1 else 1
        most = most_weights(self.budget) * (np.ones(LANES) / n_outputs + by_rows) / 2
        return dfs, pruning.floors([part.table for part in solver.parts], dfs, least, most)

    def _kept(self, solver: svm.Solver, selections: list[Selection], lanes: list[Lane]) -> _Found:
        dfs, floors = self._floors(solver, selections, lanes)
        outputs = np.array([output for _, output in lanes])
        return solver.intercept[: len(lanes)].copy(), [
            pruning.kept(part.table, df, floors, selection.columns, outputs)
            for part, df, selection in zip(solver.parts, dfs, selections, strict=True)
        ]

    def _linear(self, recipe: Recipe, found: list[_Found]) -> Linear:
        """Join the groups' weights. It empties `found`, to free their memory."""
        intercept, weights = np.empty(self.targets.task.n_outputs), {}
        outputs = [output for lanes in self.groups([recipe]) for _, output in lanes]
        intercept[outputs] = np.concatenate([values for values, _ in found])
        for block, scales, *_ in self._used([recipe]):
            arrays = zip(*(parts.pop(0) for _, parts in found), strict=True)
            shape = len(scales.df), len(intercept)
            coef = Rows.listed(*pruning.Kept(*map(np.concatenate, arrays)), shape)
            coef.data[:] *= np.float32(block.share(recipe) ** 0.5)
            weights[block] = Weights(coef, np.sqrt(scales.squares) * by_level(block, recipe.decay))
        return Linear(weights, intercept)


def _filled(lanes: list[Lane]) -> list[Lane]:
    return lanes + lanes[-1:] * (LANES - len(lanes))


@contextmanager
def _parts(
    used: list[Prepared],
    selections: list[Selection],
    lanes: list[Lane],
    lengths: Sequence[Floats] = (),
) -> Iterator[tuple[svm.Part, ...]]:
    """The blocks as the solver takes them, once there is memory for their tables."""
    recipes, columns = [r for r, _ in _filled(lanes)], sum(len(s.columns) for s in selections)
    remedy = "Lower model.max_features, or raise min_df."
    with reserved_memory(4 * svm.WIDTH * columns, f"Training on {columns:,} columns", remedy):
        yield tuple(
            prepared.part(recipes, selections[i], lengths[i] if lengths else None)
            for i, prepared in enumerate(used)
        )


def make_trainers(
    blocks: Sequence[TrainingBlock], targets: Sequence[Targets], budget: int
) -> list[Trainer]:
    pairs = zip(targets, scale_all(blocks, targets), strict=True)
    return run_all(lambda pair: Trainer.of(*pair, budget), pairs)


def decide_all(
    trainers: Sequence[Trainer],
    recipes: Sequence[Recipe],
    rows: Sequence[Ints],
    count: int = SHORTLIST,
) -> list[Decisions]:
    """For each trainer, the raw decisions on its `rows`, stacked with a layer for each recipe."""
    pairs = list(zip(trainers, rows, strict=True))
    if trainers[0].samples:

        def decide(task: tuple[Trainer, Ints, Recipe]) -> Decisions:
            trainer, some, recipe = task
            return trainer.decide(recipe, trainer.fit(recipe), some, count)

        # A large fit keeps all cores busy by itself, and several at once would take more memory.
        tasks = [(*pair, recipe) for pair in pairs for recipe in recipes]
        is_small = len(trainers[0].targets.rows) <= constants.PILOT_ROWS
        spread = run_all if is_small and len(tasks) >= thread_count() else map
        found = iter(spread(decide, tasks))
        return [np.stack([next(found) for _ in recipes]) for _ in trainers]
    groups = trainers[0].groups(recipes)
    each = [partial(t.decide_group, lanes, some) for t, some in pairs for lanes in groups]
    found = iter(run_all(lambda task: task(), each))
    joined = [np.hstack([next(found) for _ in groups]) for _ in trainers]
    return [np.stack(np.hsplit(part, len(recipes))) for part in joined]
