"""Every interface on small and large inputs, beside scikit-learn's tf-idf 1-2-gram LinearSVC.

Commands are timed as whole processes, and so is the peer's script for the same work. "Cold" has
no compiled code yet. Past 10,000 documents, features are n=3 with min_df one in 10,000.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import corpus
from benchmarks.common import arguments, header, isolated, row, timed
from benchmarks.latency import post_all, serving

PEER = """
import pickle, sys, polars as pl
table = pl.read_parquet(sys.argv[2])
if sys.argv[1] == "run":
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC
    train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC())
    model.fit(train["text"], train["label"]).score(test["text"], test["label"])
    pickle.dump(model, open(sys.argv[3], "wb"))
else:
    print(*pickle.load(open(sys.argv[3], "rb")).predict(table["text"]), sep="\\n")
"""


def process(*arguments, **env):
    def run():
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, env=os.environ | env, check=True, capture_output=True)

    return timed(run)[0]


def in_python(file, out):
    from es_features import SkipGramClassifier, SkipGramVectorizer, load_model

    texts, y = (column.to_list() for column in pl.read_parquet(file))
    model = load_model(out)
    model.predict(texts[:1])
    times = {"Python predict": timed(model.predict, texts)[0]}
    if len(texts) <= 10_000:  # the estimators hold their matrices in memory
        times["Python fit_transform"] = timed(SkipGramVectorizer().fit_transform, texts)[0]
        times["Python fit"] = timed(SkipGramClassifier().fit, texts, y)[0]
    return times


def measure(file, size, folder):
    out, large = folder / "out", size > 10_000
    job = ["--train", file, "--out", out]
    job += ["--set=features.max_n=3", f"--set=features.min_df={size // 10_000}"] if large else []

    def command(*arguments, **env):
        return process("-m", "es_features", *arguments, **env)

    times = {stage: command(stage, *job) for stage in ("index", "features", "train")}
    if not large:
        times["run"] = command("run", *job, "--out", folder / "again")
        cold = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        times["run, cold"] = command("run", *job, "--out", folder / "cold", **cold)
        times["transform"] = command("transform", out, file, "--out", folder / "new")
        times["report"] = command("report", out)
    times["run, all fresh"] = command("run", *job)
    times["predict"] = command("predict", out, file)
    times["explain"] = command("explain", out, "A waste of my time.")
    times["search"] = command("search", "waste time", "--out", out)
    times["status"] = command("status", out)
    times |= isolated(in_python, file, out)
    with serving(out) as (url, _):
        times["HTTP predict"] = timed(post_all, url, pl.read_parquet(file)["text"].to_list())[0]
    for name in ("run", "predict"):
        times[f"Peer: {name}"] = process("-c", PEER, name, file, folder / "peer")
    return times


def main():
    cases = {
        "nargs": "+",
        "default": [f"{n}-{k}" for n in (100, 10_000, 500_000) for k in ("short", "long")],
    }
    options = arguments(__doc__, cases=cases)
    results = {}
    for case in options.cases:
        size, kind = int(case.split("-")[0]), case.split("-")[1]
        with TemporaryDirectory() as name:
            file = isolated(
                corpus.write, options.data, Path(name, "in.parquet"), size, kind == "short"
            )
            results[f"{size:,} {kind}"] = measure(file, size, Path(name))
    header("Seconds", *results)
    for name in dict.fromkeys(name for times in results.values() for name in times):
        row(name, *(f"{times[name]:.3g}" if name in times else "" for times in results.values()))
    print(f"\n--help: {min(process('-m', 'es_features', '--help') for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
