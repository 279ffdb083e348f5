"""The warning that new documents are unlike the training set."""

import numpy as np
import pytest

from es_features import SkipGramClassifier, SkipGramRegressor, load_model
from es_features.pipeline import drift
from es_features.pipeline.drift import DriftMonitor


def sample(count, seed, known=1.0, telling=True):
    """Texts with a long tail of rare words. Of their words, the share `known` is of that kind."""
    rng, labels = np.random.default_rng(seed), ["a", "b"] * (count // 2)

    def word():
        letters = "".join(chr(97 + int(digit)) for digit in str(rng.zipf(1.3)))
        return f"{'q' if rng.random() < known else 'z'}{letters}x"

    def text(label):
        clue = [f"clue{label}" if rng.random() < 0.9 else "none"] * telling
        return " ".join([word() for _ in range(8)] + clue)

    return list(map(text, labels)), labels


@pytest.fixture(scope="module")
def model():
    return SkipGramClassifier().fit(*sample(2000, seed=0)).model_


@pytest.fixture
def warnings(monkeypatch):
    monkeypatch.setattr(drift.log, "warning", lambda _, line: found.append(line))
    return (found := [])


def judge(model, *batches):
    monitor = DriftMonitor(model)
    for batch in batches:
        np.testing.assert_array_equal(monitor.decide(batch), model.decide(batch))
    monitor.report()


def test_the_remembered_figures_are_those_of_new_documents(model):
    texts, known = sample(2000, seed=1)[0], set(model.vocabulary.lemmas)
    unknown = np.mean([word not in known for text in texts for word in text.split()])
    assert unknown > 0.05 and model.usual.unknown.mean == pytest.approx(unknown, abs=0.015)
    sure = model.predict_proba(texts).max(axis=1).mean()
    assert model.usual.probability.mean == pytest.approx(sure, abs=0.03)


def test_batches_of_usual_documents_raise_no_alarm(model, warnings):
    for seed, size in enumerate([2, 10, 30, 50, 100] * 20 + [3000]):
        judge(model, sample(size, seed + 1)[0])
    judge(model, sample(28, 1, known=0)[0])  # too few to judge
    judge(model, [], [""] * 5)
    # A sorted file is judged as a whole, though its start is sampled most densely.
    judge(model, sample(1000, 1, known=0.5)[0], sample(20_000, 2)[0])
    assert not warnings


def test_either_figure_raises_one(model, warnings):
    judge(model, sample(200, 1, known=0.6)[0])
    judge(model, sample(200, 1, telling=False)[0])
    assert [("unknown" in line, "probability" in line) for line in warnings] == [
        (True, False),
        (False, True),
    ]


def test_a_long_run_warns_each_time_that_it_turns_unusual(model, warnings):
    monitor, counts = DriftMonitor(model), []
    for seed, known in enumerate([1, 0, 0, 1, 0]):
        monitor.decide(sample(1000, seed + 1, known)[0])
        monitor.report()
        counts.append(len(warnings))
    assert counts == [0, 1, 1, 1, 2]


def test_predict_says_so_in_one_line(cli, table, tmp_path):
    texts, labels = sample(400, seed=0)
    fitted = SkipGramRegressor(text="text").fit(
        [{"text": t} for t in texts], list(map(ord, labels))
    )
    fitted.save(tmp_path / "model")
    assert load_model(tmp_path / "model").usual == fitted.model_.usual
    for known, count in [(1, 0), (0.3, 1)]:
        file = table(tmp_path / "new.csv", text=sample(100, 1, known)[0])
        assert cli("predict", tmp_path / "model", file).err.count("warning: These") == count
