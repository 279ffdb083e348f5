"""The default model's kernels, against plain references."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from es_features.kernels.lanes import LANES
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View
from es_features.models.blocks.spelling import Subwords
from es_features.models.default import svm
from es_features.models.default.selection import Selection


def subwords_of(lemma):
    word = f" {lemma} "
    return Counter(word[i : i + n] for n in range(2, 6) for i in range(len(word) - n + 1))


@settings(derandomize=True, deadline=None, database=None)
@given(*[st.lists(st.text("abé好😀", min_size=1, max_size=8), max_size=6)] * 2)
def test_subwords_are_the_character_grams_of_each_lemma(known, new):
    subwords, spelling = Subwords.found_in(known)
    names = subwords.names()
    assert sorted(names) == sorted({name for lemma in known for name in subwords_of(lemma)})
    for lemmas, rows in ((known, spelling), (new, subwords.spelling(new))):
        for row, lemma in enumerate(lemmas):
            found = Counter(names[i] for i in rows.rows(row, row + 1).indices)
            assert found == {name: n for name, n in subwords_of(lemma).items() if name in names}


@pytest.mark.filterwarnings("ignore:Training did not converge")
@pytest.mark.parametrize("hinge", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_each_lane_agrees_with_scikit_learn_on_a_scaled_copy(seed, hinge, monkeypatch):
    monkeypatch.setattr(svm.Solver, "_is_small", lambda *_: False)
    monkeypatch.setattr(svm, "MAX_PASSES", 500)
    rng = np.random.default_rng(seed)
    dense = (rng.random((2, 80, 30)) * (rng.random((2, 80, 30)) < 0.15)).astype(np.float32)
    dense[:, 0] = 0
    scales = rng.random((2, 30, LANES)) * (rng.random((2, 30, LANES)) < 0.9)
    tables = svm.empty_table(30), svm.empty_table(30)
    for table, scale in zip(tables, scales, strict=True):
        table[:] = np.hstack([0 * scale, scale**2])
    share, rows = np.linspace(0, 0.7, LANES, dtype=np.float32), np.arange(60)
    y = rng.choice([-1, 1], (60, LANES)) if hinge else rng.normal(size=(60, LANES))
    costs = rng.uniform(0.5, 2, (60, LANES)).astype(np.float32)
    # With seed 1, the models' columns are 30 of a wider matrix's.
    wanted = rng.permutation(30 + 70 * seed) < 30
    wide = rng.random((80, len(wanted)), np.float32)
    wide[:, wanted] = dense[0]
    views = (View.of(Rows.of(csr_matrix(matrix))) for matrix in (wide, dense[1]))
    bitmaps = (Selection.covering(flags).bitmap for flags in (wanted, np.ones(30, bool)))
    parts = tuple(
        svm.Part.of(*part, True, np.zeros(80, "f"))
        for part in zip(views, bitmaps, tables, (1 - share, share), strict=True)
    )
    solver = svm.Solver(parts, hinge=hinge, expected_rows=60)
    for some in np.array_split(rows, 1 + seed):
        solver.add(some, y[some].astype(np.float32), costs[some])
    solver.converge()
    ours = svm.decide(parts, solver.intercept, np.arange(80))
    assert ours.std() > 0.1
    for k in range(LANES):
        blocks = [normalize(x * scale[:, k]) for x, scale in zip(dense, scales, strict=True)]
        parts = blocks[0] * np.sqrt(1 - share[k]), blocks[1] * np.sqrt(share[k])
        x = np.column_stack([*parts, np.full(80, svm.CONSTANT)])
        peer = LinearSVC(tol=1e-9, max_iter=10**5) if hinge else Ridge(0.5)
        peer.set_params(fit_intercept=False).fit(x[rows], y[:, k], costs[:, k])
        np.testing.assert_allclose(ours[:, k], x @ peer.coef_.ravel(), atol=2e-3)
