"""From raw text to both CSR matrices for IMDB's 50,000 reviews, beside scikit-learn."""

import os
import re
from functools import partial
from statistics import median

from benchmarks.common import arguments, header, isolated, peak_megabytes, read, row, timed

CASES = {"1-5-grams": (5, 2), "NLTK skip-grams": (3, 2), "1-2-grams": (2, 0)}


def ours(max_n, max_slop):
    from es_features import SkipGramVectorizer

    return SkipGramVectorizer(max_n=max_n, max_slop=max_slop, min_df=5)


def peer(name, max_n, max_slop):
    from nltk.util import skipgrams
    from sklearn.feature_extraction.text import TfidfVectorizer

    def grams(text):
        words = re.findall(r"\w\w+", text.lower())
        longer = (skipgrams(words, n, max_slop) for n in range(2, max_n + 1))
        return words + [" ".join(gram) for found in longer for gram in found]

    options = {"analyzer": grams} if "NLTK" in name else {"ngram_range": (1, max_n)}
    return TfidfVectorizer(min_df=5, **options)


def extract(data, make):
    train, test = (read(data, f"imdb/{split}")[0] for split in ("train", "test"))
    vectorizer = make()
    seconds, both = timed(lambda: (vectorizer.fit_transform(train), vectorizer.transform(test)))
    return seconds, both[0].shape[1], peak_megabytes() / 1000


def mine_and_match(data):
    from es_features.analysis.analyzer import Analyzer
    from es_features.analysis.settings import AnalysisSettings
    from es_features.skipgrams.mining import mine
    from es_features.skipgrams.scan import Scanner

    analyze = Analyzer(AnalysisSettings()).analyze
    train, test = (analyze(read(data, f"imdb/{split}")[0]) for split in ("train", "test"))

    def work(train, test):
        scanner = Scanner(mine(train, 5, 2, 5, True), "idf")
        return scanner.rows(train), scanner.rows(test)

    work(train.rows(0, 99), test.rows(0, 99))  # loads the compiled code
    return median(timed(work, train, test)[0] for _ in range(3))


def main():
    options = arguments(
        __doc__,
        cases={"nargs": "+", "choices": CASES, "default": ["1-5-grams"]},
        alone={"action": "store_true", "help": "skip the peers"},
    )
    isolated(extract, options.data, partial(ours, 2, 0))  # compiles
    header("n, slop", "Columns", "Ours", "Peer", "Peer's columns", "Peer's time", "Ratio")
    for name in options.cases:
        case = CASES[name]
        runs = sorted(isolated(extract, options.data, partial(ours, *case)) for _ in range(3))
        seconds, columns, gb = runs[1]
        cells = ["{}, {}".format(*case), f"{columns:,}", f"{seconds:.1f} s, {gb:.1f} GB"]
        if not options.alone:
            theirs, columns, gb = isolated(extract, options.data, partial(peer, name, *case))
            cells += [
                name,
                f"{columns:,}",
                f"{theirs:.1f} s, {gb:.1f} GB",
                f"{theirs / seconds:.1f}x",
            ]
        row(*cells)
    times = []
    for threads in "12":
        os.environ["NUMBA_NUM_THREADS"] = threads
        times.append(isolated(mine_and_match, options.data))
    one, two = times
    print(f"\nMining and matching: {one:.2f} s on one thread, {two:.2f} s on two, {one / two:.2f}x")


if __name__ == "__main__":
    main()
