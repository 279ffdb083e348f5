"""Whether the score that `run` prints for 300 labels is the model's score on new documents.

Needs the folder `sets`. The new documents are the training file's other rows.
"""

import json
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.common import arguments, header, row
from es_features.cli import main as command

METRICS = {
    "banking77": "accuracy",
    "clinc150": "accuracy",
    "trec": "accuracy",
    "goemotions": "micro_f1",
}


def printed_and_true(table, metric):
    with (
        TemporaryDirectory() as name,
        redirect_stderr(StringIO()),
        redirect_stdout(StringIO()) as out,
    ):
        table[:300].write_parquet(few := f"{name}/few.parquet")
        table[300:].write_parquet(rest := f"{name}/rest.parquet")
        assert command(["run", "--train", few, "--out", name]) == 0
        printed, start = json.loads(Path(name, "metrics.json").read_text()), out.tell()
        assert command(["evaluate", name, rest, "--json"]) == 0
        return printed[metric], json.loads(out.getvalue()[start:])[metric], *printed["interval"]


def main():
    data = arguments(__doc__).data
    header("Ten samples of", "Printed", "True", "Mean absolute error", "Intervals that cover")
    for name, metric in METRICS.items():
        table = pl.read_parquet(data / f"sets/{name}/train.parquet")
        samples = (table[np.random.default_rng(seed).permutation(len(table))] for seed in range(10))
        printed, true, low, high = 100 * np.transpose(
            [printed_and_true(s, metric) for s in samples]
        )
        means = (f"{values.mean():.1f}" for values in (printed, true, np.abs(printed - true)))
        row(name, *means, ((low <= true) & (true <= high)).sum())


if __name__ == "__main__":
    main()
