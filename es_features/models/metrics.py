"""How well decision values agree with the true classes. A class of -1 is one the model lacks."""

from typing import Any

import numpy as np

from es_features.arrays import Flags, Floats, Ints
from es_features.models.decisions import per_class, positive_classes, winners


def roc(positive: Flags, scores: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates. Importing scikit-learn's would double a small job's time."""
    _, rank = np.unique(-scores, return_inverse=True)
    false, true = (np.cumsum(np.bincount(rank + 1, side)) for side in (~positive, positive))
    return false / false[-1], true / true[-1]


def rankings(truth: Ints, decisions: Floats) -> dict[int, tuple[Floats, Floats]]:
    """The ROC curve of each class that can have one; of the second only, for two classes."""
    scores = per_class(decisions)
    classes = positive_classes(scores.shape[1])
    return {
        c: roc(truth == c, scores[:, c]) for c in classes if 0 < (truth == c).sum() < len(truth)
    }


def measure(truth: Ints, decisions: Floats) -> dict[str, Any]:
    """Beyond two classes, `auc` is the mean over the classes, each against the rest."""
    if not len(truth):
        return dict.fromkeys(("accuracy", "auc", "macro_f1"))
    guesses = winners(decisions)
    areas = [np.trapezoid(true, false) for false, true in rankings(truth, decisions).values()]
    f1 = [
        2 * ((truth == c) & (guesses == c)).sum() / ((truth == c).sum() + (guesses == c).sum())
        for c in np.union1d(truth, guesses)
    ]
    return {
        "accuracy": float((guesses == truth).mean()),
        "auc": float(np.mean(areas)) if areas else None,
        "macro_f1": float(np.mean(f1)),
    }
