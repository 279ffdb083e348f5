"""What keeps large jobs within memory, and small ones quick to start."""

import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from scipy.sparse import load_npz

from es_features import SkipGramClassifier, SkipGramVectorizer, load_model
from es_features.corpus import documents
from es_features.errors import UserError
from es_features.kernels import matrix, resources
from es_features.kernels.arrays import runs


@pytest.mark.parametrize("seed", range(20))
def test_runs_cover_each_row_once_and_stay_small(seed):
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([0, *rng.choice([0, 1, 7, 40], seed)])
    found = runs(offsets, 10)
    assert [row for run in found for row in range(*run)] == list(range(seed))
    assert all(offsets[stop - 1] - offsets[start] < 10 for start, stop in found)


@pytest.mark.parametrize(("limit", "capped"), [("4000\n", True), ("max\n", False)])
def test_the_budget_follows_a_containers_limit(limit, capped, tmp_path, monkeypatch):
    (file := tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(resources, "_CONTAINER_LIMIT", file)
    assert (resources.memory_budget() == 2000) if capped else resources.memory_budget() > 10**8


@pytest.mark.parametrize("fit", [SkipGramVectorizer().fit_transform, SkipGramClassifier().fit])
def test_estimators_refuse_a_matrix_that_cannot_fit(fit, monkeypatch):
    monkeypatch.setattr("es_features.skipgrams.mining.require_memory", lambda *_: None)
    monkeypatch.setattr("es_features.skipgrams.mining.reserved_memory", lambda *_: nullcontext())
    monkeypatch.setattr(resources, "memory_budget", lambda: 10_000)
    with pytest.raises(UserError, match=r"A matrix of [\d,]+ values.*min_df.*command line"):
        fit(["a b c d e f"] * 100, [0, 1] * 50)


def test_weighted_values_on_disk_give_the_same_model(cli, train_file, tmp_path, monkeypatch):
    cli("run", "--train", train_file, "--out", tmp_path / "a", model__kind="linear")
    monkeypatch.setattr(matrix, "memory_budget", lambda: 0)
    monkeypatch.setattr(matrix, "_BLOCK_VALUES", 5000)
    cli("run", "--train", train_file, "--out", tmp_path / "b", model__kind="linear")
    in_memory, on_disk = (load_model(tmp_path / name).skipgrams.weights.coef.data for name in "ab")
    assert in_memory.any()
    np.testing.assert_array_equal(on_disk, in_memory)


def test_batches_do_not_show_in_the_output(cli, finished, train_file, tmp_path, monkeypatch):
    def outputs(out):
        cli("transform", finished, train_file, "--out", out)
        ids = pl.read_parquet(out / "rows.parquet")["id"].to_list()
        return cli("predict", finished, train_file).out, ids, load_npz(out / "matrix.npz")

    *whole, one = outputs(tmp_path / "whole")
    monkeypatch.setattr("es_features.corpus.formats.batches.BATCH_ROWS", 7)
    monkeypatch.setattr(documents, "_BATCH_BYTES", 2000)
    assert len(list(documents.read_documents(str(train_file), documents.DataSettings()))) > 3
    *pieces, other = outputs(tmp_path / "pieces")
    assert pieces == whole and len(whole[1]) == 300
    assert (one != other).nnz == 0


def test_predicting_loads_neither_the_compiler_nor_scipy(finished, train_file):
    script = (
        "import sys; from es_features.cli import main; assert main(sys.argv[1:]) == 0; "
        "print('loaded:', *{'numba.np.linalg', 'scipy.sparse', 'sklearn'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "predict", finished, train_file]
    for _ in range(2):  # the first may have to compile
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-1] == "loaded:"
