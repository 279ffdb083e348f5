"""Tags, numbers, rare and many classes, and out-of-scope queries.

Needs the folder `sets`, as benchmarks.sets does, with goemotions (text, labels) too.
"""

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks import peers
from benchmarks.common import arguments, header, isolated, peak_megabytes, read, row, timed
from es_features import SkipGramClassifier, SkipGramRegressor


def tags(data):
    train, test = (
        pl.read_parquet(data / f"sets/goemotions/{s}.parquet") for s in ("train", "test")
    )
    binarizer = MultiLabelBinarizer().fit(train["labels"].to_list())
    y, truth = (binarizer.transform(part["labels"].to_list()) for part in (train, test))
    header("goemotions", "Micro F1", "Macro F1", "Fit")
    for name, model in {"Ours": SkipGramClassifier(), "Peer": peers.for_tags()}.items():
        seconds, _ = timed(model.fit, train["text"].to_list(), y)
        found = model.predict(test["text"].to_list())
        scores = (100 * metrics.f1_score(truth, found, average=a) for a in ("micro", "macro"))
        row(name, *(f"{score:.1f}" for score in scores), f"{seconds:.2f} s")


def numbers(data):
    (texts, y), (new, truth) = (read(data, f"sets/yelp/{split}") for split in ("train", "test"))
    header("yelp's stars", "RMSE", "Fit")
    for name, model in {"Ours": SkipGramRegressor(), "Peer": peers.for_numbers()}.items():
        seconds, _ = timed(model.fit, texts, y.astype(float))
        error = metrics.root_mean_squared_error(truth.astype(float), model.predict(new).clip(1, 5))
        row(name, f"{error:.3f}", f"{seconds:.2f} s")


def rare_class(data):
    (texts, y), (questions, intents) = (
        read(data, "sets/sst2/train"),
        read(data, "sets/banking77/train"),
    )
    new, truth = read(data, "sets/banking77/test")
    pins, new = np.array(questions)[intents == "change_pin"], np.array(new)[truth == "change_pin"]
    found = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(y))[:1000]
        train = [*np.array(texts)[rows], *rng.permutation(pins)[:5]], [*map(str, y[rows]), *"ppppp"]
        models = SkipGramClassifier(), peers.words_and_characters()
        found.append([(model.fit(*train).predict(new) == "p").sum() for model in models])
    ours, theirs = np.transpose(found)
    print(
        f"\nFive change_pin rows among 1,000: of {len(new)}, ours finds {ours}, the peer {theirs}"
    )


def many_classes(data):
    seconds, megabytes = isolated(_fit_many_classes, data)
    print(f"\n500 classes on 2,500 rows: {seconds:.2f} s, and {megabytes:.0f} MB for the process")


def _fit_many_classes(data):
    texts, _ = read(data, "sets/clinc150/train")
    SkipGramClassifier().fit(texts[:200], np.arange(200) % 10)  # loads the compiled code
    seconds, _ = timed(SkipGramClassifier().fit, sorted(texts)[::6], np.arange(2500) // 5)
    return seconds, peak_megabytes()


def out_of_scope(data):
    train, (inside, _) = (read(data, f"sets/clinc150/{split}") for split in ("train", "test"))
    texts = inside + pl.read_parquet(data / "sets/clinc150/out-of-scope.parquet")["text"].to_list()
    ours = SkipGramClassifier().fit(*train).predict_proba(texts)
    theirs = peers.words_and_characters().fit(*train).decision_function(texts)
    in_scope = np.arange(len(texts)) < len(inside)
    areas = [metrics.roc_auc_score(in_scope, scores.max(axis=1)) for scores in (ours, theirs)]
    print("\nOut of scope on clinc150: AUC {:.4f}; the peer's largest margin {:.4f}".format(*areas))


PARTS = [tags, numbers, rare_class, many_classes, out_of_scope]


def main():
    parts = {part.__name__: part for part in PARTS}
    options = arguments(__doc__, parts={"nargs": "+", "choices": parts, "default": list(parts)})
    SkipGramClassifier().fit(["a b", "c d", "e f"] * 50, [0, 1, 2] * 50)  # loads the compiled code
    for name in options.parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
