"""The command line against a real server."""

import json
import re
import secrets
import socket

import numpy as np
import polars as pl
import pytest
import urllib3
from scipy.sparse import load_npz

from es_features.pipeline import features


@pytest.fixture
def on_cluster(cli, server_url, tmp_path):
    """Runs a command on the cluster. The job that owns its index writes to `tmp_path / "out"`."""
    defaults = {
        "cluster__url": server_url,
        "cluster__index": f"es-features-test-{secrets.token_hex(4)}",
        "cluster__queries_per_second": "inf",
    }

    def run(command, *arguments, **settings):
        mining = {"features__max_n": 2} if command in ("features", "run") else {}
        return cli(command, *arguments, **defaults | mining | settings)

    yield run
    cli("clean", tmp_path / "out", **defaults)


def assert_same(ours, theirs):
    ours, theirs = load_npz(ours), load_npz(theirs)
    assert ours.nnz and np.array_equal(ours.indices, theirs.indices)
    assert abs(ours - theirs).max() < 1e-6


@pytest.mark.parametrize("matcher", ["span_near", "scan"])
def test_a_colleague_gets_the_embedded_results(
    cli, on_cluster, stanza_models, train_file, tmp_path, matcher, monkeypatch
):
    local, colleague = tmp_path / "local", tmp_path / "colleague"
    stanza = {"analysis__analyzer": "stanza"}
    cli("run", "--train", train_file, "--out", local, features__max_n=2, **stanza)
    on_cluster("index", "--train", train_file, "--out", tmp_path / "out", **stanza)
    search = ["search", "waste time", "--out", local]
    assert on_cluster(*search).out == cli(*search).out != "No matches.\n"

    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(tmp_path / "absent"))
    assert "searches" in on_cluster("features", "--dry-run", "--out", colleague).out
    (job := tmp_path / "job.toml").write_text("data.train = 'absent.csv'")
    on_cluster("features", "--job", job, "--out", colleague, features__matcher=matcher)
    for split in ("train", "test"):
        assert_same(colleague / f"features/{split}.npz", local / f"features/{split}.npz")
    for table in ("rows", "vocabulary"):
        ours, theirs = (
            pl.read_parquet(d / f"features/{table}.parquet") for d in (colleague, local)
        )
        assert ours.equals(theirs)
    assert "Accuracy 100" in cli("train", "--out", colleague).out


@pytest.mark.parametrize("matcher", ["span_near", "scan"])
def test_a_saved_model_applies_to_another_index(
    cli, on_cluster, train_file, table, reviews, tmp_path, matcher
):
    model, new = tmp_path / "model", table(tmp_path / "new.csv", text=reviews(50, seed=5)[0])
    cli("run", "--train", train_file, "--out", model, model__max_features=100, features__max_n=2)
    on_cluster("index", "--train", new, "--out", tmp_path / "out")
    options = {"features__matcher": matcher}
    there = on_cluster("predict", model, "--out", tmp_path / "out", **options).out
    there, here = (pl.read_csv(text.encode()) for text in (there, cli("predict", model, new).out))
    assert there.drop("probability").equals(here.drop("probability")) and len(here) == 50
    np.testing.assert_allclose(there["probability"], here["probability"], atol=1e-5)
    on_cluster("transform", model, "--out", tmp_path / "there", **options)
    cli("transform", model, new, "--out", tmp_path / "here")
    assert_same(tmp_path / "there/matrix.npz", tmp_path / "here/matrix.npz")

    on_cluster("index", "--train", new, "--out", tmp_path / "out", analysis__analyzer="whitespace")
    assert "analyzer=whitespace" in on_cluster("predict", model, code=1).err


def test_the_same_user_and_path_elsewhere_is_another_job(on_cluster, train_file, tmp_path):
    out, moved = tmp_path / "out", tmp_path / "moved"
    on_cluster("index", "--train", train_file, "--out", out)
    out.rename(moved)
    refused = on_cluster("index", "--train", train_file, "--out", out, data__seed=1, code=1).err
    assert f"@{socket.gethostname()}:{out}" in refused and "cluster.take_over" in refused
    assert not (out / "index").exists()  # nothing was lemmatized
    left = on_cluster("clean", "--out", out).out
    assert left.startswith("Left index") and "another job's" in left

    on_cluster("index", "--train", train_file, "--out", moved, analysis__analyzer="whitespace")
    lines = on_cluster("status", "--out", moved).out.splitlines()[-2:]
    states = [re.fullmatch(r"cluster +(.*?) +[\d.]+ MB  \S+, \d+ min old", line) for line in lines]
    assert sorted(state[1] for state in states) == ["live", "not live"]

    on_cluster("index", "--train", train_file, "--out", out, cluster__take_over="true")
    assert "Removed index" not in on_cluster("clean", "--out", moved).out
    assert on_cluster("clean", "--out", out).out.count("Removed index") == 3


def test_clean_names_what_the_job_holds_under_other_names(cli, on_cluster, train_file, tmp_path):
    out, other = tmp_path / "out", f"es-features-test-{secrets.token_hex(4)}"
    on_cluster("index", "--train", train_file, "--out", out)
    on_cluster("index", "--train", train_file, "--out", out, cluster__index=other)
    assert other in cli("status", out).out and other in cli("clean", out).out
    assert f"set cluster.index={other}" in on_cluster("clean", "--out", out).out
    assert "Left" not in on_cluster("clean", "--out", out, cluster__index=other).out
    assert "Left" not in cli("status", out).out


def test_features_builds_only_on_the_jobs_documents(
    cli, on_cluster, train_file, table, reviews, tmp_path
):
    mine = table(tmp_path / "mine.csv", text=reviews(50, seed=5)[0], label=reviews(50)[1])
    out, colleague = tmp_path / "out", tmp_path / "colleague"
    on_cluster("index", "--train", train_file, "--out", out)
    assert "index" in on_cluster("features", "--train", mine, "--out", out, code=1).err
    assert str(out) in on_cluster("features", "--train", mine, "--out", colleague, code=1).err
    assert str(out) in on_cluster("features", "--train", train_file, "--out", colleague).err
    cli("index", "--train", mine, "--out", colleague)
    assert "other documents" in on_cluster("features", "--out", colleague, code=1).err


def test_long_matching_is_announced(on_cluster, train_file, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "LONG_HITS", 0)
    on_cluster("index", "--train", train_file, "--out", tmp_path / "out")
    shown = on_cluster("features", "--out", tmp_path / "out", features__max_features=50).err
    assert re.search(r"matching 50 columns.*\nspan_near: .* searches, roughly .*\nscan: ", shown)


@pytest.fixture
def source(server_url, reviews):
    """The settings that read someone's index of 60 reviews."""
    source = f"es-features-test-source-{secrets.token_hex(4)}"
    url = f"{server_url.split(',')[0]}/{source}"
    lines = []
    for i, (text, label) in enumerate(zip(*reviews(60), strict=True)):
        document = {"body": text, "mood": label if i % 3 else label.upper(), "year": i // 40}
        lines += [json.dumps({"index": {"_id": f"r{i:02}"}}), json.dumps(document)]
    headers = {"content-type": "application/x-ndjson"}
    urllib3.request("POST", f"{url}/_bulk?refresh", body="\n".join(lines) + "\n", headers=headers)
    fields = {"source__text": "body", "source__label": "mood", "source__test": "year:1"}
    yield fields | {"source__index": source}
    urllib3.request("DELETE", url)


def test_a_study_reads_a_source_and_writes_nothing_there(cli, proxy, source, tmp_path):
    settings = {"features__max_n": 1, "study__models": '["l2-svm"]', "cluster__url": proxy.url}
    cli("study", "--out", tmp_path, **source, **settings)
    (row,) = pl.read_csv(tmp_path / "study/results.csv").to_dicts()
    assert row["accuracy"] > 0.7
    assert all(call.method == "GET" or "/_search" in call.path for call in proxy.calls)


def test_training_from_a_source_writes_nothing_there(cli, proxy, source, tmp_path):
    settings = source | {"cluster__url": proxy.url}
    assert "on 20 test documents" in cli("run", "--out", tmp_path, **settings).out
    assert all(call.method == "GET" or "/_search" in call.path for call in proxy.calls)
    refused = cli("run", "--out", tmp_path, features__matcher="span_near", code=1, **settings)
    assert "cluster.index" in refused.err


def test_documents_that_live_in_the_cluster(on_cluster, source, tmp_path):
    shown = on_cluster("run", "--out", tmp_path / "out", **source)
    rows = pl.read_parquet(tmp_path / "out/features/rows.parquet")
    assert rows["id"].to_list() == [f"r{i:02}" for i in range(60)]
    assert rows["label"].to_list() == ["neg", "pos"] * 30
    assert "on 20 test documents" in shown.out
