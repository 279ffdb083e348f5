"""Intervals that cover, and inputs that must not bend a model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from corpora import noisy
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer

from es_features import SkipGramClassifier, SkipGramRegressor, load_model
from es_features.errors import UserError
from es_features.models.default.validation import HeldOut
from es_features.models.intervals import Ratio, compare, interval
from es_features.models.targets import Holdout, Targets
from es_features.models.tasks import Classes

SCORES = {
    "accuracy": lambda rng, n: Ratio(1.0 * (rng.random(n) < 0.9), np.ones(n)),
    "micro F1": lambda rng, n: Ratio(1.0 * rng.binomial(b := rng.integers(1, 6, n), 0.6), 1.0 * b),
    "RMSE": lambda rng, n: Ratio(rng.normal(size=n) ** 2, np.ones(n), is_root=True),
}


@pytest.mark.parametrize("name", SCORES)
def test_intervals_cover_the_true_score_95_times_in_100(name):
    rng, draw = np.random.default_rng(0), SCORES[name]
    truth = draw(rng, 10**6).value
    low, high = np.transpose([interval(draw(rng, 150)) for _ in range(1000)])
    assert 0.925 < ((low <= truth) & (truth <= high)).mean() < 0.975
    p_values = [compare(draw(rng, 150), draw(rng, 150))["p_value"] for _ in range(300)]
    assert 0.005 < np.mean(np.array(p_values) < 0.05) < 0.08


def test_rows_that_go_wrong_by_the_group_widen_the_interval():
    groups = np.repeat(np.arange(1, 21, dtype=np.uint64), 50)
    score = Ratio(1.0 * (groups > 4), np.ones(1000))
    assert np.ptp(interval(score, groups)) > 5 * np.ptp(interval(score))


@pytest.mark.parametrize("task", ["classes", "many classes", "tags", "numbers"])
def test_the_order_of_the_rows_does_not_matter(task):
    texts, y = noisy(300, [0.05] * 20 if task == "many classes" else [0.5, 0.3, 0.2], 0, 0.3)
    texts = np.array([*texts, *texts[:20], "", ""])
    y, order = np.append(y, y[20:42]), np.random.default_rng(0).permutation(len(texts))
    labels = pd.Series([[f"t{v}", "all"][: v + 1] for v in y] if task == "tags" else y)
    weights, more = 1.0 + np.arange(len(y)) % 3, noisy(300, [0.5, 0.3, 0.2], 1)[0]
    estimator = SkipGramRegressor if task == "numbers" else SkipGramClassifier
    first = estimator().fit(texts, labels, sample_weight=weights, unlabeled=more)
    second = estimator().fit(
        texts[order], labels[order], sample_weight=weights[order], unlabeled=more[::-1]
    )
    np.testing.assert_array_equal(first.model_.decide(more), second.model_.decide(more))


def test_a_row_of_weight_zero_leaves_the_range_alone():
    texts, y = noisy(300, [0.3, 0.3, 0.4], seed=0)
    model = SkipGramRegressor().fit([*texts, "odd"], [*y, 1e6], sample_weight=[1] * 300 + [0])
    wanted = SkipGramRegressor().fit(texts, y).predict(texts)
    assert model.model_.task.high == 2
    np.testing.assert_allclose(model.predict(texts), wanted, atol=0.01)


@pytest.mark.parametrize("row", range(3))
def test_one_huge_weight_leaves_probabilities_calibrated(row):
    (texts, y), (new, truth) = (noisy(n, [0.5, 0.5], seed=n, noise=0.4) for n in (1000, 3000))
    weights = np.where(np.arange(1000) == row, 1e5, 1)
    model = SkipGramClassifier().fit(texts, y, sample_weight=weights)
    assert (accuracy := model.score(new, truth)) > 0.76
    assert model.predict_proba(new).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_copies_of_one_text_do_not_spread_its_tag():
    (texts, y), (new, _) = (noisy(n, [0.6, 0.37, 0.03], seed=n, noise=0.3) for n in (1500, 500))
    tags = [[f"t{v}"] for v in y]
    plain = SkipGramClassifier().fit(texts, tags).predict(new)
    model = SkipGramClassifier().fit(texts + ["[deleted]"] * 300, tags + [["t2"]] * 300)
    assert sum(a != b for a, b in zip(plain, model.predict(new), strict=True)) < 15
    assert model.predict(["[deleted]"]) == [["t2"]]


def test_arguments_after_y_need_their_names(reviews):
    with pytest.raises(TypeError):
        SkipGramClassifier().fit(*reviews(20), np.ones(20))


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, tuple])
def test_lists_of_zeros_and_ones_are_an_indicator_matrix(reviews, wrap):
    texts, labels = reviews(100)
    y = [[0, 1] if label == "pos" else [1, 0] for label in labels]
    assert SkipGramClassifier().fit(texts, wrap(y)).predict(texts).tolist() == y


@pytest.mark.parametrize("given", [{"text": ["bad"]}, {"bad"}, 5, None, [None], np.array("bad")])
def test_what_is_no_collection_of_texts_is_refused(reviews, given):
    with pytest.raises(UserError):
        SkipGramClassifier().fit(*reviews(20)).predict(given)


def test_a_true_tag_that_the_model_lacks_is_a_mistake(reviews):
    texts, labels = reviews(100)
    model = SkipGramClassifier().fit(texts, [[label] for label in labels])
    assert model.score(texts, [[label] for label in labels]) > 0.95
    assert model.score(texts, [[label, "new"] for label in labels]) == 0


def test_a_loaded_model_works_frozen(reviews, tmp_path):
    (texts, labels), (new, truth) = reviews(100), reviews(60, seed=1)
    (fitted := SkipGramClassifier().fit(texts, labels)).save(tmp_path)
    found = [
        CalibratedClassifierCV(FrozenEstimator(model)).fit(new, truth).predict_proba(new)
        for model in (fitted, load_model(tmp_path))
    ]
    np.testing.assert_array_equal(*found)
    assert get_scorer("roc_auc")(FrozenEstimator(load_model(tmp_path)), new, truth) > 0.95


@pytest.mark.parametrize(("positives", "follows"), [(38, False), (57, True)])
def test_few_random_rows_move_the_class_shares_only_beyond_chance(positives, follows):
    rng, picked = np.random.default_rng(0), np.arange(300) >= 60
    y = np.append(np.arange(60) < positives, np.arange(240) % 2).astype(int)
    targets = Targets.of(Classes, y.tolist(), np.arange(1, 301, dtype=np.uint64), picked=picked)
    held_out = HeldOut.enough(targets, Holdout())
    raw = (0.1 * (2 * y - 1) + 0.3 * rng.normal(size=300))[held_out.rows, None].astype("f")
    offset = held_out.calibrate(raw).offset[0]
    assert offset > 0.8 if follows else abs(offset) < 0.15


def test_a_few_picked_rows_calibrate_as_random_ones_do():
    y, hashes = np.arange(300) % 2, np.arange(1, 301, dtype=np.uint64)
    slopes = []
    for count in (0, 3):
        targets = Targets.of(Classes, y.tolist(), hashes, picked=np.arange(300) < count)
        held_out = HeldOut.enough(targets, Holdout())
        raw = (y - 0.5 + np.random.default_rng(0).normal(size=300))[held_out.rows, None]
        slopes.append(held_out.calibrate(raw.astype("f")).slope[0])
    assert slopes[1] == pytest.approx(slopes[0])
