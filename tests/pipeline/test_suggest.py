"""`suggest`, and its table coming back as data.labels."""

import io
import json
import random

import numpy as np
import polars as pl
import pytest

from es_features.analysis.encoder import ENGLISH
from es_features.corpus.sample import in_random_sample
from es_features.models.choosing import _herd
from es_features.pipeline import pool


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def topics(sizes, seed=0):
    """Texts whose first word names their topic, and whose others hint at it."""
    rng = random.Random(seed)
    return [
        " ".join([f"t{topic}", *(f"t{topic}w{n}" for n in rng.sample(range(12), 4))])
        for topic, size in enumerate(sizes)
        for _ in range(size)
    ]


def suggested(cli, count, **settings):
    return pl.read_csv(io.StringIO(cli("suggest", "out", "--count", count, **settings).out))


def test_herding_is_the_plain_greedy_order():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(60, 5))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    cosines, weights, covered = points @ points.T, rng.random(60), rng.random(60) / 2
    found = list(_herd(cosines, covered, weights))
    assert sorted(found) == list(range(60))
    for place in found:
        totals = np.maximum(cosines, covered) @ weights
        assert totals[place] == pytest.approx(totals.max())
        covered = np.maximum(covered, cosines[place])


def test_the_first_picks_cover_every_topic(tmp_path, table, cli):
    table(tmp_path / "a.csv", text=topics([20] * 16))
    cli("index", "--train", "a.csv")
    first = suggested(cli, 20)
    assert first.columns == ["id", "label", "suggested", "probability", "text"]
    assert not first["label"].count() and not first["suggested"].count()
    picked = first.filter(~in_random_sample(first["text"]))["text"]
    assert len({text.split()[0] for text in picked}) == len(picked) == 16
    assert suggested(cli, 20).equals(first)


def test_later_picks_lie_near_a_boundary(tmp_path, table, cli):
    clear, mixed = topics([300, 300]), zip(topics([60], 1), topics([0, 60], 1), strict=True)
    texts = clear + [f"{a} {b}" for a, b in mixed]
    labels = [text[:2] if i % 5 == 0 and i < 600 else "" for i, text in enumerate(texts)]
    table(tmp_path / "a.csv", text=texts, label=labels)
    cli("index", "--train", "a.csv")
    assert (suggested(cli, 10)["id"] >= 600).sum() >= 6


def test_no_copy_blank_or_test_document_is_suggested(tmp_path, table, cli, monkeypatch):
    monkeypatch.setattr(pool, "MOST_DOCUMENTS", 1)
    monkeypatch.setattr(pool, "_FEWEST_DOCUMENTS", 1)
    texts = ["good pan", "bad pan", "Good pans", "", "new lid", "NEW lids", "old lid", "a test"]
    table(tmp_path / "a.csv", text=texts, label=["pos", "neg"] + [""] * 6)
    table(tmp_path / "test.csv", text=["a test", "no label"], label=["pos", ""])
    cli("index", "--train", "a.csv", "--test", "test.csv")
    assert sorted(suggested(cli, 9)["text"]) == ["new lid", "old lid"]
    table(tmp_path / "labels.csv", id=["", ""], text=["new lid", "old lid"], label=["pos", "neg"])
    assert "Every document" in cli("suggest", "out", code=1, data__labels="labels.csv").err
    assert "--count" in cli("suggest", "out", "--count=0", code=1).err
    assert "Run `es-features index`" in cli("suggest", "elsewhere", code=1).err


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_rounds_go_back_as_labels_and_only_the_random_rows_are_scored(tmp_path, table, cli, task):
    texts = topics([150, 150, 150])
    table(tmp_path / "a.csv", text=texts)
    (tmp_path / "labels").mkdir()
    cli("index", "--train", "a.csv", data__task=task)
    settings = {"data__task": task}
    for number in range(3):
        cli("suggest", "out", "--output", path := f"labels/{number}.csv", **settings)
        rows, settings["data__labels"] = pl.read_csv(path), "labels"
        assert rows.height == 50 and bool(rows["suggested"].count()) == (number > 0)
        label = pl.col("text").str.slice(1, 1) + (",all" if task == "multilabel" else "")
        rows.with_columns(label=label).write_csv(path, separator=";")
        assert "holds labels" in cli("suggest", "out", "--output", path, code=1).err
    table(tmp_path / "a.csv", text=texts[::-1])  # Every id now points at another text.
    cli("run", "--train", "a.csv", **settings)
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["task"] == task and metrics["n_test"] == 30
    assert metrics["rmse"] < 0.3 if task == "regression" else metrics["accuracy"] > 0.9


def test_a_long_text_fits_a_workbook_and_finds_its_way_back(tmp_path, table, cli):
    table(tmp_path / "a.csv", text=[f"w{i} " + "long text " * 4000 for i in range(3)])
    cli("index", "--train", "a.csv")
    cli("suggest", "out", "--output", "labels.xlsx", data__labels="labels.xlsx")
    suggested(cli, 2).with_columns(label=pl.Series(["a", "b"])).write_csv("labels.csv")
    assert suggested(cli, 2, data__labels="labels.csv").height == 1


def test_an_encoder_suggests_labels_from_the_names_of_the_classes(tmp_path, table, cli):
    animals, fruits = "dog cat horse tiger wolf".split(), "apple pear peach plum mango".split()
    table(tmp_path / "a.csv", text=animals + fruits)
    cli("index", "--train", "a.csv")
    settings = {"model__encoder": ENGLISH, "data__classes": '["animal", "fruit"]'}
    found = suggested(cli, 10, **settings)
    assert set(found.filter(suggested="animal")["text"]) == set(animals)
    assert "encoding" not in cli("suggest", "out", **settings).err
