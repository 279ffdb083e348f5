"""Reading someone's own index."""

import itertools
import json

import polars as pl
import pytest
from scipy.sparse import load_npz

from es_features.cluster.source import reader
from es_features.corpus.documents import Reader, opened
from es_features.errors import UserError
from es_features.job import Job
from es_features.pipeline.source import training_files

REVIEWS = {
    "b": {"review": {"body": "second \ud83d"}, "stars": 5, "year": 2020},
    "a": {"review.body": "first", "stars": 1, "year": 2020},
    "d": {"review": [{"body": "two"}, {"body": "parts"}], "year": 2021},
    "c": {"stars": 2, "year": 2020},
}


@pytest.fixture
def read(theirs, proxy, tmp_path):
    theirs.create()
    theirs.add(REVIEWS)

    def read(**settings):
        source = {"index": theirs.name, "text": "review.body"} | settings
        data = training_files(Job(source=source, cluster={"url": proxy.url}), tmp_path, False)
        frames = []
        for split in ("train", "test")[: 1 + bool(data.test)]:
            with opened(getattr(data, split), split, data) as (file,):
                frames += [f.with_columns(split=pl.lit(split)) for f in Reader(data).read(file)]
        return pl.concat(frames).select("id", "split", "label", "text")

    return read


@pytest.mark.parametrize("train", [None, "year:2020", {"term": {"year": 2020}}])
def test_splits_are_read_in_order(read, proxy, monkeypatch, train):
    monkeypatch.setattr(reader, "PAGE", 2)
    assert read(label="stars", train=train, test="year:2021").rows() == [
        ("a", "train", "1", "first"),
        ("b", "train", "5", "second ?"),
        ("c", "train", "2", ""),
        ("d", "test", None, "two\nparts"),
    ]
    assert all(call.method == "GET" or "/_search" in call.path for call in proxy.calls)


def test_lost_page_starts_again(read, theirs, proxy, monkeypatch):
    monkeypatch.setattr(reader, "PAGE", 1)
    theirs.add({f"e{i}": {} for i in range(8)})
    pages = itertools.count()

    def lose(call):
        reply = call.forward()
        return None if "scroll" in call.path and next(pages) == 1 else reply

    proxy.answer = lose
    assert read()["id"].to_list() == [*"abcd", *(f"e{i}" for i in range(8))]


def test_a_deletion_during_the_read_loses_only_that_document(read, theirs, proxy):
    def delete(call):
        if b'"ids"' in call.body:
            theirs.call("DELETE", "/@/_doc/b?refresh=true")
        return call.forward()

    proxy.answer = delete
    assert read()["id"].to_list() == ["a", "c", "d"]


def test_one_id_under_two_routings_is_two_documents(read, theirs):
    for routing in "123456":
        theirs.call("PUT", f"/@/_doc/x?routing={routing}&refresh", {"review.body": routing})
    texts = read().filter(id="x")["text"]
    assert len(texts) == texts.n_unique() == 2


def test_mistakes_name_the_setting(read):
    for settings, message in [
        ({"index": "es-features-test-absent"}, "source.index"),
        ({"text": "body"}, "source.text"),
        ({"label": "rating"}, "source.label"),
        ({"group": "film"}, "source.group"),
        ({"test": "year:1999"}, "source.test matches no document"),
        ({"train": "year:2020", "test": "stars:5"}, "'b' was found twice"),
        ({"train": {"no_such_query": {}}}, "no_such_query"),
    ]:
        with pytest.raises(UserError, match=message):
            read(**settings)


@pytest.fixture
def tickets(theirs, reviews, tmp_path):
    """The same documents in an index and in a file."""
    documents = {
        f"t{i:03}": {
            "title": "" if i % 7 == 0 else f"ticket {i % 5}",
            "body": text,
            "mood": label,
            "stars": {"neg": 1, "pos": 5}[label] if i % 10 else 3,
            "tags": [[], label, [label, "a, b"]][i % 3],
            "category": f"c{i // 4}",
            "votes": 1 + i % 3,
        }
        for i, (text, label) in enumerate(zip(*reviews(80), strict=True))
    }
    theirs.create()
    theirs.add(documents)
    lines = [json.dumps({"id": id_} | document) for id_, document in documents.items()]
    (file := tmp_path / "tickets.jsonl").write_text("\n".join(lines))
    return file


@pytest.mark.parametrize(
    ("section", "roles"),
    [
        ("source", {"label": "mood.keyword", "group": "category", "weight": "votes"}),
        ("source", {"label": "tags"}),
        ("source", {"rating": "stars"}),
        ("data", {"rating": "stars", "task": "regression", "group": "category"}),
    ],
)
def test_a_source_is_read_as_the_same_file_is(
    cli, on_source, connect, tickets, tmp_path, section, roles
):
    roles = roles | {"text": '["title", "body"]'}
    local = {f"data__{role}": name.removesuffix(".keyword") for role, name in roles.items()}
    cli("index", "--train", tickets, "--out", tmp_path / "file", **local)
    live = {f"{section}__{role}": name for role, name in roles.items()}
    live["cluster__index"] = connect().settings.index
    on_source("index", "--out", tmp_path / "live", **live)
    assert "index: fresh" in on_source("index", "--out", tmp_path / "live", **live).err
    ours, same = (
        pl.read_parquet(tmp_path / d / "index/documents.parquet") for d in ("live", "file")
    )
    assert ours.equals(same)


def test_saved_work_applies_to_the_live_source(cli, on_source, tickets, finished, tmp_path):
    def table(shown):
        return pl.read_csv(shown.out.encode())

    body, expected = (
        {"source__text": "body"},
        table(cli("predict", finished, tickets, data__text="body")),
    )
    assert table(on_source("predict", finished, **body)).equals(expected)
    parts = [table(on_source("predict", finished, "--part", f"{k}/3", **body)) for k in (1, 2, 3)]
    assert pl.concat(parts).sort("id").equals(expected) and all(map(len, parts))
    assert len(table(on_source("predict", finished, source__query="stars:3", **body))) == 8

    on_source("transform", finished, "--out", tmp_path / "live", **body)
    cli("transform", finished, tickets, "--out", tmp_path / "file", data__text="body")
    live, file = (load_npz(tmp_path / name / "matrix.npz") for name in ("live", "file"))
    assert live.nnz and (live != file).nnz == 0

    live = on_source("evaluate", finished, "--json", source__label="mood", **body)
    file = cli("evaluate", finished, tickets, "--json", data__label="mood", data__text="body")
    assert live.out == file.out and json.loads(live.out)["n_test"] == 80
