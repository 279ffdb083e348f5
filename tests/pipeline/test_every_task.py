"""Classes, tags and numbers through the commands."""

import io
import json
import random

import numpy as np
import polars as pl
import pytest

from es_features import SkipGramClassifier, SkipGramRegressor, load_model

TASKS = {
    "multiclass": lambda text: "late" if "lid" in text else "bad" if "waste" in text else "other",
    "multilabel": lambda text: [tag for tag in ("clean", "waste") if tag in text],
    "regression": lambda text: 3.0 + 2 * ("value" in text) - 1.5 * ("waste" in text),
}


@pytest.fixture(params=TASKS)
def task(request, cli, reviews, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in {"train": 300, "test": 100, "more": 400}.items():
        texts = [
            f"{text} {name}wastes"[: len(text) + i % 12]
            for i, text in enumerate(reviews(count, count)[0])
        ]
        labels, weights = list(map(TASKS[request.param], texts)), 1.0 + np.arange(count) % 3
        pl.DataFrame({"text": texts, "label": labels, "w": weights}).write_parquet(
            f"{name}.parquet"
        )
    settings = {"data__task": request.param, "data__weight": "w", "data__unlabeled": "more.parquet"}
    shown = cli("run", "--train", "train.parquet", "--test", "test.parquet", **settings).out
    assert "Always guessing" in shown
    return request.param


#: For each task, the labels of a document about the first topic and about the second.
TOPICS = {"multiclass": ["a", "b"], "multilabel": [["a"], ["b"]], "regression": [1.0, 5.0]}


def about(topics, words, seed=0):
    """For each topic, a text of six words out of its `words`. Topics share no word."""
    rng = random.Random(seed)
    # Scrambled, so that no part of a word gives its topic away.
    spelled = [f"{number:x}" for number in random.Random(0).sample(range(16**8), 2 * words)]
    return [" ".join(rng.sample(spelled[topic::2], 6)) for topic in topics]


def run_on_topics(cli, folder, task, texts, labels, **settings):
    pl.DataFrame({"text": texts, "label": labels}).write_parquet(folder / "a.parquet")
    return cli("run", "--train", folder / "a.parquet", "--out", folder, data__task=task, **settings)


@pytest.mark.parametrize("task_name", TOPICS)
def test_unlabeled_texts_are_used_when_they_teach_new_words(cli, table, tmp_path, task_name):
    texts, labels = about([0, 1] * 50, 800), TOPICS[task_name] * 50
    more = table(tmp_path / "more.csv", text=about([0, 1] * 1500, 800, seed=1))
    shown = run_on_topics(cli, tmp_path, task_name, texts, labels, data__unlabeled=more).out
    assert "Also learned from" in shown and "of 3,000 unlabeled documents" in shown
    # Only the unlabeled texts can have taught the words of these texts.
    labeled = {word for text in texts for word in text.split()}
    new = [
        " ".join(sorted(set(text.split()) - labeled)) for text in about([0, 1] * 100, 800, seed=2)
    ]
    decisions = load_model(tmp_path).decide(new)[:, -1]
    assert (decisions[1::2] > decisions[::2]).mean() > 0.9


@pytest.mark.parametrize("task_name", TOPICS)
def test_unlabeled_texts_are_left_out_when_they_mislead(cli, table, tmp_path, task_name):
    texts, labels = about([0, 1] * 50, 250), TOPICS[task_name] * 50
    # Each text repeats one labeled text of a topic, and then mixes in words of the other topic.
    others = about([1, 0] * 750, 250, seed=1)
    mixed = [f"{texts[i % 10]} {texts[i % 10]} {other}" for i, other in enumerate(others)]
    more = table(tmp_path / "more.csv", text=mixed)
    shown = run_on_topics(cli, tmp_path, task_name, texts, labels, data__unlabeled=more).out
    assert "Left out 1,500 unlabeled documents, as validation showed no gain" in shown


@pytest.mark.parametrize("task_name", TOPICS)
def test_audit_puts_planted_mistakes_first(cli, tmp_path, task_name):
    texts, right = about([0, 1] * 100, 20), TOPICS[task_name] * 100
    labels = [right[row + 1] if row in (10, 51) else right[row] for row in range(200)]
    run_on_topics(cli, tmp_path, task_name, texts, labels)
    cli("audit", tmp_path, "--top", 2, "--output", tmp_path / "suspects.parquet")
    found = pl.read_parquet(tmp_path / "suspects.parquet").sort("id")
    assert found.columns == ["id", "label", "suggested", "probability", "text"]
    assert found.select("id", "label", "text").rows() == [
        (str(row), labels[row], texts[row]) for row in (10, 51)
    ]
    wanted = [right[10], right[51]]
    is_numeric = task_name == "regression"
    assert found["suggested"].to_list() == (pytest.approx(wanted, abs=1) if is_numeric else wanted)


def test_the_command_line_and_the_estimator_give_one_model(task):
    train, test, more = (pl.read_parquet(f"{name}.parquet") for name in ("train", "test", "more"))
    estimator = SkipGramRegressor() if task == "regression" else SkipGramClassifier()
    estimator.fit(train["text"], train["label"], sample_weight=train["w"], unlabeled=more["text"])
    assert estimator.score(test["text"], test["label"]) > 0.8
    ours, theirs = (model.decide(test["text"]) for model in (load_model("out"), estimator.model_))
    np.testing.assert_array_equal(ours, theirs)


def test_evaluate_and_predict_agree_with_the_run(task, cli, tmp_path):
    stored = json.loads((tmp_path / "out/metrics.json").read_text())
    again = json.loads(cli("evaluate", "out", "test.parquet", "--json").out)
    assert again.keys() == stored.keys()
    for name in {"accuracy", "auc", "macro_f1", "micro_f1", "rmse", "mae"} & stored.keys():
        assert again[name] == pytest.approx(stored[name], abs=1e-6)
    assert "on 100 test documents" in cli("evaluate", "out", "test.parquet").out
    cli("predict", "out", "test.parquet", "--output", "labels.parquet")
    found = pl.read_parquet("labels.parquet")["label"].to_list()
    wanted = list(load_model("out").predict(pl.read_parquet("test.parquet")["text"]))
    assert found == (pytest.approx(wanted) if task == "regression" else wanted)
    assert "waste" in cli("explain", "out", "a waste of time").out
    cli("report", "out")


def test_runners_up_and_a_threshold(cli, finished, table, tmp_path):
    file = table(tmp_path / "new.csv", text=["a waste of time, it broke quickly", "?"])
    both = pl.read_csv(io.StringIO(cli("predict", finished, file, "--top", 5).out))
    assert both.columns == ["id", "label", "probability", "label_2", "probability_2"]
    assert both.select("label", "label_2").row(0) == ("neg", "pos")
    sure = pl.read_csv(io.StringIO(cli("predict", finished, file, "--min-probability", 0.95).out))
    assert sure["label"].to_list() == ["neg", None]
    assert not cli("predict", finished, file, "--min-probability", 95, code=1).out


def test_evaluate_counts_a_class_that_training_never_saw(cli, finished, table, tmp_path):
    file = table(
        tmp_path / "new.csv", text=["great value", "lost parcel"], label=["POS", "delivery"]
    )
    found = json.loads(cli("evaluate", finished, file, "--json").out)
    assert found["accuracy"] == 0.5 and found["per_class"]["delivery"]["support"] == 1
    assert "delivery (1)" in cli("evaluate", finished, file).out


def test_audit_finds_swapped_labels(cli, reviews, table, tmp_path):
    texts, labels = reviews(300)
    labels[10], labels[51], labels[200] = "pos", "neg", "nge"
    file = table(tmp_path / "a.csv", text=texts, label=labels)
    cli("run", "--train", file, "--out", tmp_path / "out", data__test_share=0)
    found = pl.read_csv(io.StringIO(cli("audit", tmp_path / "out", "--top", 3).out)).sort("id")
    assert found.drop("probability").rows() == [
        (row, labels[row], right, texts[row])
        for row, right in ((10, "neg"), (51, "pos"), (200, "neg"))
    ]


def test_audit_refuses_rows_that_fill_only_one_fold(cli, table, tmp_path):
    rows = {"text": "bebcd", "label": "xxxyy", "group": [1, 1, 2, 3, 3]}
    file = table(tmp_path / "a.csv", **rows)
    cli("run", "--train", file, "--out", tmp_path, data__test_share=0, data__group="group")
    assert "too few" in cli("audit", tmp_path, code=1).err


@pytest.mark.parametrize("kind", [int, float, bool])
def test_a_model_of_a_file_scores_labels_as_a_program_holds_them(cli, reviews, tmp_path, kind):
    texts, labels = reviews(100)
    y = [kind(label == "pos") for label in labels]
    pl.DataFrame({"text": texts, "label": y}).write_csv(tmp_path / "a.csv")
    cli("run", "--train", tmp_path / "a.csv", "--out", tmp_path / "out")
    assert load_model(tmp_path / "out").score(texts, y) > 0.9
