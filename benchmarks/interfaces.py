"""Every interface at its defaults, on small and large inputs, beside scikit-learn and fastText.

Commands and the peers' scripts are timed as whole processes. "Cold" has no compiled code and no
cached dictionary. Each is scored on a fifth of the documents, and predicts all of them. Our `run`
then fits on all of them, and the others on 80%. Beyond 10,000 documents,
only `run`, `predict` and `status` are timed.
"""

import json
import shutil
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import corpus
from benchmarks.common import arguments, header, isolated, process, row, timed
from benchmarks.latency import post_all, serving
from benchmarks.peer_scripts import PEERS

SCORE = "Accuracy, micro F1 or RMSE"
# scikit-learn would hold about a billion values, in several copies.
TOO_LARGE = {(500_000, "long", "scikit-learn")}


def in_python(method, file, out):
    from es_features import SkipGramClassifier, SkipGramRegressor, load_model

    texts, y = (column.to_list() for column in pl.read_parquet(file))
    if method == "predict":
        model = load_model(out)
        model.predict(texts[:1])
        return timed(model.predict, texts)[0]
    SkipGramClassifier().fit(["a b", "c d"], [0, 1])  # loads the compiled code
    model = SkipGramRegressor() if isinstance(y[0], float) else SkipGramClassifier()
    cut = len(texts) * 4 // 5
    if method == "fit":
        return timed(model.fit, texts[:cut], y[:cut])[0]
    return timed(
        partial(model.fit, unlabeled=texts[cut // 2 : cut]), texts[: cut // 2], y[: cut // 2]
    )[0]


def score(out):
    metrics = json.loads((out / "metrics.json").read_text())
    return metrics.get("rmse") or 100 * metrics.get("micro_f1", metrics["accuracy"])


def ours(file, size, kind, folder):
    out, other = folder / "out", folder / "other"
    job = ["--train", file, *corpus.flags(kind), "--out"]

    def command(*arguments, cold=False):
        with TemporaryDirectory() as cache:
            empty = {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache} if cold else {}
            seconds, _ = process("es_features", *arguments, **empty)
        shutil.rmtree(other, ignore_errors=True)
        return seconds

    yield "`run`", command("run", *job, out)
    yield SCORE, score(out)
    yield "`predict`", command("predict", out, file)
    yield "`status`", command("status", out)
    if size > 10_000:
        return
    if size <= 100:  # compiling takes as long at any size
        yield "`run`, cold", command("run", *job, other, cold=True)
        yield "`predict`, cold", command("predict", out, file, cold=True)
    yield "`run`, all fresh", command("run", *job, out)
    yield "`evaluate`", command("evaluate", out, file)
    yield "`audit`", command("audit", out)
    yield "`transform`", command("transform", out, file, "--out", other)
    yield "`explain`", command("explain", out, "A waste of my time.")
    yield "`search`", command("search", "waste time", "--out", out)
    yield "`report`", command("report", out)
    yield "`clean`", command("clean", out)
    start = time.perf_counter()
    with serving(out) as (address, _):
        yield "`serve`, until ready", time.perf_counter() - start
        yield "HTTP predict", timed(post_all, address, pl.read_parquet(file)["text"].to_list())[0]
    for method in ("fit", "predict"):
        yield f"Python `{method}`", isolated(in_python, method, file, out)
    yield "Python `fit`, half unlabeled", isolated(in_python, "unlabeled", file, out)


def theirs(name, file, size, folder):
    for command in ("run", "predict"):
        seconds, log = process("benchmarks.peer_scripts", name, command, file, folder / name)
        yield f"`{command}`", seconds
        for key, value in json.loads(log.splitlines()[-1]).items():
            if key == "score" or size <= 10_000:
                yield SCORE if key == "score" else f"Python `{key}`", value


def measure(data, size, kinds, peers):
    """interface -> contender -> kind -> seconds."""
    table = {}
    for kind in kinds:
        with TemporaryDirectory() as name:
            folder = Path(name)
            file = isolated(corpus.write, data, folder / "in.parquet", size, kind)
            timings = {"": ours(file, size, kind, folder)}
            for peer in peers:
                if (size, kind, peer) not in TOO_LARGE:
                    timings[peer] = theirs(peer, file, size, folder)
            for contender, found in timings.items():
                for interface, seconds in found:
                    table.setdefault(interface, {}).setdefault(contender, {})[kind] = seconds
                    print(size, kind, contender, interface, f"{seconds:.3g}", file=sys.stderr)
    return table


def main():
    options = arguments(
        __doc__,
        sizes={"nargs": "+", "type": int, "default": [100, 10_000], "help": "such as 500000"},
        kinds={"nargs": "+", "choices": corpus.KINDS},
        peers={"nargs": "*", "default": list(PEERS)},
    )
    kinds = options.kinds or corpus.kinds_in(options.data)
    measure(options.data, 1000, kinds[:1], [])  # compiles
    for size in options.sizes:
        table = measure(options.data, size, kinds, options.peers)
        header(f"Seconds for {size:,} documents", *kinds)
        for interface, contenders in table.items():
            for contender, times in contenders.items():
                cells = (f"{times[kind]:.3g}" if kind in times else "" for kind in kinds)
                row(f"· {contender}" if contender else interface, *cells)


if __name__ == "__main__":
    main()
