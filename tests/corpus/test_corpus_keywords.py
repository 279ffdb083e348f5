"""Keyword fields, and an index whose lemmas do not depend on them or on labels."""

import json

import polars as pl
import pytest
from corpus_files import indexed, save, texts

from es_features.analysis.analyzer import Analyzer
from es_features.corpus.documents import read_documents
from es_features.corpus.labeled import read_labeled
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

RECORDS = {
    "text": texts(3),
    "label": ["a", "b", None],
    "Product": [' P"DE ', "", None],
    "os": [["mac", " ", "é, ü", "mac"], [], ["linux"]],
    "votes": [7, None, 0],
}
FIELDS = ["product", "os", "votes"]
KEYWORDS = [
    {"product": ['P"DE'], "os": ["mac", "é, ü"], "votes": ["7"]},
    {},
    {"os": ["linux"], "votes": ["0"]},
]


def decoded(frame):
    return list(map(json.loads, frame["keywords"]))


@pytest.mark.parametrize("suffix", ["parquet", "ndjson"])
def test_every_reader_gives_the_same_keywords(tmp_path, suffix):
    path = str(tmp_path / f"a.{suffix}")
    getattr(pl.DataFrame(RECORDS), f"write_{suffix}")(path)
    index = indexed(tmp_path, train=path, test=path, keywords=FIELDS)
    assert decoded(index.rows().filter(split="test")) == KEYWORDS
    assert index.meta["keywords"] == FIELDS
    [frame] = read_documents(path, DataSettings(keywords=FIELDS))
    assert decoded(frame) == KEYWORDS
    [frame] = read_labeled(path, DataSettings(), "multiclass", ["a", "b"], index.meta["reading"])
    assert decoded(frame) == KEYWORDS
    assert "keywords" not in indexed(tmp_path, train=path).rows()


def test_a_column_may_be_repeated_or_have_another_role_too(tmp_path):
    path = save(tmp_path, "a.csv", "text,os,os\nhi,mac,linux\n")
    [frame] = read_documents(path, DataSettings(keywords="os"))
    assert decoded(frame) == [{"os": ["mac", "linux"]}]
    path = save(tmp_path, "a.jsonl", '{"text": "hi"}')
    [frame] = read_documents(path, DataSettings(keywords="text"))
    assert frame.rows() == [("0", "hi", '{"text":["hi"]}')]


def test_every_input_needs_the_keywords(tmp_path):
    for other in ({"text": ["x"]}, save(tmp_path, "lines.txt", "one line\n")):
        with pytest.raises(UserError, match=r"data\.keywords"):
            indexed(tmp_path, train=RECORDS, unlabeled=other, keywords="os")


def test_the_label_is_no_keyword(tmp_path):
    for data in ({"keywords": "label"}, {"keywords": "votes", "rating": "votes"}):
        with pytest.raises(UserError, match="is the label"):
            indexed(tmp_path, train=RECORDS, **data)
    train = {"text": texts(2), "category": ["a", "b"]}
    assert not indexed(tmp_path, train=train, keywords="category").rows()["label"].count()


def test_only_other_texts_or_splits_are_analyzed_again(tmp_path, monkeypatch):
    train = {"text": ["a b", "c", "d"], "label": ["x", "y", None], "w": [1, 2, 3]}
    test = {"text": ["D"], "label": ["x"]}  # so the unlabeled "d" is left out
    first = indexed(tmp_path, train=train, test=test)
    lemmas = [first.all_tokens.document(row) for row in range(3)]
    with monkeypatch.context() as patch:
        patch.delattr(Analyzer, "batches")
        edited = train | {"label": ["y", "z", None]}
        again = indexed(tmp_path, train=edited, test=test, weight="w", group="w")
    assert again.meta["content"] == first.meta["content"]
    assert again.meta["key"] != first.meta["key"]
    assert again.rows()["label"].to_list() == ["y", "z", "x"]
    assert [again.all_tokens.document(row) for row in range(3)] == lemmas
    whole = indexed(tmp_path, train=train | {"label": ["x", "y", "x"]}, test=test)
    assert [whole.all_tokens.document(row) for row in range(4)] == [*lemmas, ["d"]]
    moved = indexed(tmp_path, train=train | {"text": ["a", " bc", "d"]}, test=test)
    assert len({index.meta["content"] for index in (first, whole, moved)}) == 3
