"""The script that a user of each peer would write in place of `run` and `predict`.

    python -m benchmarks.peer_scripts PEER run|predict FILE MODEL

It imports only what that peer needs, and reports its library calls' seconds on stderr, as JSON.
"""

import json
import pickle
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl

SECONDS = {}


@contextmanager
def clock(name):
    start = time.perf_counter()
    yield
    SECONDS[name] = time.perf_counter() - start


class ScikitLearn:
    """tf-idf 1-2-grams and LinearSVC, at their defaults."""

    def __init__(self):
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.svm import LinearSVC

        self.parts = TfidfVectorizer(ngram_range=(1, 2)), LinearSVC()

    def fit(self, texts, labels, path):
        with clock("fit"):
            with clock("fit_transform"):
                matrix = self.parts[0].fit_transform(texts)
            self.parts[1].fit(matrix, labels)
        path.write_bytes(pickle.dumps(self.parts))

    def load(self, path):
        self.parts = pickle.loads(path.read_bytes())

    def predict(self, texts):
        return self.parts[1].predict(self.parts[0].transform(texts))


class FastText:
    """Its paper's settings for sentiment: 10 dimensions, bigrams, 5 epochs."""

    def __init__(self):
        import fasttext

        self.library = fasttext

    def fit(self, texts, labels, path):
        with clock("fit"):
            lines = zip(labels, self._lines(texts), strict=True)
            path.write_text("".join(f"__label__{label} {line}\n" for label, line in lines))
            # With fewer threads it leaves part of its matrix uninitialized, and may meet NaN.
            options = {"dim": 10, "wordNgrams": 2, "lr": 0.5, "thread": 12, "verbose": 0}
            self.model = self.library.train_supervised(str(path), **options)
        self.model.save_model(str(path))

    def load(self, path):
        self.model = self.library.load_model(str(path))

    def predict(self, texts):
        labels, _ = self.model.predict(self._lines(texts))
        return [label.removeprefix("__label__") for (label,) in labels]

    def _lines(self, texts):
        return [" ".join(re.findall(r"\w+|[^\w\s]", text.lower())) for text in texts]


PEERS = {"scikit-learn": ScikitLearn, "fastText": FastText}


def main(name, command, file, path):
    peer = PEERS[name]()
    texts, labels = (column.to_list() for column in pl.read_parquet(file))
    if command == "run":
        cut = len(texts) * 4 // 5
        peer.fit(texts[:cut], labels[:cut], Path(path))
        print(sum(a == b for a, b in zip(peer.predict(texts[cut:]), labels[cut:], strict=True)))
    else:
        peer.load(Path(path))
        with clock("predict"):
            found = peer.predict(texts)
        print(*found, sep="\n")
    print(json.dumps(SECONDS), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
