"""A labels file laid over the documents' own labels."""

import polars as pl
import pytest
from corpus_files import save

from es_features.corpus.export import table_writer
from es_features.corpus.overlay import labels_digest, lay_over
from es_features.corpus.settings import DataSettings
from es_features.errors import UserError

DOCUMENTS = {
    "id": ["0", "1", "2", "9", "0", "=x(1)"],
    "split": ["train"] * 3 + ["test"] + ["unlabeled"] * 2,
    "label": ["Bug", None, None, "Bug", None, None],
    "text": ["zero", "=one(\r\n1)", "two", "nine", "other zero", "x"],
}


@pytest.fixture
def over(tmp_path):
    def over(content, meta=(), data=(), **documents):
        path = content if content.startswith("/") else save(tmp_path, "labels.csv", content)
        frame = pl.DataFrame(DOCUMENTS | documents, dict.fromkeys(DOCUMENTS, pl.String))
        meta = {"task": "multiclass", "numbered": False} | dict(meta)
        return lay_over(frame.lazy(), meta, DataSettings(labels=path, **dict(data)))

    return over


def test_a_later_row_wins_and_an_empty_one_changes_nothing(over):
    rows, task, notes = over("id,label\n1,a\n2,BUG.\n1,b\n1,\n1,NaN\nunknown,\n'=x(1),'=y(2)\n")
    assert rows["label"].to_list() == ["Bug", "b", "Bug", "Bug", None, "=y(2)"]
    assert task == "multiclass" and not rows["picked"].any()
    assert "3 labels added and 0 changed" in notes[0] and "'=y(2)', 'b'" in notes[-1]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
def test_our_own_tables_come_back(over, tmp_path, suffix):
    table = pl.DataFrame(DOCUMENTS).filter(pl.col("split") != "test")
    tags = pl.Series([["a, b", "c"], ["c"], None, ["d", "c"], ["a, b"]])
    table = table.select("id", label=tags, suggested=tags, probability=0.5, text="text")
    with (path := tmp_path / f"labels{suffix}").open("wb") as file:
        table_writer(suffix)([table], file)
    meta = {"task": "multilabel", "numbered": True}
    rows, _, _ = over(str(path), meta, label=['["a, b"]', None, None, "[]", None, None])
    assert rows.rows() == [
        ('["a, b","c"]', False),
        ('["c"]', True),
        (None, False),
        ("[]", False),
        ('["c","d"]', True),
        ('["a, b"]', False),  # Its text puts it in the random sample.
    ]


def test_chosen_says_how_a_document_came_to_be_labelled(over):
    head = "id,label,suggested,chosen,text\n"
    rows, _, _ = over(head + "1,a,b,Random,\n1,b,b,,\n2,a,,,\n0,a,b,doubt,zero\n")
    assert rows["picked"].to_list() == [True, False, True, False, False, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,label\n7,a\n", "no document .* '7'"),
        ("id,label\n9,a\n", "test set"),
        ("id,label\n0,a\n", "several documents have the id '0'"),
        ("id,label\n,a\n", "no id"),
        ("id,kind\n1,a\n", "needs the columns id and label"),
        ("id,label\n1,a\n2,a#bug\n", r"data\.task=multilabel"),
        ("id,label,text\n1,a,two\n2,a,gone\n", "'2' has another text"),
    ],
)
def test_what_is_unclear_stops(over, content, cause):
    with pytest.raises(UserError, match=f"labels.csv: .*{cause}"):
        over(content)


def test_an_edited_text_keeps_its_label_unless_the_id_is_a_row_number(over):
    content = "id,label,text\n2,a,before the edit\n"
    assert over(content).rows["label"][2] == "a"
    with pytest.raises(UserError, match="another text"):
        over(content, {"numbered": True})


def test_a_text_is_recognized_in_another_unicode_form(over):
    content, texts = "id,label,text\n2,a,tre\u0300s\n", [*"ab", "tr\u00e8s", *"def"]
    assert over(content, {"numbered": True}, text=texts).rows["label"][2] == "a"


def test_row_numbers_need_the_texts(tmp_path):
    documents = pl.LazyFrame(DOCUMENTS).drop("text")
    settings = DataSettings(labels=save(tmp_path, "a.csv", "id,label,text\n2,a,two\n"))
    assert lay_over(documents, {"id": "key"}, settings).rows["label"][2] == "a"
    with pytest.raises(UserError, match="row numbers"):
        lay_over(documents, {"id": None}, settings)


def test_numbers_and_ratings(over):
    rows, task, _ = over("id;label\n1;4,5\n", {"task": "regression"}, label=[None] * 6)
    assert (rows["label"][1], task) == ("4.5", "regression")
    with pytest.raises(UserError, match="neg and pos"):
        over("id,label\n1,5\n", {"rated": True})


def test_a_file_that_is_missing_or_empty(over, tmp_path):
    settings = DataSettings(labels=str(tmp_path / "labels.csv"))
    assert labels_digest(settings) is None
    rows, _, _ = lay_over(pl.LazyFrame(DOCUMENTS), {}, settings, missing_ok=True)
    for content in ("", "id,label\n", "id,label\n1,\n"):
        assert over(content).rows.equals(rows)
        assert labels_digest(settings)
