"""Few labels, or none: the student of an encoder, beside logistic regression on that encoder.

Needs the folder `sets`, as benchmarks.sets does, and the extra `encoder`.
"""

from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from benchmarks.common import arguments, header, process, read, row, timed
from benchmarks.sets import SETS
from es_features import SkipGramClassifier, load_model
from es_features.analysis.encoder import ENGLISH, MULTILINGUAL, Encoder
from es_features.estimators.base import remembering

IN_ENGLISH, IN_OTHERS = SETS[:8], SETS[8:]


def load(data, name):
    """The training and the test documents, and the encoder, which encodes each text once."""
    (texts, y), test = (read(data, f"sets/{name}/{split}") for split in ("train", "test"))
    encoder = remembering(Encoder.named(ENGLISH if name in IN_ENGLISH else MULTILINGUAL))
    return np.array(texts, object), y, test, encoder


def few_labels(y, seed):
    """Flags for 300 rows, or for five a class beyond 60 classes."""
    order, classes = np.random.default_rng(seed).permutation(len(y)), np.unique(y)
    few = [order[y[order] == c][:5] for c in classes] if len(classes) > 60 else [order[:300]]
    return np.isin(np.arange(len(y)), np.concatenate(few))


def peer(vectors, y):
    return LogisticRegression(C=100 if len(set(y)) > 20 else 10, max_iter=1000).fit(vectors, y)


def table(names, measure):
    rows = [measure(name) for name in names]
    for name, scores in zip([*names, "Mean"], [*rows, np.mean(rows, axis=0)], strict=True):
        row(name, *(f"{100 * score:.1f}" for score in scores))


def taught(data):
    def measure(name):
        (texts, y, (new, truth), encoder), runs = load(data, name), []
        for seed in range(3):
            known = few_labels(y, seed)
            fits = [
                SkipGramClassifier(encoder=teacher).fit(texts[known], y[known], unlabeled=rest)
                for teacher, rest in (
                    (None, None),
                    (None, texts[~known]),
                    (encoder.name, texts[~known]),
                )
            ]
            theirs = peer(encoder.cached(texts[known]), y[known]).score(encoder.cached(new), truth)
            runs.append([*(model.score(new, truth) for model in fits), theirs])
        return np.mean(runs, axis=0)

    for names in (IN_ENGLISH, IN_OTHERS):
        header("Few labels", "Labels alone", "With unlabeled text", "Student", "Encoder peer")
        table(names, measure)


def kept(data):
    def measure(name):
        texts, y, (new, truth), encoder = load(data, name)
        model = SkipGramClassifier(encoder=encoder.name, keep_encoder=True).fit(texts, y).model_
        (documents,), vectors = model.analyzed(new), encoder.cached(new)
        both = model.task.predict(model.decide_documents(replace(documents, vectors=vectors)))
        alone = SkipGramClassifier().fit(texts, y).score(new, truth)
        return alone, (both == truth).mean(), peer(encoder.cached(texts), y).score(vectors, truth)

    header("All labels", "No encoder", "Encoder kept", "Encoder peer")
    table(IN_ENGLISH, measure)


def names(data):
    def measure(name):
        texts, y, (new, truth), encoder = load(data, name)
        classes = np.unique(y)
        spelled = encoder.cached([name.replace("_", " ") for name in classes])
        nearest = classes[(encoder.cached(new) @ spelled.T).argmax(axis=1)]
        model = SkipGramClassifier(encoder=encoder.name, classes=classes.tolist()).fit(texts)
        return (nearest == truth).mean(), model.score(new, truth)

    header("No labels", "Nearest name", "Student")
    table(["banking77", "clinc150", "ag-news", "tweet-emotion", "sst2"], measure)


def speed(data, name="banking77"):
    """Whole `run` commands. The peer's time is for encoding alone, once its model is loaded."""
    texts, y, (new, _), encoder = load(data, name)
    labels = np.where(few_labels(y, 0), y, None)
    with TemporaryDirectory() as folder:
        pl.DataFrame({"text": [*texts], "label": [*labels]}).write_parquet(
            file := f"{folder}/in.parquet"
        )
        run = (
            "es_features",
            "run",
            "--train",
            file,
            "--out",
            folder,
            f"--set=model.encoder={ENGLISH}",
        )
        first, _ = process(*run)
        second, _ = process(*run, "--set=model.max_features=499999")  # so that it fits again
        (model := load_model(folder)).predict(new[:10])
        ours, _ = timed(model.predict, new)
    encoder.model.encode(new[:64])
    encoding, theirs = (timed(encoder.model.encode, list(part))[0] for part in (texts, new))
    header(name, "Ours", "Encoder peer", "Ratio")
    for what, mine, other in [
        ("First run", first, encoding),
        ("Second", second, encoding),
        ("Predict", ours, theirs),
    ]:
        row(what, f"{mine:.2f} s", f"{other:.1f} s", f"{other / mine:.1f}x")


def main():
    parts = {part.__name__: part for part in (taught, kept, names, speed)}
    options = arguments(__doc__, parts={"nargs": "+", "choices": parts, "default": list(parts)})
    for name in options.parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
