"""Tags, numbers, unlabeled text, and the metrics of each task."""

import numpy as np
import pandas as pd
import pytest
from corpora import Topics, noisy
from scipy.sparse import csr_matrix
from sklearn import metrics
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_checks

from es_features import SkipGramClassifier, SkipGramRegressor, load_model
from es_features.errors import UserError
from es_features.models.tasks import Classes, Numbers, Tags
from es_features.models.tasks.softmax import softmax

TAGS = np.array(["billing", "crash", "login"])


def tagged(count, seed):
    """Each tag has its word, which a tenth of the texts lack or have by mistake."""
    rng = np.random.default_rng(seed)
    truth = rng.random((count, 3)) < [0.4, 0.25, 0.15]
    said = truth ^ (rng.random(truth.shape) < [0.1, 0.05, 0.03])
    filler = noisy(count, [1], seed)[0]
    return [" ".join([text, *TAGS[row]]) for text, row in zip(filler, said, strict=True)], truth


def rated(count, seed):
    rng = np.random.default_rng(seed)
    stars = rng.integers(1, 6, count)
    words = np.where(rng.random((count, 10)) < (stars[:, None] - 0.5) / 5, "fine", "poor")
    return [f"{' '.join(row)} w{rng.integers(300)}" for row in words], stars


def test_tags_come_as_lists_or_as_a_matrix(tmp_path):
    (texts, truth), (new, wanted) = tagged(1000, seed=0), tagged(1000, seed=1)
    lists = SkipGramClassifier().fit(texts, [list(TAGS[row]) for row in truth])
    matrix = SkipGramClassifier().fit(texts, csr_matrix(truth))
    found = matrix.predict(new)
    assert metrics.f1_score(wanted, found, average="micro") > 0.85
    assert lists.predict(new) == [list(TAGS[row > 0]) for row in found]
    assert lists.classes_.tolist() == TAGS.tolist()
    assert lists.predict_proba(new).mean(axis=0) == pytest.approx(wanted.mean(axis=0), abs=0.03)
    assert (found == (lists.predict_proba(new) >= lists.model_.task.thresholds)).all()
    lists.save(tmp_path)
    assert load_model(tmp_path).predict(["crash at login", "w1 w2"]) == [["crash", "login"], []]
    assert load_model(tmp_path).score(new, wanted) == metrics.accuracy_score(wanted, found)
    assert cross_val_score(matrix, texts, truth, cv=2, scoring="f1_micro").min() > 0.8


def test_a_handful_of_tagged_documents():
    texts = ["charged twice", "cannot sign in", "app closes", "charged and locked out"]
    texts += ["closes when I pay", "wrong invoice", "password is refused", "freezes at start"]
    tags = [["billing"], ["login"], ["crash"], ["billing", "login"]]
    tags += [["billing", "crash"], ["billing"], ["login"], ["crash"]]
    assert SkipGramClassifier().fit(texts, tags).predict(texts) == tags


def test_numbers_stay_within_the_range_seen(tmp_path):
    (texts, stars), (new, wanted) = rated(1000, seed=0), rated(500, seed=1)
    model = SkipGramRegressor().fit(texts, 1e6 * stars)
    found = model.predict(new) / 1e6
    assert metrics.root_mean_squared_error(wanted, found) < 0.68  # a constant: 1.41
    assert found.min() >= 1 and found.max() == 5
    assert model.score(new, 1e6 * wanted) == pytest.approx(metrics.r2_score(wanted, found))
    model.save(tmp_path)
    assert (load_model(tmp_path).predict(new) == model.predict(new)).all()
    assert cross_val_score(SkipGramRegressor(), texts, stars, cv=2).min() > 0.7


def test_unlabeled_text_is_used_where_it_helps():
    topics = Topics(4, own_words=100, purity=0.5)
    (texts, y, _), (more, _, _), (new, truth, _) = map(topics.sample, (60, 3000, 1000), range(3))
    alone = SkipGramClassifier().fit(texts, y)
    helped = SkipGramClassifier().fit(texts, y, unlabeled=more)
    as_rows = SkipGramClassifier().fit(texts + more, pd.Series([*y, *[None] * 3000], dtype="Int64"))
    assert helped.validation_["unlabeled"]["used"] > 1000
    assert helped.score(new, truth) > alone.score(new, truth) + 0.08
    assert (as_rows.predict_proba(new) == helped.predict_proba(new)).all()


def test_unlabeled_rows_do_not_raise_what_is_asked_of_the_labeled_ones(reviews):
    texts, labels = reviews(20)
    model = SkipGramClassifier(min_df=40).fit(texts, labels, unlabeled=reviews(2000, seed=1)[0])
    assert model.score(*reviews(200, seed=2)) > 0.9


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (SkipGramClassifier(), [0.5, 1.5], "SkipGramRegressor"),
        (SkipGramClassifier(), [["a"], "b"], "mixes"),
        (SkipGramClassifier(), [1, "b"], "mixed types"),
        (SkipGramClassifier(), [None, None], "no labels"),
        (SkipGramClassifier(), [0, 1, 0], "each of the 2 texts"),
        (SkipGramClassifier(), np.array([[0, 2], [1, 0]]), "only 0 and 1"),
        (SkipGramClassifier(class_weight="balanced"), [["a"], ["b"]], "applies to classes"),
        (SkipGramRegressor(), ["a", "b"], "one number"),
        (SkipGramRegressor(), [3, 3], "different numbers"),
    ],
)
def test_unfit_labels_are_refused(estimator, y, message):
    with pytest.raises(UserError, match=message):
        estimator.fit(["good", "bad"], y)


@pytest.mark.parametrize("estimator", [SkipGramClassifier(), SkipGramRegressor()], ids=str)
@pytest.mark.parametrize(
    "check",
    "estimator_cloneable estimator_repr no_attributes_set_in_init parameters_default_constructible "
    "get_params_invariance set_params do_not_raise_errors_in_init_or_set_params mixin_order "
    "estimators_unfitted valid_tag_types estimator_tags_renamed".split(),
)
def test_scikit_learn_checks_that_need_no_numeric_input(estimator, check):
    getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator)


def test_calibration_recovers_a_known_slope():
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(20_000, 3))
    y = (softmax(7 * raw).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    _, slope, offset = Classes([0, 1, 2]).calibrate(raw, y, np.ones(len(y)))
    np.testing.assert_allclose([*slope, *offset], [7, 7, 7, 0, 0, 0], atol=0.25)


def assert_per_class(found, names, truth, guesses, **options):
    table = np.transpose(metrics.precision_recall_fscore_support(truth, guesses, **options))
    assert list(found["per_class"]) == list(map(str, names))
    np.testing.assert_allclose([list(row.values()) for row in found["per_class"].values()], table)
    assert found["macro_f1"] == pytest.approx(table[:, 2].mean())
    assert found["accuracy"] == metrics.accuracy_score(truth, guesses)


@pytest.mark.parametrize("size", [2, 4])
def test_metrics_of_classes_agree_with_scikit_learn(size):
    rng, task = np.random.default_rng(0), Classes(list(range(size)))
    y = rng.integers(0, size, 300)
    decisions = (rng.normal(size=(300, size)) + np.eye(size)[y]).round()[:, -task.n_outputs :]
    p, guesses = task.probabilities(decisions), task.predict(decisions)
    auc = metrics.roc_auc_score(y, p if size > 2 else p[:, 1], multi_class="ovr")
    assert task.measure(y.tolist(), decisions)["auc"] == pytest.approx(auc)
    y[:7] = 9
    found = task.measure(y.tolist(), decisions)
    assert_per_class(found, [*range(size), 9], y, guesses, zero_division=0)
    assert found["unseen"] == {"9": 7} and found["constant"]["label"] == np.bincount(y).argmax()
    mistakes = metrics.confusion_matrix(y, guesses) * ~np.eye(size + 1, dtype=bool)
    assert found["confused"][0]["count"] == mistakes.max()
    row, sure = found["coverage"][7], p.max(axis=1) >= 0.7
    assert row == {"threshold": 0.7, "kept": sure.mean(), "accuracy": (guesses == y)[sure].mean()}


def test_metrics_of_tags_and_numbers_agree_with_scikit_learn():
    rng, (_, truth) = np.random.default_rng(0), tagged(300, seed=0)
    decisions, task = rng.normal(2 * truth - 1), Tags(TAGS.tolist(), [0.5, 0.4, 0.3])
    found, guesses = task.measure([list(TAGS[r]) for r in truth], decisions), task.chosen(decisions)
    assert_per_class(found, TAGS, truth, guesses)
    assert found["micro_f1"] == pytest.approx(metrics.f1_score(truth, guesses, average="micro"))
    y = rng.normal(size=300)
    task, decisions = Numbers.found_in(y), rng.normal(y)[:, None]
    found, guesses = task.measure(y, decisions), task.predict(decisions)
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, guesses))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(y, guesses))
    assert found["constant"]["rmse"] == pytest.approx(y.std())
