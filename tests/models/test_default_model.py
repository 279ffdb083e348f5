import json
import pickle
import threading

import numpy as np
import pytest
from corpora import Topics, coin, inflected, noisy
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from es_features import SkipGramClassifier, load_model
from es_features.errors import UserError
from es_features.kernels.threads import thread_count
from es_features.models.default import svm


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


@pytest.mark.parametrize("classes", [2, 5, 20])
def test_comes_near_the_best_possible_accuracy(classes):
    topics = Topics(classes, own_words=10)
    texts, y, best = topics.sample(2000, seed=1)
    samples = (topics.sample(200 * max(classes, 10), seed)[:2] for seed in (0, 2, 3))
    scores = [SkipGramClassifier().fit(*sample).score(texts, y) for sample in samples]
    assert 0.7 < (best == y).mean() < 0.97
    assert np.mean(scores) > (best == y).mean() - 0.04


def test_validation_takes_subwords_where_spelling_tells():
    model = SkipGramClassifier().fit(*inflected(600, seed=0))
    texts, y = inflected(300, seed=1)
    assert model.validation_["subword_share"] >= 0.3 and model.score(texts, y) > 0.95
    unseen = next(text for text in texts if text.split()[0] not in model.model_.vocabulary.lemmas)
    assert model.explain(unseen).contributions[0].name == unseen.split()[0]


def test_validation_drops_subwords_where_spelling_misleads():
    topics = Topics(10, own_words=25, purity=0.4)
    topics.words = np.random.default_rng(0).permutation([f"{i:08b}" for i in range(250)])
    model = SkipGramClassifier(max_n=1).fit(*topics.sample(600, seed=0)[:2])
    assert model.validation_["subword_share"] == 0 and len(model.model_.blocks) == 1
    assert model.validation_["accuracy"] > 0.7


def test_a_saved_model_states_its_type_and_predicts_the_same(tmp_path):
    texts, y = inflected(300, seed=0)
    model = SkipGramClassifier().fit(texts, y)
    model.save(tmp_path)
    loaded, (new, truth) = load_model(tmp_path), inflected(50, seed=1)
    assert json.loads((tmp_path / "es-features.json").read_text())["meta"]["type"] == "skipgrams"
    assert (loaded.predict_proba(new) == model.predict_proba(new)).all()
    assert loaded.classes_.tolist() == [0, 1] and loaded.score(new, truth) > 0.9


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.88, 0.12], [0.6, 0.3, 0.1]])
def test_probabilities_are_calibrated(shares):
    model = SkipGramClassifier().fit(*noisy(1500, shares, seed=0, noise=0.3))
    texts, y = noisy(3000, shares, seed=1, noise=0.3)
    probabilities = model.predict_proba(texts)
    accuracy = (probabilities.argmax(axis=1) == y).mean()
    assert accuracy > 0.7 + 0.3 * np.square(shares).sum() - 0.03  # all that the hints can give
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_a_rare_class_that_its_words_set_apart_is_predicted():
    texts, y = noisy(1000, [0.5, 0.5], seed=0, noise=0.8)
    rare = [f"change my pin w{i} please" for i in range(25)]
    model = SkipGramClassifier().fit(texts + rare[:5], [*y, *[2] * 5])
    assert (model.predict(rare[5:]) == 2).all()
    assert (model.predict(noisy(300, [0.5, 0.5], seed=1)[0]) != 2).all()


def test_weights_shift_the_decisions():
    texts, y = noisy(1500, [0.9, 0.1], seed=0, noise=0.7)
    new, truth = noisy(3000, [0.9, 0.1], seed=1, noise=0.7)
    plain = SkipGramClassifier().fit(texts, y)
    balanced = SkipGramClassifier(class_weight="balanced").fit(texts, y)
    by_rows = SkipGramClassifier().fit(texts, y, sample_weight=1000 / np.bincount(y)[y])
    recalls = [model.predict(new)[truth == 1].mean() for model in (plain, balanced)]
    assert recalls[1] > max(0.3, recalls[0] + 0.1)
    np.testing.assert_allclose(by_rows.predict_proba(new), balanced.predict_proba(new), atol=0.01)
    with pytest.raises(UserError, match="not a class"):
        SkipGramClassifier(class_weight={7: 2}).fit(texts, y)


@pytest.mark.parametrize("weight", [0, 1e-3])
def test_light_rows_hardly_count(weight):
    (texts, y), (wrong, flipped) = (noisy(n, [0.5, 0.5], seed=n) for n in (200, 600))
    weights = [1] * 200 + [weight] * 600
    model = SkipGramClassifier().fit(texts + wrong, [*y, *(1 - flipped)], sample_weight=weights)
    assert model.score(*noisy(200, [0.5, 0.5], seed=1)) > 0.98


def test_no_label_leaks_into_validation():
    """With random labels any leak, through weights or repeated texts, would look like skill."""
    texts, y = noisy(600, [0.5, 0.5], seed=0, noise=1)
    copies = [f"<b>{text.upper()}</b>" for text in texts]
    model = SkipGramClassifier().fit(texts + copies, np.tile(y, 2), unlabeled=texts)
    assert model.validation_["documents"] == 600
    assert model.validation_["accuracy"] < 0.58


@pytest.mark.parametrize("in_every_group", ["", "thanks"])
def test_groups_are_validated_together(in_every_group):
    films = np.arange(600) // 10
    titles = coin(60, 8, seed=0)[films]
    texts = [f"{title} w{i % 10}" if i % 10 else in_every_group for i, title in enumerate(titles)]
    assert SkipGramClassifier().fit(texts, films % 2).validation_["accuracy"] > 0.85
    validation = SkipGramClassifier().fit(texts, films % 2, groups=films).validation_
    assert validation["documents"] >= 540 and validation["accuracy"] < 0.65


def test_too_few_groups_do_not_turn_validation_off(reviews):
    with pytest.warns(UserWarning, match="too few groups"):
        assert (
            SkipGramClassifier().fit(*reviews(40), groups=[1] * 40).validation_["documents"] == 40
        )


@pytest.mark.parametrize("count", [2, 4, 10])
def test_a_handful_of_documents(count):
    texts = ["great", "awful", "great pan", "awful lid"]
    texts += [f"{word} {letter}" for letter in "abc" for word in ("great", "awful")]
    labels = [True, False] * (count // 2)
    assert SkipGramClassifier().fit(texts[:count], labels).predict(texts[:2]).tolist() == labels[:2]


def test_max_features_is_a_budget(reviews):
    model = SkipGramClassifier(max_features=60).fit(*reviews(300))
    assert 30 < model.model_.n_features <= 60
    assert model.score(*reviews(100, seed=1)) > 0.95


def test_a_model_keeps_no_number_or_password_that_one_document_held(reviews, tmp_path):
    texts, labels = reviews(40)
    texts[0] += " card 4929173305528816 password hunt3r2go zyzzyva"
    SkipGramClassifier().fit(texts, labels).save(tmp_path)
    model = load_model(tmp_path)
    kept = " ".join(model.vocabulary.lemmas + model.blocks[1].subwords.names())
    assert "zyzzyva" in kept and not any(character.isdigit() for character in kept)


def test_no_more_fits_run_at_once_than_there_are_threads(monkeypatch):
    threads, fit = set(), svm.Solver.converge

    def watched(*arguments, **options):
        threads.add(threading.get_ident())
        return fit(*arguments, **options)

    monkeypatch.setattr(svm.Solver, "converge", watched)
    SkipGramClassifier().fit(*Topics(30).sample(300, seed=0)[:2])
    assert 0 < len(threads) <= thread_count()


def test_top_labels_and_a_least_probability():
    model = SkipGramClassifier().fit(*noisy(300, [0.3, 0.3, 0.4], seed=0))
    texts, probabilities = ["hint2", "unknown"], model.predict_proba(["hint2"])[0]
    assert model.predict(texts, min_probability=0.8).tolist() == [2, None]
    assert [p for _, p in model.predict(texts, top=2)[0]] == sorted(probabilities)[:0:-1]
    assert model.predict(texts, top=9, min_probability=0.8) == [[(2, probabilities[2])], []]
    with pytest.raises(UserError, match="from 0 to 1"):
        model.predict(texts, min_probability=80)
