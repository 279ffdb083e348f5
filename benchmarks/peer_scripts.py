"""The script that a user of each peer would write in place of `run` and `predict`.

    python -m benchmarks.peer_scripts PEER run|predict FILE MODEL

It imports only what that peer needs, and reports its library calls' seconds and its accuracy
on stderr, as JSON.
"""

import json
import pickle
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl

MEASURED = {}


@contextmanager
def clock(name):
    start = time.perf_counter()
    yield
    MEASURED[name] = time.perf_counter() - start


class ScikitLearn:
    """tf-idf of words and of characters, and LinearSVC, as in `peers.words_and_characters`."""

    def fit(self, texts, labels, path):
        from benchmarks.peers import words_and_characters

        with clock("fit"):
            self.model = words_and_characters().fit(texts, labels)
        path.write_bytes(pickle.dumps(self.model))

    def load(self, path):
        self.model = pickle.loads(path.read_bytes())

    def predict(self, texts):
        return self.model.predict(texts)


class FastText:
    """At settings that people would ship: 50 dimensions, bigrams, 25 epochs."""

    def __init__(self):
        import fasttext

        self.library = fasttext

    def fit(self, texts, labels, path):
        with clock("fit"):
            lines = zip(labels, self._lines(texts), strict=True)
            path.write_text("".join(f"__label__{label} {line}\n" for label, line in lines))
            # With fewer threads it leaves part of its matrix uninitialized, and may meet NaN.
            options = {
                "dim": 50,
                "wordNgrams": 2,
                "epoch": 25,
                "lr": 1.0,
                "thread": 12,
            }
            self.model = self.library.train_supervised(str(path), verbose=0, **options)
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
        right = [a == b for a, b in zip(peer.predict(texts[cut:]), labels[cut:], strict=True)]
        MEASURED["accuracy"] = 100 * float(sum(right)) / len(right)
    else:
        peer.load(Path(path))
        with clock("predict"):
            found = peer.predict(texts)
        print(*found, sep="\n")
    print(json.dumps(MEASURED), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
