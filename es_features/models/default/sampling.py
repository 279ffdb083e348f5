"""Fit eight of many outputs on their own rows, and on the rows that are mistaken for them.

Against thousands of classes, most rows lie far beyond the margin and change nothing. So the fit
goes in rounds. Each round estimates the decisions on a new stretch of rows from their lemmas alone,
which takes a twentieth of the time, and takes in those that violate the margin most.
"""

from collections.abc import Callable, Sequence

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.kernels.compiled import data_pointer, kernel, prefetch
from es_features.kernels.lanes import LANES, load, multiply_add, store
from es_features.kernels.view import View
from es_features.models.blocks.block import Outline
from es_features.models.default import constants, svm
from es_features.models.default.selection import Selection

#: Gives the goals and the costs of some rows, each of shape (rows, lanes).
Goals = Callable[[Ints], tuple[Floats, Floats]]


class Sampler:
    """Finds the negatives of any eight outputs among `rows`, which must be in random order."""

    def __init__(
        self, rows: Ints, outlines: Sequence[Outline], factors: Sequence[Floats], n_groups: int
    ) -> None:
        """`factors` bring each block's rows to their length."""
        self._rows, self._outlines, self._n_groups = rows, outlines, n_groups
        self._places = np.full(len(factors[0]), -1)
        self._places[rows] = np.arange(len(rows))
        self._views = [outline.rows.take(rows) for outline in outlines]
        self._factors = [each[rows] for each in factors]

    def fit(
        self,
        parts: tuple[svm.Part, ...],
        selections: Sequence[Selection],
        positives: Ints,
        goals: Goals,
    ) -> svm.Solver:
        """`positives` are the rows that have any of the eight outputs."""
        rows, n_positives = self._rows, max(1, len(positives))
        wanted = max(constants.NEGATIVES * n_positives, constants.LEAST_READS // self._n_groups)
        takes_all = 2 * wanted >= len(rows)  # then most rows are read once, and need no copy
        solver = svm.Solver(
            parts, hinge=True, expected_rows=0 if takes_all else n_positives + wanted
        )
        is_free = np.ones(len(rows), bool)
        is_free[self._places[positives]] = False
        start = int(self._places[positives].sum())  # each group starts somewhere else

        def next_places(count: int) -> Ints:
            nonlocal start
            places = np.arange(first := start % len(rows), start := first + min(count, len(rows)))
            places[len(rows) - first :] -= len(rows)
            return places[is_free[places]]

        def add(new: Ints) -> None:
            solver.add(new, *goals(new))

        def taken(places: Ints) -> Ints:
            is_free[places] = False
            return rows[places]

        add(np.append(positives, taken(next_places(n_positives))))
        if takes_all:
            add(rows[is_free])
        else:
            count = wanted // constants.SAMPLING_ROUNDS
            stretch = min(constants.SCREENED * count, -(-len(rows) // constants.SAMPLING_ROUNDS))
            tables = list(map(_OutlineWeights, self._outlines, parts, selections))
            for table in tables:
                table.limit_to(positives)
            for _ in range(constants.SAMPLING_ROUNDS):
                places = next_places(stretch)
                losses = self._losses([t.refreshed() for t in tables], solver.intercept, places)
                worst = np.argpartition(losses, -count)[-count:] if count < len(losses) else ...
                add(taken(np.sort(places[worst][losses[worst] > 0])))
        is_large = takes_all and len(rows) > constants.PILOT_ROWS
        solver.converge(constants.CLOSENESS if is_large else 1)
        return solver

    def _losses(self, tables: list[Floats], intercept: Floats, places: Ints) -> Floats:
        """The rows' squared hinge losses as negatives, estimated and summed over the lanes."""
        margins = np.empty((len(places), LANES), np.float32)
        margins[:] = intercept + 1
        for view, factors, table in zip(self._views, self._factors, tables, strict=True):
            _add_products(view, places, factors, table, margins)
        np.maximum(margins, 0, out=margins)
        losses: Floats = np.einsum("ij,ij->i", margins, margins)
        return losses


class _OutlineWeights:
    """A part's weights for the columns of its block's outline."""

    def __init__(self, outline: Outline, part: svm.Part, selection: Selection) -> None:
        self._outline, self._part, self._columns = outline, part, selection.columns
        self._table = np.zeros((outline.rows.n_columns, LANES), np.float32)

    def limit_to(self, rows: Ints) -> None:
        """Only the columns that these rows hold get a weight. Others have next to none."""
        view = self._outline.rows
        if self._outline.spelling is None:
            self._columns = self._columns[: self._columns.searchsorted(view.n_columns)]
        else:
            self._columns = Selection.held_by(view, rows, np.ones(view.n_columns, "f")).columns

    def refreshed(self) -> Floats:
        weights, spelling = self._part.table, self._outline.spelling
        if spelling is not None:
            part = svm.Part.of(spelling, *self._part[1:4], False, self._part.added)
            weights = svm.sum_rows(part, self._columns.astype(np.int64))
        self._table[self._columns] = weights[: len(self._columns), :LANES]
        return self._table


@kernel
def _add_products(view: View, rows: Ints, factors: Floats, table: Floats, sums: Floats) -> None:
    """Add `factors[rows] * (view[rows] @ table)` to `sums`, which is (rows, lanes)."""
    data, indices, cells = data_pointer(view.data), data_pointer(view.indices), data_pointer(table)
    for i, row in enumerate(rows):
        later = view.starts[rows[min(i + 12, len(rows) - 1)]]
        for ahead in (later, later + 15):
            prefetch(data, ahead)
            prefetch(indices, ahead)
        product = multiply_add(0.0, 0.0, 0.0)
        for j in range(view.starts[row], view.stops[row]):
            product = multiply_add(data[j], load(cells, LANES * np.int64(indices[j])), product)
        store(sums, LANES * i, multiply_add(factors[row], product, load(sums, LANES * i)))
