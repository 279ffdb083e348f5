import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import load_npz
from sklearn.datasets import load_svmlight_file

from es_features import LinearClassifier, SkipGramVectorizer, load_model
from es_features.job import load_job
from es_features.pipeline import features
from es_features.store import export


@pytest.fixture
def out(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "out"))


def test_matrices_and_model_are_those_of_the_estimators(cli, table, reviews, tmp_path):
    (texts, labels), (new, new_labels) = reviews(200), reviews(40, seed=1)
    train = table(tmp_path / "a.csv", text=texts, label=labels)
    test = table(tmp_path / "b.csv", text=new, label=new_labels)
    out = tmp_path / "out [1]"
    shown = cli(
        "run",
        "--train",
        train,
        "--test",
        test,
        "--out",
        out,
        model__l1_ratio=0.5,
        features__libsvm="true",
    )

    vectorizer = SkipGramVectorizer()
    X, X_new = vectorizer.fit_transform(texts), vectorizer.transform(new)
    assert (load_npz(out / "features/train.npz") != X).nnz == 0
    assert (load_npz(out / "features/test.npz") != X_new).nnz == 0
    vocabulary, rows = (
        pl.read_parquet((out / f"features/{n}.parquet").read_bytes())
        for n in ("vocabulary", "rows")
    )
    assert vocabulary.equals(vectorizer.skipgrams_.table())
    assert rows.columns == ["id", "split", "label", "group", "length"]
    assert rows["label"].to_list() == labels + new_labels
    exported, y = load_svmlight_file(str(out / "features/test.libsvm"), n_features=X.shape[1])
    assert abs(exported - X_new).max() < 1e-6 and y.tolist() == [0, 1] * 20

    classifier, model = LinearClassifier(l1_ratio=0.5).fit(X, labels), load_model(out / "model")
    np.testing.assert_allclose(model.predict_proba(new), classifier.predict_proba(X_new), atol=1e-5)
    assert len(model.vocabulary) == np.count_nonzero(classifier.coef_) < X.shape[1]
    assert json.loads((out / "metrics.json").read_text())["accuracy"] == 1
    assert "Accuracy 100.00% (95% interval 91.2% to 100.0%)" in shown.out and "waste" in shown.out


@pytest.mark.parametrize(
    ("change", "fresh"),
    [
        ({}, "index scores features model"),
        ({"model__C": 1}, "index scores features"),
        ({"features__weighting": "score"}, "index scores model"),
        ({"features__max_slop": 1}, "index"),
        ({"analysis__analyzer": "whitespace"}, ""),
    ],
)
def test_only_what_changed_runs_again(cli, out, train_file, change, fresh):
    status = cli("status", "--train", train_file, "--out", out, **change).out.splitlines()
    assert [line.split()[0] for line in status if "fresh" in line] == fresh.split()
    log = cli("run", "--train", train_file, "--out", out, **change).err.splitlines()
    assert [line.split(":")[0] for line in log if line.endswith(": fresh")] == fresh.split()


def test_stages_run_one_by_one_and_refuse_stale_input(cli, table, reviews, tmp_path, monkeypatch):
    texts, labels = reviews(40)
    file, out = table(tmp_path / "a.csv", text=texts), tmp_path / "out"
    cli("index", "--train", file, "--out", out)
    assert "columns" in cli("features", "--out", out, "--dry-run").out
    assert (
        "analysis.analyzer"
        in cli("features", "--out", out, analysis__analyzer="whitespace", code=1).err
    )
    cli("features", "--out", out)
    assert "no labels" in cli("train", "--out", out, code=1).err
    cli("index", "--train", table(file, text=texts, label=labels), "--out", out)
    assert "scores    fresh" in (shown := cli("status", out).out) and "features  stale" in shown
    cli("index", "--train", table(file, text=texts[::-1], label=labels[::-1]), "--out", out)
    assert "scores    stale" in cli("status", out).out
    assert "has changed" in cli("train", "--out", out, code=1).err
    cli("features", "--out", out)
    assert "features.max_n" in cli("train", "--out", out, features__max_n=2, code=1).err
    monkeypatch.setattr(features, "match", None)
    assert "Accuracy" in cli("train", "--out", out).out


def test_predict_gives_one_safe_row_for_each_document(cli, finished, table, tmp_path):
    texts = ["a waste of time", "", "great value"]
    file = table(tmp_path / "new.csv", id=["=1+1", "b", "c"], text=texts)
    rows = list(csv.DictReader(io.StringIO(cli("predict", finished, file).out)))
    assert [row["id"] for row in rows] == ["'=1+1", "b", "c"]
    assert (rows[0]["label"], rows[2]["label"]) == ("neg", "pos")
    expected = load_model(finished / "model").predict_proba(texts).max(axis=1)
    np.testing.assert_allclose([float(row["probability"]) for row in rows], expected, atol=1e-6)


def test_an_svm_predicts_from_stdin_with_no_probability(cli, out):
    cli("train", "--out", out, model__loss="squared_hinge")
    command = [sys.executable, "-m", "es_features", "predict", out, "-"]
    shown = subprocess.check_output(command, input="great value\nwaste of time\n", text=True)
    assert shown == "id,label,probability\n0,pos,\n1,neg,\n"


def test_predict_joins_the_columns_that_training_joined(cli, table, reviews, tmp_path):
    texts, labels = reviews(40)
    file = table(tmp_path / "a.csv", title=texts, text=["see above"] * 40, label=labels)
    cli("run", "--train", file, "--out", tmp_path / "out", data__text='["title", "text"]')
    rows = csv.DictReader(io.StringIO(cli("predict", tmp_path / "out", file).out))
    assert np.mean([row["label"] == label for row, label in zip(rows, labels, strict=True)]) > 0.9


def test_transform_uses_the_saved_columns_even_after_clean(cli, out, train_file, tmp_path):
    cli("clean", out)
    assert not (out / "index").exists() and not (out / "scores").exists()
    cli("transform", out, train_file, "--out", tmp_path / "new")
    train_ids = pl.read_parquet(out / "features/rows.parquet").filter(split="train")["id"]
    matrix = load_npz(tmp_path / "new/matrix.npz")[train_ids.cast(int).to_numpy()]
    assert (matrix != load_npz(out / "features/train.npz")).nnz == 0
    assert pl.read_parquet(tmp_path / "new/rows.parquet")["id"].to_list() == list(
        map(str, range(300))
    )
    assert (
        "holds the model" in cli("transform", out, train_file, "--out", out / "model", code=1).err
    )


def test_matrices_too_large_to_export_still_train(cli, finished, train_file, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "memory_budget", lambda: 0)
    cli("run", "--train", train_file, "--out", tmp_path)
    assert not (tmp_path / "features/train.npz").exists()
    assert (tmp_path / "metrics.json").read_text() == (finished / "metrics.json").read_text()


def test_a_model_with_no_weights_still_works(cli, out):
    assert "using 0 features" in cli("train", "--out", out, model__l1_ratio=1, model__C=1e-4).out
    assert load_model(out).predict_proba(["great value"]).tolist() == [[0.5, 0.5]]
    cli("explain", out, "great value")
    cli("report", out)


def test_a_kaggle_submission(cli, table, train_file, tmp_path):
    test = table(tmp_path / "t.csv", id=["1_10", "2_1"], review=["broke quickly", "works well"])
    cli(
        "run",
        "--train",
        train_file,
        "--test",
        test,
        "--out",
        tmp_path / "o",
        model__kind="ndsi",
        model__submission="true",
    )
    rows = pl.read_csv(tmp_path / "o/evaluation/submission.csv", schema_overrides={"id": pl.String})
    assert rows["id"].to_list() == ["1_10", "2_1"]
    assert rows["sentiment"][0] < 0.5 < rows["sentiment"][1]


def test_search_and_explain(cli, table, tmp_path):
    texts = ["Wasted my time", "waste of time, waste of time", "no waste of time", "time wasted"]
    file = table(tmp_path / "a.csv", text=texts, label=["neg", "neg", "pos", "pos"])
    cli("run", "--train", file, "--out", tmp_path / "out", data__test_share=0)
    shown = cli("search", "wasting time", "--slop", 1, "--out", tmp_path / "out").out.splitlines()
    assert [" ".join(line.split()) for line in shown] == [
        "4 (all 2 phrases) neg 75%, pos 25%",
        "3 waste of time neg 67%, pos 33%",
        "1 waste my time neg 100%",
    ]
    explained = cli("explain", tmp_path / "out", "Wasted my time\x1b[2J").out
    assert explained.startswith("neg, probability") and "\x1b" not in explained


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "--train"),
        ("run --train missing.csv", "missing.csv"),
        ("run --train one.csv", "has only the label 'pos'"),
        ("run --job missing.toml", "missing.toml"),
        ("run --job one.csv", "not valid TOML"),
        ("run --set features.maxn=2", "Did you mean max_n"),
        ("run --set feature.max_n=2", "Did you mean features"),
        ("run --set features.max_n=many", "features.max_n"),
        ("run --set features", "section.key=value"),
        ("run --set model.kind=auto --set model.C=1", "only applies"),
        ("run --train one.csv --set features.matcher=span_near", "ES_URL"),
        ("run --train one.csv --out one.csv", "one.csv"),
        ("run --set cluster.url=http://me:hunter2@127.0.0.1:1", "credentials"),
        ("train", "features"),
        ("predict nowhere one.csv", "no model"),
        ("search word", "no index"),
    ],
)
def test_mistakes_get_one_clear_line(cli, table, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    table(tmp_path / "one.csv", text=["a", "b"], label=["pos", "pos"])
    output = cli(*arguments.split(), code=1)
    last = output.err.splitlines()[-1]
    assert last.startswith("error: ") and message in last
    assert not output.out and "hunter2" not in output.err


@pytest.mark.parametrize("file", sorted((Path(__file__).parents[2] / "jobs").iterdir()), ids=str)
def test_shipped_jobs_load_and_flags_override_them(file):
    job = load_job(str(file), {"data.train": "mine.csv"}, ["features.max_n=2"])
    assert (job.data.train, job.data.test, job.features.max_n) == ("mine.csv", None, 2)


def test_help_loads_no_heavy_library():
    code = "import sys, es_features.cli; print({'numpy', 'pydantic', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
