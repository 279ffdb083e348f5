import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from es_features import SkipGramClassifier, load_model
from es_features.matrix import Rows
from es_features.models import unit_svm
from es_features.models.calibration import calibrate
from es_features.models.decisions import softmax
from es_features.models.metrics import measure


def noisy(count, shares, seed, noise=0.0):
    """Random words, with one telling word for each class that `noise` sometimes replaces."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), count, p=shares)
    hint = np.where(rng.random(count) < noise, rng.choice(len(shares), count, p=shares), y)
    words = rng.integers(0, 300, (count, 8))
    return [
        f"{' '.join(f'w{w}' for w in row)} hint{h}" for row, h in zip(words, hint, strict=True)
    ], y


@pytest.fixture(scope="module")
def fitted(reviews):
    return SkipGramClassifier().fit(*reviews(300))


def test_is_a_scikit_learn_classifier(fitted, reviews):
    texts, labels = reviews(100, seed=1)
    assert fitted.score(texts, labels) == 1
    assert cross_val_score(clone(fitted), texts, labels, cv=2, scoring="roc_auc").min() > 0.95
    copy = pickle.loads(pickle.dumps(fitted))
    assert (copy.predict_proba(texts) == fitted.predict_proba(texts)).all()
    assert fitted.predict([]).shape == (0,)


def test_predicts_the_same_after_loading(tmp_path):
    texts, y = noisy(200, [0.3, 0.3, 0.4], seed=0)
    model = SkipGramClassifier().fit(texts, y)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (loaded.predict_proba(texts) == model.predict_proba(texts)).all()
    assert loaded.predict(["hint2", "hint0"]).tolist() == [2, 0]


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.88, 0.12], [0.6, 0.3, 0.1]])
def test_probabilities_are_calibrated(shares):
    model = SkipGramClassifier().fit(*noisy(1500, shares, seed=0, noise=0.3))
    texts, y = noisy(3000, shares, seed=1, noise=0.3)
    probabilities = model.predict_proba(texts)
    accuracy = (probabilities.argmax(axis=1) == y).mean()
    assert accuracy > 0.7 + 0.3 * np.square(shares).sum() - 0.03  # all that the hints can give
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_no_label_leaks_into_validation():
    """With random labels any leak, through weights or repeated texts, would look like skill."""
    texts, y = noisy(600, [0.5, 0.5], seed=0, noise=1)
    model = SkipGramClassifier().fit(texts * 2, np.tile(y, 2))
    assert model.validation_["documents"] == 1200
    assert model.validation_["accuracy"] < 0.58


def test_groups_are_validated_together():
    films = np.arange(600) // 10
    texts, y = [f"film{film} review{i}" for i, film in enumerate(films)], films % 2
    assert SkipGramClassifier().fit(texts, y).validation_["accuracy"] > 0.95
    assert SkipGramClassifier().fit(texts, y, groups=films).validation_["accuracy"] < 0.6


@pytest.mark.parametrize("count", [2, 4, 10])
def test_a_handful_of_documents(count):
    texts = [
        "great",
        "awful",
        "great pan",
        "awful lid",
        *[f"{w} {i}" for i in "abc" for w in ("great", "awful")],
    ]
    labels = [True, False] * (count // 2)
    assert SkipGramClassifier().fit(texts[:count], labels).predict(texts[:2]).tolist() == labels[:2]


def test_max_features_is_a_budget(reviews):
    model = SkipGramClassifier(max_features=40).fit(*reviews(300))
    assert len(model.model_.vocabulary) == 40
    assert model.score(*reviews(100, seed=1)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_unit_svm_agrees_with_liblinear_on_a_scaled_copy(seed, monkeypatch):
    monkeypatch.setattr(unit_svm, "_TOL", 1e-9)
    monkeypatch.setattr(unit_svm, "_MAX_ITER", 2000)
    rng = np.random.default_rng(seed)
    dense = (rng.random((80, 40)) * (rng.random((80, 40)) < 0.15)).astype(np.float32)
    dense[0] = 0
    scale = (rng.random(40) * (rng.random(40) < 0.9)).astype(np.float32)
    signs = rng.choice([-1.0, 1.0, 0.0], 80, p=[0.5, 0.3, 0.2])
    coef, intercept = unit_svm.solve(Rows.of(csr_matrix(dense)), scale, signs, 2.0)
    theirs = LinearSVC(C=2.0, intercept_scaling=unit_svm._CONSTANT, tol=1e-9, max_iter=10**5)
    theirs.fit(normalize(dense * scale)[signs != 0], signs[signs != 0])
    assert np.abs(coef).max() > 0.1
    np.testing.assert_allclose(coef, theirs.coef_[0] * scale, atol=1e-3)
    assert intercept == pytest.approx(theirs.intercept_[0], abs=1e-3)


def test_contributions_add_up_and_are_highlighted(fitted):
    text = "Honestly: a <b>WASTE</b> of my time <script>"
    why = fitted.explain(text)
    total = why.intercept + sum(value for _, value in why.contributions)
    assert total == pytest.approx(fitted.decision_function([text])[0], abs=1e-5)
    assert (why.label, why.towards) == ("neg", "pos")
    marked = {text[start:end]: value for start, end, value in why.highlights}
    assert marked["WASTE"] < 0 and "Honestly" not in marked
    assert "".join(piece for piece, _ in why.pieces()) == text
    assert "<script>" not in why._repr_html_() and "[-WASTE]" in why.render()
    assert fitted.explain([""])[0].contributions == []


def test_calibration_recovers_known_odds():
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=(20_000, 3))
    y = (softmax(2 * decisions + [1, 0, -1]).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    slope, offsets = calibrate(decisions, y)
    np.testing.assert_allclose([slope, *offsets], [2, 1, 0, -1], atol=0.07)


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(0)
    y = rng.integers(0, classes, 300)
    p = softmax((rng.normal(size=(300, classes)) + np.eye(classes)[y]).round())  # with ties
    found = measure(y, p if classes > 2 else p[:, 1:] - 0.5)
    auc = roc_auc_score(y, p if classes > 2 else p[:, 1] - 0.5, multi_class="ovr")
    assert found["auc"] == pytest.approx(auc)
    assert found["macro_f1"] == pytest.approx(f1_score(y, p.argmax(axis=1), average="macro"))
