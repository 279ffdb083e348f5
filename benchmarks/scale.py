"""Time and memory from file to trained model as the corpus grows, at n=3, slop=2.

min_df is one in 10,000 documents. A million documents take about 20 GB of disk under TMPDIR.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import corpus
from benchmarks.common import arguments, header, isolated, row


def watch(*command):
    """Seconds, and the peak of anonymous memory in GB (Linux only)."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "es_features", *command]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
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


def main():
    sizes = {"type": int, "nargs": "+", "default": [50_000, 500_000]}
    options = arguments(__doc__, sizes=sizes)
    isolated(growth, options.data)
    stages = ["index", "features", "train"]
    header("Documents", "Lemmas", "Columns", "Non-zeros", *stages, "ns per non-zero", "Memory")
    for size in options.sizes:
        with TemporaryDirectory() as folder:
            file = isolated(corpus.write, options.data, Path(folder, "reviews.parquet"), size)
            out = Path(folder, "out")
            flags = ["--train", file, "--out", out, "--set", "features.max_n=3"]
            flags += ["--set", f"features.min_df={size // 10_000}"]
            times, peaks = zip(*(watch(stage, *flags) for stage in stages), strict=True)
            meta = json.loads((out / "scores/es-features.json").read_text())["meta"]
            lemmas = json.loads((out / "index/lemmas.json").read_text())
        values = sum(meta["values"].values())
        counts = (f"{count:,}" for count in (size, len(lemmas), meta["columns"], values))
        each = f"{1e9 * sum(times[:2]) / values:.0f} ({1e9 * sum(times) / values:.0f} with train)"
        row(*counts, *(f"{seconds:.0f} s" for seconds in times), each, f"{max(peaks):.1f} GB")


if __name__ == "__main__":
    main()
