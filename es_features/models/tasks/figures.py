"""The tables and curves that the report draws of a task's results."""

from typing import Any

import numpy as np

from es_features.kernels.arrays import Floats, Ints
from es_features.models.tasks.metrics import Curves

MATRIX_CLASSES = 10  # beyond these, the list of confused pairs stands alone
ROC_CLASSES = 6  # as many as there are colors that stay apart
_BANDS = 10


def confusion(names: list[Any], truth: Ints, guesses: Ints, n_guessable: int) -> dict[Any, Any]:
    """For each true class, even one that training never saw, the count of each prediction."""
    counts = np.zeros((len(names), n_guessable), int)
    np.add.at(counts, (truth, guesses), 1)
    return dict(zip(names, counts.tolist(), strict=True))


def thinned(curves: Curves) -> list[tuple[Any, float, Any]]:
    """Each ROC curve's class, its area, and a few hundred of its points."""
    found = []
    for name, (false, true) in curves.items():
        kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, 300)))
        found.append((name, float(np.trapezoid(true, false)), np.column_stack([false, true])[kept]))
    return found


def bands(truth: Floats, predicted: Floats) -> list[dict[str, float]]:
    """The errors for each true value, or for each tenth of them if there are many."""
    edges = np.unique(truth)
    if len(edges) > _BANDS:
        edges = np.quantile(truth, np.arange(_BANDS) / _BANDS)
    band = np.searchsorted(edges, truth, "right")
    return [
        {
            "low": truth[rows].min(),
            "high": truth[rows].max(),
            "count": int(rows.sum()),
            "predicted": predicted[rows].mean(),
            "mae": np.abs(predicted - truth)[rows].mean(),
        }
        for rows in (band == number for number in np.unique(band))
    ]
