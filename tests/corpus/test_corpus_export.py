import csv
import io

import polars as pl

from es_features.corpus.export import write_csv


def written(frame, **options):
    write_csv(frame, file := io.BytesIO(), **options)
    return list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))


def test_formulas_are_defused_and_numbers_are_not():
    risky = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =A1", "\tx", "-1\n=A1"]
    safe = ["-1", "+2.5", "-1e-3", 'a, "b"\nc', "a=b", "é"]
    rows = written(pl.DataFrame({"=name": risky + safe, "weight": -0.5}))
    assert rows[0] == ["'=name", "weight"]
    assert rows[1:] == [[cell, "-0.5"] for cell in ["'" + cell for cell in risky] + safe]


def test_header_nulls_and_no_rows():
    frame = pl.DataFrame({"id": ["a"], "label": pl.Series(["=x"], dtype=pl.Categorical), "p": None})
    assert written(frame, header=False) == [["a", "'=x", ""]]
    assert written(frame.clear()) == [["id", "label", "p"]]
