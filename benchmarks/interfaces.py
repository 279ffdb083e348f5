"""Every interface at its defaults, on small and large inputs, beside scikit-learn and fastText.

Commands and the peers' scripts are timed as whole processes. "Cold" has no compiled code and no
cached dictionary. All fit on 80% of the documents, and predict all of them.
"""

import json
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import corpus
from benchmarks.common import arguments, header, isolated, process, row, timed
from benchmarks.latency import post_all, serving
from benchmarks.peer_scripts import PEERS

ACCURACY = "Accuracy (%)"


def in_python(method, file, out):
    from es_features import SkipGramClassifier, load_model

    texts, y = (column.to_list() for column in pl.read_parquet(file))
    if method == "predict":
        model = load_model(out)
        model.predict(texts[:1])
        return timed(model.predict, texts)[0]
    SkipGramClassifier().fit(["a b", "c d"], [0, 1])  # loads the compiled code
    cut = len(texts) * 4 // 5
    return timed(SkipGramClassifier().fit, texts[:cut], y[:cut])[0]


def ours(file, size, folder, brief):
    out, other = folder / "out", folder / "other"
    job = ["--train", file, "--out", out]

    def command(*arguments, cold=False):
        with TemporaryDirectory() as cache:
            empty = {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache} if cold else {}
            seconds, _ = process("es_features", *arguments, **empty)
        shutil.rmtree(other, ignore_errors=True)
        return seconds

    yield "`run`", command("run", *job)
    yield ACCURACY, 100 * json.loads((out / "metrics.json").read_text())["accuracy"]
    yield "`predict`", command("predict", out, file)
    yield "`status`", command("status", out)
    if brief:
        return
    if size <= 100:  # compiling takes as long at any size
        yield "`run`, cold", command("run", "--train", file, "--out", other, cold=True)
        yield "`predict`, cold", command("predict", out, file, cold=True)
    yield "`run`, all fresh", command("run", *job)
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


def theirs(name, file, folder):
    for command in ("run", "predict"):
        seconds, log = process("benchmarks.peer_scripts", name, command, file, folder / name)
        yield f"`{command}`", seconds
        for key, value in json.loads(log.splitlines()[-1]).items():
            yield ACCURACY if key == "accuracy" else f"Python `{key}`", value


def main():
    every = [f"{size}-{kind}" for size in (100, 10_000) for kind in corpus.KINDS]
    options = arguments(
        __doc__,
        cases={"nargs": "+", "default": every, "help": "such as 500000-short"},
        peers={"nargs": "*", "default": list(PEERS)},
        brief={"action": "store_true", "help": "only run, predict and status"},
    )
    table, titles = {}, []  # interface -> contender -> case -> seconds
    for case in options.cases:
        size, kind = int(case.split("-")[0]), case.split("-")[1]
        titles.append(f"{size:,} {kind}")
        with TemporaryDirectory() as name:
            folder = Path(name)
            file = isolated(corpus.write, options.data, folder / "in.parquet", size, kind)
            timings = {"": ours(file, size, folder, options.brief)}
            timings |= {peer: theirs(peer, file, folder) for peer in options.peers}
            for contender, found in timings.items():
                for interface, seconds in found:
                    table.setdefault(interface, {}).setdefault(contender, {})[titles[-1]] = seconds
                    print(case, contender, interface, f"{seconds:.3g}", file=sys.stderr)
    header("Seconds", *titles)
    for interface, contenders in table.items():
        for contender, times in contenders.items():
            cells = (f"{times[title]:.3g}" if title in times else "" for title in titles)
            row(f"· {contender}" if contender else interface, *cells)
    print(f"\n--help: {min(process('es_features', '--help')[0] for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
