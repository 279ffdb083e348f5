"""Over a thousand classes or tags, through each command that reads decisions."""

import io
import json

import numpy as np
import polars as pl
import pytest

from es_features.models.default import constants


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_every_command_takes_over_a_thousand_labels(task, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "LEAST_READS", 0)
    rng = np.random.default_rng(0)
    words = ["".join(word) for word in rng.choice(list("bcdfghjklmnpqrtvwxz"), (1150, 7))]
    for name, count in {"train": 5500, "test": 300}.items():
        y, others = np.arange(count) % 1100, rng.integers(1100, 1150, (count, 3))
        texts = [" ".join(words[i] for i in row) for row in np.column_stack([y, others])]
        labels = [f"c{i}" for i in y]
        labels[7] = "c8" if name == "train" else labels[7]
        table = {"text": texts, "label": labels if task == "multiclass" else [[c] for c in labels]}
        pl.DataFrame(table).write_parquet(f"{name}.parquet")
    cli(
        "run", "--train", "train.parquet", "--test", "test.parquet", "--out", "out", data__task=task
    )
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["accuracy"] > 0.9 and len(metrics["classes"]) == 1100
    again = json.loads(cli("evaluate", "out", "test.parquet", "--json").out)
    assert again["accuracy"] == metrics["accuracy"]
    top = pl.read_csv(io.StringIO(cli("predict", "out", "test.parquet", "--top", 2).out))
    assert top.row(0)[1] == "c0"
    assert (
        pl.read_csv(io.StringIO(cli("audit", "out", "--top", 3).out))["text"]
        .str.contains(words[7])
        .any()
    )
    cli("report", "out")
