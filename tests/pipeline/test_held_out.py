"""With no test file: the printed score, the saved model, and the exported split."""

import json
import random

import numpy as np
import polars as pl
import pytest
from scipy.sparse import load_npz
from scipy.stats import binomtest

from es_features import SkipGramClassifier, SkipGramVectorizer, load_model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def numbered(count):
    return [f"review {number}" for number in range(count)]


@pytest.fixture
def exported(cli):
    def split(columns, **settings):
        pl.DataFrame(columns).write_csv("train.csv")
        cli("features", "--train", "train.csv", **{f"data__{k}": v for k, v in settings.items()})
        return pl.read_parquet("out/features/rows.parquet").cast({"id": int})

    return split


def metrics(folder):
    return json.loads((folder / "out/metrics.json").read_text())


@pytest.mark.parametrize("settings", [{}, {"model__C": 4}, {"model__kind": "afinn-sum"}])
def test_every_row_is_tested_once_and_then_learned(cli, reviews, table, folder, settings):
    texts, labels = reviews(100)
    shown = cli("run", "--train", table(folder / "a.csv", text=texts, label=labels), **settings).out
    found = metrics(folder)
    assert found["n_train"] == found["n_test"] == 100 and "on 100 held-out documents" in shown
    assert found["interval"][0] < found["accuracy"] <= found["interval"][1]
    if not settings:
        wanted = SkipGramClassifier().fit(texts, labels).decision_function(texts)
        np.testing.assert_array_equal(load_model("out").decision_function(texts), wanted)


def test_classes_of_one_row_count_as_missed(cli, reviews, table, folder):
    texts, labels = reviews(100)
    labels[:20] = [f"rare{letter}" for letter in "abcdefghijklmnopqrst"]
    cli("run", "--train", table(folder / "a.csv", text=texts, label=labels))
    assert metrics(folder)["n_test"] == 100 and 0.7 <= metrics(folder)["accuracy"] <= 0.8
    cli("report", "out")
    assert "held-out documents" in (folder / "out/report.html").read_text()


def test_a_test_file_is_never_fitted(cli, reviews, table, folder):
    texts, labels = reviews(100)
    test = table(folder / "b.csv", text=["zyzzyva quokka"] * 30, label=["pos"] * 30)
    cli("run", "--train", table(folder / "a.csv", text=texts, label=labels), "--test", test)
    assert metrics(folder)["n_train"] == 100 and metrics(folder)["tested_on"] == "test"
    assert "zyzzyva" not in load_model("out").vocabulary.lemmas


def test_one_label_a_class_validates_nothing(cli, reviews, table, folder):
    texts, labels = reviews(60)
    file = table(folder / "a.csv", text=texts, label=labels[:2] + [None] * 58)
    assert "nothing could be validated" in cli("run", "--train", file).out


def test_the_matrices_are_those_of_a_vectorizer_that_saw_no_test_row(exported, reviews):
    texts, labels = reviews(200)
    rows, texts = exported({"text": texts, "label": labels}), np.array(texts)
    train, test = (texts[rows.filter(split=name)["id"]] for name in ("train", "test"))
    vectorizer = SkipGramVectorizer().fit(train)
    assert len(test) == 40
    assert pl.read_parquet("out/features/vocabulary.parquet").equals(vectorizer.skipgrams_.table())
    for name, part in (("train", train), ("test", test)):
        assert (load_npz(f"out/features/{name}.npz") != vectorizer.transform(part)).nnz == 0


def test_the_split_is_stratified_ordered_and_seeded(exported):
    train = {"text": numbered(2500), "label": ["a", "a", "a", "b", None] * 500}
    rows = exported(train)
    assert rows["split"].to_list() == ["train"] * 2100 + ["test"] * 400
    assert dict(rows[2100:]["label"].value_counts().rows()) == {"a": 300, "b": 100}
    assert all(part["id"].is_sorted() for part in rows.partition_by("split"))
    assert not exported(train, seed=1).equals(rows)
    assert (exported(train, test_share=0.3)["split"] == "test").sum() == 600


def test_copies_and_groups_stay_on_one_side(exported):
    copies = [f" <b>REVIEWS</b>\t {number}" for number in range(100)]
    films = [number // 4 for number in range(100)] + [None] * 100
    train = {"text": numbered(100) + copies, "label": ["a", "b"] * 100, "film": films}
    rows = exported(train, group="film")
    assert (rows["split"] == "test").sum() == 40
    assert rows.select(pl.col("split").n_unique().over(pl.col("id") % 100 // 4).max()).item() == 1


def test_empty_texts_do_not_chain_groups(exported):
    texts = ["<br>" if number % 4 == 0 else f"review {number}" for number in range(200)]
    train = {"text": texts, "label": ["a"] * 100 + ["b"] * 100, "film": np.arange(200) // 4}
    assert (exported(train, group="film")["split"] == "test").sum() == 40


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_added_documents_move_few_others(exported, task):
    rng = random.Random(0)
    draw = {
        "multiclass": lambda: rng.choice("aabc"),
        "multilabel": lambda: ",".join(rng.choices("aaaabbc", k=2)),
        "regression": rng.random,
    }[task]
    rows = [(text, draw()) for text in numbered(1020)]

    def tested(rows):
        texts, labels = zip(*rows, strict=True)
        found = exported({"text": texts, "label": labels}, task=task).filter(split="test")
        return {texts[row] for row in found["id"]}

    before, after = tested(rows[:1000]), tested(rng.sample(rows, len(rows)))
    assert 195 <= len(before) <= 205
    assert len((before ^ after) & set(numbered(1000))) <= 20


def test_a_corrected_label_is_neither_analyzed_nor_matched_again(cli, reviews, table, folder):
    texts, labels = reviews(100)
    cli("run", "--train", table(folder / "a.csv", text=texts, label=labels))
    labels[:10] = ["other"] * 10
    said = cli("run", "--train", table(folder / "a.csv", text=texts, label=labels)).err
    assert "lemmas are kept" in said and "scores: fresh" in said
    assert "other" in load_model("out").classes
    assert "other" in pl.read_parquet("out/features/rows.parquet")["label"]


def test_against_compares_two_models_on_the_same_documents(cli, reviews, table, folder):
    (texts, labels), (new, truth) = reviews(200), reviews(200, seed=1)
    SkipGramClassifier().fit(texts, labels).save("good")
    SkipGramClassifier().fit(texts[:4], labels[:4]).save("poor")
    file = table(folder / "test.csv", text=new, label=truth)
    found = json.loads(cli("evaluate", "good", file, "--against", "poor", "--json").out)["against"]
    good, poor = (load_model(name).predict(new) == truth for name in ("good", "poor"))
    assert found["difference"] == pytest.approx(good.mean() - poor.mean())
    assert 0 < found["interval"][0] < found["difference"] < found["interval"][1]
    wanted = binomtest(int((good & ~poor).sum()), int((good != poor).sum())).pvalue
    assert found["p_value"] == pytest.approx(wanted)
    assert {row["label"] for row in found["changed"]} == {"neg", "pos"}
    assert "This model is worse" in cli("evaluate", "poor", file, "--against", "good").out
    assert "+0.00 points" in cli("evaluate", "good", file, "--against", "good").out
