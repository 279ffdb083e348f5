import csv
import io

import polars as pl
import pytest

from es_features import load_model
from es_features.corpus import export
from es_features.corpus.export import table_writer, write_csv
from es_features.errors import UserError


def written(frame, **options):
    write_csv(frame, file := io.BytesIO(), **options)
    return list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))


def test_formulas_are_defused_and_numbers_are_not():
    risky = ["=1+1", "+f(1)", "-1+A1", "@SUM(A1)", " =A1", "\tx", "-1\n=A1"]
    safe = ["-1", "+2.5", "-1e-3", 'a, "b"\nc', "a=b", "é", "-k3Xa_9fQ", "@jo.é", "--", "+A1"]
    rows = written(pl.DataFrame({"=name": risky + safe, "weight": -0.5}))
    assert rows[0] == ["'=name", "weight"]
    assert rows[1:] == [[cell, "-0.5"] for cell in ["'" + cell for cell in risky] + safe]


def test_header_nulls_and_no_rows():
    frame = pl.DataFrame({"id": ["a"], "label": pl.Series(["=x"], dtype=pl.Categorical), "p": None})
    assert written(frame, header=False) == [["a", "'=x", ""]]
    assert written(frame.clear()) == [["id", "label", "p"]]


TABLE = pl.DataFrame(
    {
        "id": ["=1+1", "007", "<r>a & b</r>", "http://a.org"],
        "label": [["a", "b"], ["=c"], ["é"], None],
        "value": [0.25, None, -1.0, 2.0],
    }
)


def saved(suffix, table=TABLE):
    table_writer(suffix)([table[:1], table[1:], table.clear()], file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def test_each_format_holds_the_table():
    assert pl.read_parquet(saved(".parquet")).equals(TABLE)
    assert pl.read_ndjson(saved(".JSONL")).equals(TABLE)
    joined = TABLE.with_columns(pl.col("label").list.join(","))
    assert pl.read_excel(saved(".xlsx")).equals(joined)
    assert pl.read_csv(saved(".csv")).rows()[:2] == [("'=1+1", "a,b", 0.25), ("007", "'=c", None)]


def test_a_workbook_is_never_cut_short(monkeypatch):
    with pytest.raises(UserError, match="32,767 characters"):
        saved(".xlsx", pl.DataFrame({"id": ["x" * 32_768]}))
    monkeypatch.setattr(export, "_EXCEL_ROWS", len(TABLE))
    with pytest.raises(UserError, match="holds 4 rows"):
        saved(".xlsx")


def test_large_numbers_keep_their_digits(cli, table, tmp_path):
    texts, days = ["the first day", "the fourth day"] * 20, [20240101, 20240104] * 20
    file = table(tmp_path / "a.csv", text=[f"{t} {i}" for i, t in enumerate(texts)], label=days)
    cli("run", "--train", file, "--out", tmp_path / "out", data__task="regression")
    printed = pl.read_csv(cli("predict", tmp_path / "out", file).out.encode())["label"]
    wanted = load_model(tmp_path / "out").predict(pl.read_csv(file)["text"].to_list())
    assert printed.to_list() == pytest.approx(wanted.tolist(), abs=1e-6)
    assert printed.round().to_list() == days
