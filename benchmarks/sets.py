"""The default model beside scikit-learn's word and character tf-idf, on twelve kinds of text.

Needs sets/NAME/train.parquet and test.parquet (text, label). Times are medians of three fits, each
with no lemma cached. `--folds` scores on the training files alone, as choosing settings needs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import peers
from benchmarks.common import arguments, header, read, row, timed
from es_features import SkipGramClassifier

SETS = (
    "banking77 clinc150 trec sst2 tweet-emotion ohsumed ag-news yelp de-news es-tweets ko-films "
    "zh-delivery"
).split()


def splits(data, name, folds):
    """Pairs of training and test documents."""
    texts, labels = read(data, f"sets/{name}/train")
    if not folds:
        yield (texts, labels), read(data, f"sets/{name}/test")
    fold, texts = np.random.default_rng(0).permutation(len(texts)) % 5, np.array(texts, object)
    for i in range(folds):
        yield (texts[fold != i], labels[fold != i]), (texts[fold == i], labels[fold == i])


def megabytes(model):
    with TemporaryDirectory() as folder:
        model.save(folder)
        return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6


def measure(make, train, test, repeats):
    seconds, models = zip(*(timed(make().fit, *train) for _ in range(repeats)), strict=True)
    return models[0], 100 * models[0].score(*test), np.median(seconds)


def main():
    options = arguments(
        __doc__,
        sets={"nargs": "+", "default": SETS},
        folds={"type": int, "default": 0},
        repeats={"type": int, "default": 3},
    )
    SkipGramClassifier().fit(["a b", "c d", "e f"] * 50, [0, 1, 2] * 50)  # loads the compiled code
    header("Set", "Classes", "Ours", "Peer", "Our fit", "Peer's fit", "Ratio", "MB", "ECE")
    table = []
    for name in options.sets:
        runs = []
        for train, test in splits(options.data, name, options.folds):
            model, ours, fast = measure(SkipGramClassifier, train, test, options.repeats)
            _, theirs, slow = measure(peers.words_and_characters, train, test, options.repeats)
            metrics = model.model_.task.measure(test[1].tolist(), model.model_.decide(test[0]))
            runs.append((ours, theirs, fast, slow, megabytes(model), metrics["calibration"]["ece"]))
        table.append(np.mean(runs, axis=0))
        ours, theirs, fast, slow, size, ece = table[-1]
        times = f"{fast:.2f} s", f"{slow:.2f} s", f"{slow / fast:.1f}x"
        row(
            name,
            len(model.classes_),
            f"{ours:.1f}",
            f"{theirs:.1f}",
            *times,
            f"{size:.1f}",
            f"{ece:.3f}",
        )
    ours, theirs, fast, slow, _, ece = np.transpose(table)
    ratio = np.exp(np.log(slow / fast).mean())
    row(
        "Mean",
        "",
        f"{ours.mean():.2f}",
        f"{theirs.mean():.2f}",
        "",
        "",
        f"{ratio:.1f}x",
        "",
        f"{np.median(ece):.3f}",
    )


if __name__ == "__main__":
    main()
