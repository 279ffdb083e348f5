"""The measures that classes and tags share. Importing scikit-learn's would double a small job."""

from typing import Any

import numpy as np

from es_features.kernels.arrays import Flags, Floats, Ints

THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_PAIRS = 20
_BINS = 10

Curves = dict[Any, tuple[Floats, Floats]]


def f1_scores(names: list[Any], found: Ints, guessed: Ints, support: Ints) -> dict[str, Any]:
    """Of each class that is true of a row or guessed for one, and their mean."""
    table = zip(names, found.tolist(), guessed.tolist(), support.tolist(), strict=True)
    per_class = {
        str(name): {
            "precision": right / max(given, 1),
            "recall": right / max(true, 1),
            "f1": 2 * right / (given + true),
            "support": true,
        }
        for name, right, given, true in table
        if given + true
    }
    mean = sum(scores["f1"] for scores in per_class.values()) / max(len(per_class), 1)
    return {"macro_f1": mean, "per_class": per_class}


def confused(names: list[Any], truths: Ints, guesses: Ints) -> list[dict[str, Any]]:
    """The commonest mistakes, from the true and the predicted class of each."""
    pairs, counts = np.unique(truths.astype(np.int64) * len(names) + guesses, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_PAIRS]
    return [
        {"label": names[pair // len(names)], "predicted": names[pair % len(names)], "count": count}
        for pair, count in zip(pairs[order].tolist(), counts[order].tolist(), strict=True)
    ]


def unseen(names: list[Any], support: Ints) -> dict[str, int]:
    """The rows of each class that training never saw. They come last in `support`."""
    return dict(zip(map(str, names), support[len(support) - len(names) :].tolist(), strict=True))


def roc_curves(names: list[Any], positive: Flags, scores: Floats) -> Curves:
    """False and true positive rates, for each column that has both kinds of row."""
    curves = {}
    for name, truth, column in zip(names, positive.T, scores.T, strict=True):
        if 0 < truth.sum() < len(truth):
            _, rank = np.unique(-column, return_inverse=True)
            false, true = (np.cumsum(np.bincount(rank + 1, side)) for side in (~truth, truth))
            curves[name] = false / false[-1], true / true[-1]
    return curves


def mean_area(curves: Curves) -> float | None:
    areas = [np.trapezoid(true, false) for false, true in curves.values()]
    return float(np.mean(areas)) if areas else None


def calibration(probabilities: Floats, right: Flags) -> dict[str, Any]:
    """The expected calibration error, and the equally wide bins behind it."""
    bins = (probabilities * _BINS).astype(np.intp).clip(max=_BINS - 1)
    counts, said, true = (np.bincount(bins, values) for values in (None, probabilities, right))
    return {
        "ece": float(np.abs(said - true).sum() / len(bins)),
        "bins": [
            {"probability": p / n, "accuracy": hits / n, "count": n}
            for n, p, hits in zip(counts.tolist(), said.tolist(), true.tolist(), strict=True)
            if n
        ],
    }


def coverage(probabilities: Floats, right: Flags) -> list[dict[str, float]]:
    """At each threshold, the share of rows that keep their label, and the accuracy on those."""
    return [
        {"threshold": least, "kept": float(kept.mean()), "accuracy": float(right[kept].mean())}
        for least in THRESHOLDS
        if (kept := probabilities >= least).any()
    ]
