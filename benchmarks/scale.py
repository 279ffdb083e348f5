"""What ten times the documents, or ten times the classes, cost a whole `run` at its defaults."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import corpus
from benchmarks.common import arguments, header, isolated, row

#: The kind of text, then the documents and classes of the smaller and of the larger run.
CASES = {
    "Documents, 2 classes": ("short", (50_000, None), (500_000, None)),
    "Documents, 77 classes": ("intents", (50_000, None), (500_000, None)),
    "Documents, 30 tags": ("tags", (50_000, None), (500_000, None)),
    "Documents, numbers": ("stars", (50_000, None), (500_000, None)),
    "Classes": ("intents", (50_000, 7), (50_000, 70)),
    "Tags": ("tags", (50_000, 15), (50_000, 150)),
}


def watch(*command):
    """Seconds, and the peak of anonymous memory in GB (Linux only)."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "es_features", *command]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, int(status.split("RssAnon:")[1].split()[0]) * 1024)
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e9


def growth(data):
    """Distinct lemmas, and pairs of them, in the first so many real and synthetic reviews."""
    from es_features.analysis.analyzer import Analyzer
    from es_features.analysis.settings import AnalysisSettings

    sizes = (1000, 10_000, 100_000)
    with TemporaryDirectory() as folder:
        made = pl.read_parquet(corpus.write(data, Path(folder, "made.parquet"), sizes[-1]))
    files = sorted(data.glob("imdb/*.parquet"))
    real = pl.concat(pl.read_parquet(file, columns=["text"]) for file in files)
    header("Lemmas; pairs", *(f"{size:,}" for size in sizes))
    for name, table in {"Real": real, "Synthetic": made}.items():
        tokens = Analyzer(AnalysisSettings()).analyze(table["text"].shuffle(0).to_list())
        firsts = (pl.Series(tokens.rows(0, size).ids, dtype=pl.Int64) for size in sizes)
        row(name, *(f"{i.n_unique():,}; {(i[1:] * 2**32 + i[:-1]).n_unique():,}" for i in firsts))


def cost(data, kind, size, classes):
    with TemporaryDirectory() as folder:
        file = isolated(corpus.write, data, Path(folder, "in.parquet"), size, kind, classes)
        return watch("run", "--train", file, "--out", Path(folder, "out"), *corpus.flags(kind))


def main():
    options = arguments(__doc__, cases={"nargs": "+", "choices": CASES, "default": list(CASES)})
    isolated(growth, options.data)
    cost(options.data, "short", 1000, None)  # compiles
    header("Ten times the", "Time", "Ratio", "Memory", "Ratio")
    for name in options.cases:
        kind, *runs = CASES[name]
        if kind in corpus.kinds_in(options.data):
            (short, small), (long, large) = (cost(options.data, kind, *run) for run in runs)
            time = f"{short:.1f} s to {long:.1f} s", f"{long / short:.1f}x"
            row(name, *time, f"{small:.2f} GB to {large:.2f} GB", f"{large / small:.1f}x")


if __name__ == "__main__":
    main()
