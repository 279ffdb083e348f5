"""Each threshold of size is crossed, and what lies beyond it is held against a plain reference."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from corpora import coin, inflected
from scipy.sparse import csr_matrix
from scipy.sparse import hstack as sparse_hstack
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from es_features import SkipGramClassifier, load_model
from es_features.errors import UserError
from es_features.kernels import resources
from es_features.kernels.matrix import Rows
from es_features.kernels.view import View
from es_features.models.blocks.block import Outline
from es_features.models.decisions import as_numbers, from_numbers, is_dense, shortened
from es_features.models.default import constants, search, selection, svm, trainer
from es_features.models.default.sampling import Sampler
from es_features.models.default.scales import column_budget
from es_features.models.default.selection import Selection
from es_features.models.tasks import Classes, Tags


def siblings(count, size, seed):
    """`size` squared classes. Each of two words narrows the class down, and both settle it."""
    rng, words = np.random.default_rng(seed), coin(4 * size + 200, 6, seed=0)
    y = rng.permutation(count) % size**2
    telling = 2 * np.column_stack([y // size, size + y % size]) + rng.integers(0, 2, (count, 2))
    ids = np.column_stack([telling, rng.integers(4 * size, len(words), (count, 3))])
    return [" ".join(row) for row in words[rng.permuted(ids, axis=1)]], y


def named(count, n_classes, seed):
    """Each class has a word of its own."""
    rng, words = np.random.default_rng(seed), coin(n_classes + 50, 7, seed=0)
    y = rng.permutation(max(count, n_classes))[:count] % n_classes
    ids = np.column_stack([y, rng.integers(n_classes, len(words), (count, 2))])
    return [" ".join(row) for row in words[ids]], y


@pytest.mark.parametrize("most_copied", [10**6, 2000, 0])
@pytest.mark.parametrize("least_reads", [0, 10**9])
def test_a_fit_on_chosen_rows_agrees_with_scikit_learn_on_all_rows(
    least_reads, most_copied, monkeypatch
):
    monkeypatch.setattr(constants, "LEAST_READS", least_reads)
    monkeypatch.setattr(constants, "NEGATIVES", 16)
    monkeypatch.setattr(selection, "_MOST_COPIED", most_copied)
    monkeypatch.setattr(svm, "TOL", 1e-4)
    rng, count, size = np.random.default_rng(0), 4000, 400
    y, rows = rng.permutation(count) % size, np.arange(count)
    words = np.column_stack([y, size + y // 4, 2 * size + rng.integers(0, 300, count)])
    x = normalize(csr_matrix((np.ones(3 * count, "f"), words.ravel(), 3 * np.arange(count + 1))))
    view, outputs, ones = View.of(Rows.of(x)), np.arange(8) * 9, np.ones(count, "f")
    positives = np.flatnonzero(np.isin(y, outputs))
    chosen = Selection.held_by(view, positives, np.ones(x.shape[1], "f"))
    assert chosen.columns.tolist() == np.unique(words[positives]).tolist()
    table = svm.empty_table(len(chosen.columns))
    table[:] = np.repeat([0, 1], 8)
    parts = (svm.Part.of(view, chosen.bitmap, table, ones[:8], False, ones),)
    goals = np.where(y[:, None] == outputs, 1, -1).astype("f")
    solver = Sampler(rows, [Outline(view)], [ones], 50).fit(
        parts, [chosen], positives, lambda some: (goals[some], np.ones((len(some), 8), "f"))
    )
    assert (len(solver._y) < count / 2) == (not least_reads)
    ours = svm.decide(parts, solver.intercept, rows)
    x = sparse_hstack([x[:, chosen.columns], np.full((count, 1), svm.CONSTANT)])
    for lane in range(8):
        theirs = LinearSVC(tol=1e-8, fit_intercept=False).fit(x, goals[:, lane])
        tolerance = 0.02 if least_reads else 0.15
        np.testing.assert_allclose(ours[:, lane], theirs.decision_function(x), atol=tolerance)


@pytest.mark.parametrize(
    "changes",
    [
        {"MANY_OUTPUTS": 1000},
        {},
        {"LEAST_READS": 0},
        {"PILOT_READS": 0},
        {"PILOT_READS": 0, "PILOT_ROWS": 900, "MOST_SCORED": 200, "ENOUGH_HELD_OUT": 100},
    ],
    ids=["all columns", "all rows", "chosen rows", "pilot", "pilot and one fit"],
)
def test_no_way_of_fitting_many_classes_is_a_cliff(changes, monkeypatch):
    for name, value in changes.items():
        monkeypatch.setattr(constants, name, value)
    model = SkipGramClassifier().fit(*siblings(3000, 12, seed=0))
    assert model.score(*siblings(1000, 12, seed=1)) > 0.97
    assert model.validation_["accuracy"] > 0.88


def test_the_model_that_was_scored_goes_on_to_learn_the_held_out_rows(monkeypatch):
    for name, value in {"PILOT_READS": 0, "MOST_SCORED": 100, "ENOUGH_HELD_OUT": 50}.items():
        monkeypatch.setattr(constants, name, value)
    rng = np.random.default_rng(0)
    texts = [" ".join(row) for row in coin(400, 5, seed=0)[rng.integers(0, 400, (1500, 20))]]
    model = SkipGramClassifier().fit(texts, y := rng.integers(0, 40, 1500))
    assert model.validation_["documents"] < 150 and model.validation_["accuracy"] < 0.1
    assert model.score(texts, y) > 0.99


@pytest.mark.parametrize("n_classes", [20, 50])
def test_validation_scores_the_model_after_pruning(n_classes, monkeypatch):
    monkeypatch.setattr(trainer, "most_weights", lambda _: 0)
    model = SkipGramClassifier().fit(*named(600, n_classes, seed=0))
    assert model.score(*named(300, n_classes, seed=1)) < 0.2
    assert model.validation_["accuracy"] < 0.2


def test_the_budget_grows_with_the_rows():
    assert column_budget(10) == column_budget(20_000) < column_budget(200_000)
    assert column_budget(10**7) == column_budget(10**8)


def test_rare_words_are_spelled_whatever_min_df_is():
    model = SkipGramClassifier(min_df=5).fit(*inflected(600, seed=0))
    assert model.score(*inflected(300, seed=1)) > 0.95


def test_a_solver_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(svm, "TOL", -1)
    monkeypatch.setattr(svm, "MAX_PASSES", 2)
    with pytest.warns(UserWarning, match="did not converge"):
        SkipGramClassifier().fit(*named(100, 2, seed=0))


def test_shortlists_give_the_answers_and_metrics_of_all_decisions():
    rng, size = np.random.default_rng(0), 1200
    y = rng.integers(0, size, 400)
    dense = rng.normal(-6, 1, (400, size)) + 6 * (np.arange(size) == y[:, None])
    short = from_numbers(as_numbers(shortened(dense.copy())).ravel(), size)
    assert not is_dense(short) and short.nbytes < dense.nbytes / 5
    names, weights = list(range(size)), np.ones(400)
    tags = [[a, b] for a, b in zip(y.tolist(), (y[::-1] // 2).tolist(), strict=True)]
    for task, labels in ((Classes(names), y.tolist()), (Tags(names, [0.1] * size, True), tags)):
        for ours, theirs in zip(*(task.top(d, 3, None) for d in (short, dense)), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5)
        assert task.verdicts(short).labels == task.verdicts(dense).labels
        ours, theirs = (task.measure(labels, d) for d in (short, dense))
        for key in ("accuracy", "macro_f1", "per_class", "confused", task.main_name):
            assert ours[key] == theirs[key]
        assert ours["auc"] is None
    slopes = [Classes(names).calibrate(d, y, weights).slope[0] for d in (short, dense)]
    assert slopes[0] == pytest.approx(slopes[1], rel=0.05)


def test_thousands_of_classes_are_fitted_saved_and_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "LEAST_READS", 0)
    (texts, y), (new, truth) = named(4400, 1100, seed=0), named(300, 1100, seed=1)
    with pytest.warns(UserWarning, match="Unlabeled text is not used"):
        SkipGramClassifier().fit(texts, y, unlabeled=["more text"]).save(tmp_path)
    model = load_model(tmp_path)
    assert model.score(new, truth) > 0.97 and not is_dense(model.decide(new))
    probabilities = model.predict_proba(new)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.max(axis=1).mean() > 0.8
    best = [p for _, p in model.predict(new[:1], top=105)[0]]
    np.testing.assert_allclose(best, np.sort(probabilities[0])[::-1][:105], rtol=1e-4)
    assert model.explain(new[0]).label == truth[0]
    # Batches of any size give the same answers.
    np.testing.assert_allclose(model.predict_proba(new * 8)[-300:], probabilities, rtol=1e-4)


def test_thousands_of_tags_come_from_a_sparse_matrix(monkeypatch):
    monkeypatch.setattr(constants, "LEAST_READS", 0)

    def tagged(count, seed):
        (first, a), (second, b) = (named(count, 1100, seed + i) for i in (0, 10))
        places = np.column_stack([a, b]).ravel(), 2 * np.arange(count + 1)
        matrix = csr_matrix((np.ones(2 * count), *places), (count, 1100)).astype(bool)
        matrix.sum_duplicates()
        return list(map(" ".join, zip(first, second, strict=True))), matrix

    model, (new, truth) = SkipGramClassifier().fit(*tagged(4400, seed=0)), tagged(300, seed=1)
    assert model.score(new, truth) > 0.9
    task = replace(model.model_.task, indicator=False)
    assert task.encode([[3, 1], []]).tolist() == [(1, 3), ()]


def test_labels_that_are_too_many_or_all_different_are_refused():
    with pytest.raises(UserError, match="the limit is 50,000"):
        Classes.found_in([*range(50_001)] * 2)
    assert len(Classes.found_in([*range(50_000)] * 2).classes) == 50_000
    with pytest.raises(UserError, match="nearly all occur only once"):
        Classes.found_in(range(1001))


def test_work_that_fits_the_memory_alone_waits_for_its_turn(monkeypatch):
    monkeypatch.setattr(resources, "memory_budget", lambda: 100)
    entered = threading.Event()

    def second():
        with resources.reserved_memory(60, "Work", ""):
            entered.set()

    with resources.reserved_memory(60, "Work", ""):
        (thread := threading.Thread(target=second)).start()
        assert not entered.wait(0.05)
    thread.join()
    assert entered.is_set()
    with pytest.raises(UserError, match="Work needs"), resources.reserved_memory(101, "Work", ""):
        pass


def test_the_check_of_memory_counts_subwords(monkeypatch):
    rng = np.random.default_rng(0)
    texts = [" ".join(row) for row in coin(2000, 20, seed=0)[rng.integers(0, 2000, (6000, 100))]]
    monkeypatch.setattr(resources, "memory_budget", lambda: 10**8)
    with pytest.raises(UserError, match="Training with subwords needs"):
        SkipGramClassifier(max_n=1).fit(texts, np.arange(6000) % 2)


@pytest.mark.parametrize("n_classes", [2, 60])
def test_the_number_of_cores_does_not_change_a_model(n_classes, monkeypatch):
    monkeypatch.setattr(constants, "LEAST_READS", 0)
    monkeypatch.setattr(svm, "_FETCHED", 1000)
    monkeypatch.setattr(search, "column_budget", lambda _: 500)  # so that columns are selected
    (texts, y), found = named(2000, n_classes, seed=0), []
    for threads in ("1", "3"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        found.append(SkipGramClassifier().fit(texts, y).decision_function(texts[:50]))
    np.testing.assert_array_equal(*found)
