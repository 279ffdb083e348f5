"""The experiments of Li et al. (2016): feature sets by models, and their summary tables."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from es_features.kernels.arrays import Flags, Floats, Ints
from es_features.kernels.matrix import Rows
from es_features.kernels.threads import run_all
from es_features.kernels.view import View
from es_features.models.explanations.breakdown import breakdown
from es_features.models.solvers.solver import fit_linear
from es_features.models.tasks import Classes
from es_features.models.weights import Weights
from es_features.skipgrams.vocabulary import Vocabulary

Cell = dict[str, Any]  # the results of one model on one feature set: a cell of the paper's table
CELL_KEYS = ["model", "max_n", "max_slop"]
_LAMBDA = 1e-5
_TOL = 1e-3  # A closer solution no longer changes the accuracies.


class PaperModel(NamedTuple):
    loss: str
    l1_ratio: float
    svm_c: float | None  # None for logistic regression, whose C follows from `_LAMBDA`

    def paper_c(self, n_rows: int) -> float:
        return self.svm_c or 1 / (_LAMBDA * n_rows)

    def fit(self, rows: Rows, y: Ints, costs: Floats, test: Rows) -> tuple[Weights, Floats]:
        """The weights, and their decisions on the `test` rows."""
        fitted, _ = fit_linear(rows, y, costs, self.loss, self.l1_ratio, tol=_TOL)
        weights = Weights.of(fitted[:, :-1])
        return weights, weights.decide(View.of(test)) + fitted[:, -1]


MODELS = {
    "l2-svm": PaperModel("squared_hinge", 0, 0.0625),
    "l2-lr": PaperModel("logistic", 0, None),
    "l1-svm": PaperModel("squared_hinge", 1, 0.25),
    "l1-lr": PaperModel("logistic", 1, None),
    "l1l2-lr": PaperModel("logistic", 0.1, None),
    "l1l2-svm": PaperModel("squared_hinge", 0.1, 0.0625),
}


def feature_sets(max_n: int, max_slop: int) -> list[tuple[int, int]]:
    """Each (max_n, max_slop), in the paper's order. Unigrams have no slop."""
    return [(1, 0)] + [(n, slop) for slop in range(max_slop + 1) for n in range(2, max_n + 1)]


class Extraction(NamedTuple):
    """The matrices of one split. Every smaller feature set is a subset of their columns."""

    vocabulary: Vocabulary
    train: Rows
    test: Rows

    def up_to(self, max_n: int, max_slop: int) -> "Extraction":
        v = self.vocabulary
        columns = np.flatnonzero((v.n[v.gram] <= max_n) & (v.slop <= max_slop))
        if len(columns) == len(v):
            return self
        return Extraction(
            v.select(columns), self.train.columns(columns), self.test.columns(columns)
        )


def tuned_c(model: PaperModel, unigrams: Rows, y: Ints, held_out: list[Flags]) -> float:
    """The C with the best five-fold accuracy, among the paper's C times powers of two."""

    def right(c: float) -> float:
        fits = (model.fit(unigrams, y, np.where(held, 0.0, c), unigrams)[1] for held in held_out)
        return sum(_task(d).score(y[h], d[h]) for h, d in zip(held_out, fits, strict=True))

    grid = model.paper_c(len(y)) * 2.0 ** np.arange(-5, 3)
    return float(grid[np.argmax(run_all(right, grid))])


def fit_cell(model: PaperModel, c: float, data: Extraction, y: Ints, truth: Ints) -> Cell:
    weights, decisions = model.fit(data.train, y, np.full(len(y), c), data.test)
    used, vocabulary = weights.used(), data.vocabulary
    parts = breakdown(vocabulary, vocabulary.select(used), weights.pruned())
    sizes = {"C": c, "features": len(vocabulary), "used": len(used), "breakdown": parts.to_dicts()}
    return sizes | score_cell(truth, decisions)


def score_cell(truth: Ints, decisions: Floats) -> Cell:
    """The metrics, and the ROC curve (the mean one, beyond two classes) on a fixed grid."""
    grid = np.linspace(0, 1, 201)
    task = _task(decisions)
    curves = [np.interp(grid, *curve) for curve in task.curves(truth, decisions).values()]
    measured = task.measure(truth.tolist(), decisions)
    return {name: measured[name] for name in ("accuracy", "auc", "macro_f1")} | {
        "roc": [[0, *grid.tolist()], [0, *np.mean(curves or [grid], 0).tolist()]]
    }


def _task(decisions: Floats) -> Classes:
    return Classes(list(range(max(2, decisions.shape[1]))), "none")


def summarize(results: pl.DataFrame) -> pl.DataFrame:
    """Means over the splits, with the p-value of a paired t-test against slop 0."""
    from scipy.stats import ttest_1samp

    tight = results.filter(max_slop=0).select("split", "model", "max_n", tight="accuracy")
    table = (
        results.join(tight, ["split", "model", "max_n"], how="left", maintain_order="left")
        .group_by(CELL_KEYS, maintain_order=True)
        .agg(
            pl.col("accuracy", "auc", "features", "used").mean(),
            share_used=(pl.col("used") / pl.col("features")).mean(),
            gains=(pl.col("accuracy") - pl.col("tight")).drop_nulls(),
        )
    )
    gains = [np.array(gain) for gain in table["gains"].to_list()]
    p = [ttest_1samp(g, 0).pvalue if len(g) > 1 and g.std() > 1e-12 else None for g in gains]
    return table.with_columns(
        gain=pl.col("gains").list.mean(), p=pl.Series(p, dtype=pl.Float64)
    ).drop("gains")


def lines(table: pl.DataFrame) -> list[str]:
    """The paper's layout: accuracy (share of features used), and * for a significant gain."""
    grid = table.drop_nulls("max_n")
    shown = []
    if len(grid):
        models = grid["model"].unique(maintain_order=True)
        shown += ["n, slop    features" + "".join(f"{model:>18}" for model in models)]
    for (n, slop), rows in grid.group_by("max_n", "max_slop", maintain_order=True):
        cells = map(_cell_text, rows.iter_rows(named=True))
        shown += [f"{n}, {slop} {rows['features'][0]:14,.0f}" + "".join(f"{c:>18}" for c in cells)]
    for row in table.filter(pl.col("max_n").is_null()).iter_rows(named=True):
        shown += [
            f"{row['model']:17} accuracy {100 * row['accuracy']:.2f}, AUC {row['auc'] or 0:.3f}"
        ]
    return shown


def _cell_text(row: Cell) -> str:
    significant = row["p"] is not None and row["p"] < 0.05 and row["gain"] > 0
    return f"{100 * row['accuracy']:.2f}{'*' if significant else ' '} ({row['share_used']:6.1%})"
