"""What the benchmarks share: their data, a clock, and fresh processes."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl


def arguments(description, **flags):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with imdb/train.parquet and test.parquet")
    for name, options in flags.items():
        parser.add_argument(f"--{name}", **options)
    options = parser.parse_args()
    if not (options.data / "imdb" / "train.parquet").exists():
        _fetch_imdb(options.data / "imdb")
    return options


def _fetch_imdb(folder):
    from es_features.corpus import public

    files = public.fetch("public:imdb")
    folder.mkdir(parents=True, exist_ok=True)
    for split, file in files.items():
        pl.read_parquet(file).write_parquet(folder / f"{split}.parquet")


def read(data, name):
    table = pl.read_parquet(data / f"{name}.parquet")
    return table["text"].to_list(), table["label"].to_numpy()


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def isolated(function, *arguments):
    """Call in a new process, so that no cache or memory carries over from another contender."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def process(module, *arguments, **env):
    """Its seconds, and its stderr."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    os.sync()  # or it would wait for the last one's files to reach the disk
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, done.stderr


def server_seconds(connection):
    """The CPU time that a cluster's nodes have used."""
    time.sleep(1.1)  # a node keeps its figures for a second
    nodes = connection.request("GET", "/_nodes/stats/process")["nodes"].values()
    return sum(node["process"]["cpu"]["total_in_millis"] for node in nodes) / 1000


def peak_megabytes():
    """Of this process (Linux only). `getrusage` would also count its parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))
