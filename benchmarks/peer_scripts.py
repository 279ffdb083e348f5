"""The script that a user of each peer would write in place of `run` and `predict`.

    python -m benchmarks.peer_scripts PEER run|predict FILE MODEL

It imports only what that peer needs, and reports its library calls' seconds and its score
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
    """tf-idf of words and of characters, and a linear model for the kind of label."""

    def fit(self, texts, labels, path):
        from sklearn.preprocessing import MultiLabelBinarizer

        from benchmarks import peers

        with clock("fit"):
            self.tags, model = None, peers.words_and_characters()
            if isinstance(labels[0], list):
                self.tags, model = MultiLabelBinarizer(), peers.for_tags()
                labels = self.tags.fit_transform(labels)
            elif isinstance(labels[0], float):
                model = peers.for_numbers()
            self.model = model.fit(texts, labels)
        path.write_bytes(pickle.dumps((self.model, self.tags)))

    def load(self, path):
        self.model, self.tags = pickle.loads(path.read_bytes())

    def predict(self, texts):
        found = self.model.predict(texts)
        return self.tags.inverse_transform(found) if self.tags else found


class FastText:
    """At settings that people would ship: 50 dimensions, bigrams, 25 epochs."""

    def __init__(self):
        import fasttext

        self.library = fasttext

    def fit(self, texts, labels, path):
        with clock("fit"):
            has_tags = isinstance(labels[0], list)
            names = map(" __label__".join, labels) if has_tags else labels
            lines = zip(names, self._lines(texts), strict=True)
            path.write_text("".join(f"__label__{name} {line}\n" for name, line in lines))
            options = {"dim": 50, "wordNgrams": 2, "epoch": 25, "lr": 1.0, "verbose": 0}
            # With fewer threads it leaves part of its matrix uninitialized, and may meet NaN.
            options |= {"thread": 12, "loss": "ova" if has_tags else "softmax"}
            self.model = self.library.train_supervised(str(path), **options)
        self.model.save_model(str(path))

    def load(self, path):
        self.model = self.library.load_model(str(path))

    def predict(self, texts):
        """It has no regression, so stars are classes to it."""
        if self.model.f.getArgs().loss.name == "ova":
            found, _ = self.model.predict(self._lines(texts), k=-1, threshold=0.5)
            return [[tag.removeprefix("__label__") for tag in tags] for tags in found]
        labels, _ = self.model.predict(self._lines(texts))
        return [label.removeprefix("__label__") for (label,) in labels]

    def _lines(self, texts):
        return [" ".join(re.findall(r"\w+|[^\w\s]", text.lower())) for text in texts]


PEERS = {"scikit-learn": ScikitLearn, "fastText": FastText}


def score(pairs):
    """Of (guess, truth) pairs: accuracy in percent, micro F1 for tags, or RMSE for numbers."""
    if isinstance(pairs[0][1], list):
        found = sum(len({*guess} & {*truth}) for guess, truth in pairs)
        return 200 * found / sum(len(guess) + len(truth) for guess, truth in pairs)
    if isinstance(pairs[0][1], float):
        return (sum((float(guess) - truth) ** 2 for guess, truth in pairs) / len(pairs)) ** 0.5
    return 100 * float(sum(guess == truth for guess, truth in pairs)) / len(pairs)


def main(name, command, file, path):
    peer = PEERS[name]()
    texts, labels = (column.to_list() for column in pl.read_parquet(file))
    if command == "run":
        cut = len(texts) * 4 // 5
        peer.fit(texts[:cut], labels[:cut], Path(path))
        MEASURED["score"] = score(list(zip(peer.predict(texts[cut:]), labels[cut:], strict=True)))
    else:
        peer.load(Path(path))
        with clock("predict"):
            found = peer.predict(texts)
        print(*found, sep="\n")
    print(json.dumps(MEASURED), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
