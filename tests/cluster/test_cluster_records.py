"""Keywords and corrected labels, on a real server."""

import io
import secrets

import polars as pl
import pytest

from es_features import load_model


def bugs(count):
    """The product alone tells the team."""
    products = [["PDE"], ["JDT", "Core"], []]
    return [
        {"text": f"bug w{i} w{i % 7}", "product": products[i % 3], "team": "abc"[i % 3]}
        for i in range(count)
    ]


@pytest.fixture
def published(cli, proxy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = {
        "cluster__url": proxy.url,
        "cluster__index": f"es-features-test-{secrets.token_hex(4)}",
    }
    cluster["cluster__queries_per_second"] = "inf"
    yield lambda *arguments, **settings: cli(*arguments, **cluster | settings)
    cli("clean", "out", **cluster)


def sent(proxy):
    return [call.path for call in proxy.calls if "_bulk" in call.path or "search" in call.path]


def test_keywords_reach_a_colleague_and_predictions_from_the_cluster(published):
    pl.DataFrame(bugs(90)).write_parquet("bugs.parquet")
    published("run", "--train", "bugs.parquet", data__label="team", data__keywords="product")
    published("features", "--out", "colleague")
    assert "Accuracy 100.00%" in published("train", "--out", "colleague").out
    printed = pl.read_csv(io.StringIO(published("predict", "colleague").out))
    assert printed["label"].to_list() == [bug["team"] for bug in bugs(90)]


def test_a_corrected_label_sends_no_document_and_no_search(published, proxy, table, tmp_path):
    rows = pl.DataFrame(bugs(90)).select("text", label="team")
    rows.write_csv("bugs.csv")
    published("run", "--train", "bugs.csv")
    assert sent(proxy)
    proxy.calls.clear()
    rows.with_columns(rows["label"].clone().scatter([3, 4], ["new", None])).write_csv("bugs.csv")
    published("run", "--train", "bugs.csv")
    file = table(tmp_path / "labels.csv", id=[5], label=["newer"])
    published("run", "--train", "bugs.csv", data__labels=file)
    assert not sent(proxy) and load_model("out").classes == ["a", "b", "c", "new", "newer"]

    published("features", "--out", "colleague", features__matcher="scan")
    labels = pl.read_parquet("colleague/features/rows.parquet").sort(pl.col("id").cast(int))[
        "label"
    ]
    assert labels[2:6].to_list() == ["c", "new", None, "c"]
    assert "new 100%" in published("search", "w3 w3", "--out", "colleague").out


def test_a_source_s_keywords_train_predict_evaluate_and_label(on_source, theirs, tmp_path):
    theirs.create()
    theirs.add({f"d{i:02}": bug for i, bug in enumerate(bugs(90))})
    wanted = [bug["team"] for bug in bugs(90)]
    on_source("run", "--out", tmp_path, source__label="team", source__keywords="product")
    assert load_model(tmp_path).fields.keywords == ("product",)
    printed = pl.read_csv(io.StringIO(on_source("predict", tmp_path).out)).sort("id")
    assert printed["label"].to_list() == wanted
    assert "Accuracy 100.00%" in on_source("evaluate", tmp_path).out
    assert "Labelled 90" in on_source("label", tmp_path).out
    sources = [hit["_source"] for hit in theirs.hits()]
    assert len(sources) == 90 and all(s["es_features"]["label"] == s["team"] for s in sources)
    assert "names others" in on_source("label", tmp_path, source__keywords="team", code=1).err
