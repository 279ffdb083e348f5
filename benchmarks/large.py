"""Large sets of short texts: the default model beside scikit-learn, fastText and Omikuji.

Needs large/NAME/train.parquet and test.parquet (text, label). Each contender runs in a process of
its own, from raw text. `--quick` leaves out scikit-learn, which takes many minutes.
"""

import time

import numpy as np

from benchmarks import peers
from benchmarks.common import arguments, header, isolated, peak_megabytes, read, row, timed
from es_features import SkipGramClassifier

#: Each is made from whether there are over a thousand classes.
CONTENDERS = {
    "ours": lambda _: SkipGramClassifier(),
    "scikit-learn": lambda _: peers.words_and_characters(),
    "fasttext": peers.fasttext_with_bigrams,
    "omikuji": lambda _: peers.Omikuji(),
}


def measure(data, name, contender, rows):
    texts, labels = (column[:rows] for column in read(data, f"large/{name}/train"))
    has_many = len(set(labels)) > 1000
    if contender == "scikit-learn" and has_many:
        return ["Its dense weights do not fit the memory", "", "", "", ""]
    if contender == "ours":  # loads the compiled code
        SkipGramClassifier().fit([f"a{i % 40} b" for i in range(200)], np.arange(200) % 40)
    start = time.process_time()
    fitting, model = timed(CONTENDERS[contender](has_many).fit, texts, labels)
    cpu, (texts, labels) = time.process_time() - start, read(data, f"large/{name}/test")
    predicting, guesses = timed(model.predict, texts)
    times = (f"{seconds:.1f} s" for seconds in (fitting, cpu, predicting))
    return [f"{100 * np.mean(guesses == labels):.1f}", *times, f"{peak_megabytes() / 1000:.1f} GB"]


def main():
    options = arguments(
        __doc__,
        sets={"nargs": "+", "default": ["reddit-200", "reddit-1m"]},
        contenders={"nargs": "+", "choices": CONTENDERS, "default": list(CONTENDERS)},
        quick={"action": "store_true"},
        rows={"type": int, "help": "train on only so many rows"},
    )
    header("Set", "Model", "Accuracy", "Fit", "Its CPU time", "Predict", "Peak memory")
    for name in options.sets:
        for contender in options.contenders:
            if not (options.quick and contender == "scikit-learn"):
                row(
                    name, contender, *isolated(measure, options.data, name, contender, options.rows)
                )


if __name__ == "__main__":
    main()
