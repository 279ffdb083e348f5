"""Records: several text fields, and keywords."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from corpora import noisy

from es_features import SkipGramClassifier, load_model
from es_features.errors import UserError

FIELDS = {"text": ["title", "body"], "keywords": ["product", "price", "parts"]}


def tickets(count, seed):
    """The text says little. The product tells class 0 from the others, and the price 1 from 2."""
    rng, (texts, y) = np.random.default_rng(seed), noisy(count, [0.3, 0.3, 0.4], seed, noise=0.8)
    records = [
        {
            "title": text[:12],
            "body": text[12:] if row % 5 else None,
            "product": "PDE" if label == 0 else rng.choice(["JDT", "Core"]).item(),
            "price": round(rng.random() * 50 + 50 * (label == 2), 2),
            "parts": rng.choice(["lid", "pan", "rim"], row % 3).tolist(),
        }
        for row, (text, label) in enumerate(zip(texts, y.tolist(), strict=True))
    ]
    return records, y


@pytest.fixture(scope="module")
def fitted():
    return SkipGramClassifier(**FIELDS).fit(*tickets(600, seed=0))


def test_keywords_and_binned_numbers_predict(fitted, tmp_path):
    records, y = tickets(300, seed=1)
    assert fitted.score(records, y) > 0.93
    fitted.save(tmp_path)
    for given in (iter(records), pl.DataFrame(records), pd.DataFrame(records)):
        assert (load_model(tmp_path).predict_proba(given) == fitted.predict_proba(records)).all()


def test_letter_case_and_spaces_make_no_other_value(fitted):
    record = {"title": "w1", "body": "", "product": "PDE", "price": 3, "parts": []}
    typed = record | {"product": " pde ", "price": "3.0"}
    assert (fitted.predict_proba([record]) == fitted.predict_proba([typed])).all()


def test_a_keyword_is_a_term_of_the_explanation(fitted):
    record = {"title": "w1 w2", "body": "w3", "product": "PDE", "price": 1, "parts": ["lid"]}
    why = fitted.explain(record)
    assert why.contributions[0].name == "product = PDE" and "product = PDE" in why.render()
    assert any(name.startswith("price = under ") for name, _ in why.keywords)
    for parts in (why.contributions, why.highlights + why.keywords):
        assert why.intercept + sum(p.value for p in parts) == pytest.approx(why.decision, abs=1e-5)


@pytest.mark.parametrize(
    ("given", "cause"),
    [(["w1"], "reads records"), ([{"title": "w1", "body": "w2"}], "the field 'product'")],
)
def test_a_missing_field_is_refused(fitted, given, cause):
    with pytest.raises(UserError, match=cause):
        fitted.predict(given)


def test_a_value_of_one_document_is_not_saved():
    records, y = tickets(100, seed=0)
    records[0]["product"] = "secret@example.org"
    names = SkipGramClassifier(**FIELDS).fit(records, y).model_.blocks[-1].names()
    assert "product = PDE" in names and "secret" not in " ".join(names)


def test_the_commands_give_the_same_model(cli, fitted, tmp_path):
    (records, y), (new, truth) = tickets(600, seed=0), tickets(50, seed=1)
    pl.DataFrame(records).with_columns(label=y).write_parquet(train := tmp_path / "train.parquet")
    pl.DataFrame(new).with_columns(label=truth).write_ndjson(test := tmp_path / "new.jsonl")
    settings = {f"data__{role}": names for role, names in FIELDS.items()}
    cli("run", "--train", train, "--out", tmp_path / "out", **settings)
    printed = pl.read_csv(io.StringIO(cli("predict", tmp_path / "out", test).out))
    wanted = fitted.predict_proba(new).max(axis=1)
    np.testing.assert_allclose(printed["probability"], wanted, atol=1e-6)
    assert f"Accuracy {fitted.score(new, truth):.2%}" in cli("evaluate", tmp_path / "out", test).out
    assert cli("audit", tmp_path / "out").out.startswith("id,label")
    cli("report", tmp_path / "out")
