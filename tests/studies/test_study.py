import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_rel

from es_features import SkipGramVectorizer
from es_features.kernels.matrix import Rows
from es_features.studies import paper as study


def test_a_smaller_feature_set_is_what_mining_it_would_give(reviews):
    texts, _ = reviews(80)
    large, small = SkipGramVectorizer(min_df=2), SkipGramVectorizer(max_n=3, max_slop=1, min_df=2)
    matrix = Rows.of(large.fit_transform(texts))
    part = study.Extraction(large.skipgrams_, matrix, matrix).up_to(3, 1)
    assert (part.train.csr() != small.fit_transform(texts)).nnz == 0
    assert part.vocabulary.table().equals(small.skipgrams_.table())
    assert len(study.feature_sets(5, 2)) == 13


def test_a_study_tests_for_significance_and_resumes(cli, table, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    words = rng.integers(0, 300, (240, 3))
    order = ["waste {} time {} {}", "time {} waste {} {}"]  # only a skip-gram tells them apart
    texts = [order[i % 2].format(*row) for i, row in enumerate(words)]
    file = table(tmp_path / "a.csv", text=texts, label=["neg", "pos"] * 120)
    command = ["study", "--train", file, "--out", tmp_path / "out"]
    settings = {"features__max_n": 2, "features__max_slop": 1, "study__repeats": 3}
    settings["study__models"] = '["l2-svm", "l1-lr", "ndsi"]'
    fit_cell, fits = study.fit_cell, []

    def counted(*arguments):
        fits.append(None)
        if len(fits) == 8:
            raise KeyboardInterrupt
        return fit_cell(*arguments)

    monkeypatch.setattr(study, "fit_cell", counted)
    cli(*command, **settings, code=130)
    shown = cli(*command, **settings).out
    assert len(fits) == 3 * 3 * 2 + 2  # only the interrupted pair of fits is repeated

    results, summary = (
        pl.read_csv(tmp_path / f"out/study/{n}.csv") for n in ("results", "summary")
    )
    loose, tight = (results.filter(model="l2-svm", max_n=2, max_slop=s)["accuracy"] for s in (1, 0))
    row = summary.filter(model="l2-svm", max_n=2, max_slop=1).row(0, named=True)
    assert row["accuracy"] == 1 and tight.max() < 0.8
    assert row["p"] == pytest.approx(ttest_rel(loose, tight).pvalue)
    assert summary.filter(model="l1-lr", max_slop=1)["share_used"].item() < 0.1
    assert "100.00*" in shown and "ndsi" in shown
    for name in ("accuracy", "roc", "breakdown-l1-lr"):
        assert (tmp_path / f"out/study/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_given_test_set_is_one_split_and_c_can_be_tuned(cli, train_file, tmp_path):
    settings = {"features__max_n": 1, "study__tune": "true", "study__models": '["l1-svm"]'}
    cli("study", "--train", train_file, "--test", train_file, "--out", tmp_path, **settings)
    (row,) = pl.read_csv(tmp_path / "study/results.csv").to_dicts()
    assert row["accuracy"] > 0.95 and row["C"] > 0.25 / 32  # which would zero every weight


def test_paragraph_vectors_learn_from_shuffled_documents(cli, table, reviews, tmp_path):
    texts, labels = zip(
        *sorted(zip(*reviews(1500), strict=True), key=lambda row: row[1]), strict=True
    )
    settings = {"study__models": '["paragraph-vectors"]', "study__repeats": 1}

    def accuracy(name, texts):
        file = table(tmp_path / f"{name}.csv", text=texts, label=labels)
        cli("study", "--train", file, "--out", tmp_path / name, **settings)
        return pl.read_csv(tmp_path / name / "study/results.csv")["accuracy"].item()

    assert accuracy("telling", [f"{text} " * 5 for text in texts]) > 0.85
    assert accuracy("sorted", [f"{text} " * 5 for text in reviews(1500, seed=1)[0]]) < 0.6
