"""How many planted mistakes `audit` finds, beside cleanlab and the plain held-out loss.

Needs the folder `sets`. 2% of the labels are swapped, and each list is as long as that.
"""

from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks import peers
from benchmarks.common import arguments, header, process, read, row, timed
from es_features import SkipGramClassifier

# In a file that is sorted by class, folds in file order would gather the swapped rows in one fold.
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def plant(kind, y, nearest, rng):
    """The noisy labels, and the rows that were swapped."""
    size, count, y = len(nearest), len(y) // 50, y.copy()
    wrong = (y + rng.integers(1, size, len(y))) % size if kind == "any class" else nearest[y]
    if kind == "fixed pairs":
        order, pairs, to = rng.permutation(size), min(9, size // 2), np.arange(size)
        to[order[:pairs]] = order[pairs : 2 * pairs]
        wrong = to[y]
    swapped = rng.permutation(np.flatnonzero(wrong != y))[:count]
    y[swapped] = wrong[swapped]
    return y, swapped


def held_out_probabilities(texts, y):
    return cross_val_predict(SkipGramClassifier(), texts, y, cv=FOLDS, method="predict_proba")


def ours(texts, y):
    with TemporaryDirectory() as folder:
        pl.DataFrame({"text": texts, "label": y}).write_parquet(file := f"{folder}/in.parquet")
        process("es_features", "run", "--train", file, "--out", folder)
        process("es_features", "audit", folder, "--top", len(y), "--output", f"{folder}/top.csv")
        return pl.read_csv(f"{folder}/top.csv")["id"].to_numpy()


def cleanlab(texts, y):
    from cleanlab.rank import get_label_quality_scores

    features = peers.word_and_character_tfidf().fit_transform(texts)
    classifier = LogisticRegression(C=10, max_iter=1000)
    probabilities = cross_val_predict(classifier, features, y, cv=FOLDS, method="predict_proba")
    return np.argsort(get_label_quality_scores(y, probabilities))


def plain_loss(texts, y):
    return np.argsort(held_out_probabilities(texts, y)[np.arange(len(y)), y])


def main():
    options = arguments(
        __doc__,
        sets={"nargs": "+", "default": ["banking77", "ag-news"]},
        seeds={"type": int, "default": 1},
    )
    header("Set", "Swapped to", "Planted", "Ours", "cleanlab", "Held-out loss", "Ours", "cleanlab")
    for name in options.sets:
        texts, labels = read(options.data, f"sets/{name}/train")
        y = np.unique(labels, return_inverse=True)[1]
        confusion = np.zeros((y.max() + 1,) * 2)
        np.add.at(confusion, y, held_out_probabilities(texts, y))
        nearest = (confusion - np.diag(confusion.diagonal())).argmax(axis=1)
        for kind in ("any class", "the nearest class", "fixed pairs"):
            runs = []
            for seed in range(options.seeds):
                noisy, swapped = plant(kind, y, nearest, np.random.default_rng(seed))
                ranked = [timed(rank, texts, noisy) for rank in (ours, cleanlab, plain_loss)]
                runs.append([(np.isin(o[: len(swapped)], swapped).sum(), s) for s, o in ranked])
            found, seconds = np.mean(runs, axis=0).T
            times = (f"{s:.1f} s" for s in seconds[:2])
            row(name, kind, len(swapped), *(f"{n:.0f}" for n in found), *times)


if __name__ == "__main__":
    main()
