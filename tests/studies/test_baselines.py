import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB

from es_features import load_model
from es_features.models.settings import BASELINES
from es_features.models.tasks import Classes
from es_features.store.model import save_model
from es_features.studies import baselines


@pytest.mark.parametrize("kind", BASELINES)
def test_a_saved_baseline_predicts_as_scikit_learn_does(kind, reviews, tmp_path):
    (texts, labels), (new, _) = reviews(200), reviews(60, seed=1)
    y = np.array(labels) == "pos"
    model = baselines.fit_baseline(kind, texts, y.astype(int), Classes(["neg", "pos"]), [])
    x, x_new = (model.features(baselines._count(t, model.terms)).toarray() for t in (texts, new))
    peer = GaussianNB() if kind == "afinn-sum" else RandomForestClassifier(random_state=0)
    expected = peer.fit(x, y).predict_proba(x_new)
    save_model(model, tmp_path)
    assert np.ptp(expected[:, 1]) > 0.5
    np.testing.assert_allclose(load_model(tmp_path).predict_proba(new), expected, atol=1e-5)


def test_counts_whole_words_and_phrases():
    texts = ["Badminton? Bad, BAD.<br />Can't stand it", "", "stand cant"]
    counts = baselines._count(texts, ["bad", "cant stand", "absent"])
    assert counts.toarray().tolist() == [[2, 1, 0], [0, 0, 0], [0, 0, 0]]


def test_ndsi_ranks_telling_words_and_unlabeled_text_counts_towards_idf():
    texts, y = ["the dull dull movie 10", "the superb movie"] * 2, np.array([0, 1, 0, 1])
    model = baselines.fit_baseline("ndsi", texts, y, Classes(["neg", "pos"]), ["dull"] * 4)
    assert model.terms == ["dull", "superb", "movie"]
    np.testing.assert_allclose(model.arrays["factor"], np.log([8 / 6, 8 / 2, 8 / 4]))
