"""A real sentence encoder, as a teacher and as a block. It is downloaded on the first run."""

import json
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from huggingface_hub import try_to_load_from_cache

from es_features import SkipGramClassifier, SkipGramRegressor, load_model
from es_features.analysis.encoder import ENGLISH, Encoder
from es_features.errors import UserError

WORDS = {
    "animal": "dog cat horse sheep rabbit tiger lion wolf zebra monkey camel goat fox otter deer "
    "donkey giraffe leopard panda badger",
    "fruit": "apple pear peach plum banana cherry mango lemon grape melon apricot papaya lime fig "
    "strawberry raspberry pineapple coconut nectarine blueberry",
    "vehicle": "car truck bus tram bicycle scooter tractor van taxi lorry motorbike jeep limousine "
    "ambulance minivan sedan moped trailer wagon coach",
}
FRAMES = ["look at that {}", "I like the {}", "a {} again", "where is my {}", "such a big {}"]
FRAMES += ["one more {}", "the {} is here", "what a {}"]


def sample(words, frames=FRAMES):
    rows = [(f.format(w), n) for n, ws in WORDS.items() for w in ws.split()[words] for f in frames]
    random.Random(0).shuffle(rows)
    return tuple(map(list, zip(*rows, strict=True)))


# The labeled texts share no telling word with the others, so only meaning can carry over.
LABELED = sample(slice(8), ["this {}", "that {}"])
POOL, NEW = sample(slice(20))[0], sample(slice(8, 20), ["they sold a {}"])


@pytest.fixture(scope="module")
def kept():
    return SkipGramClassifier(encoder=ENGLISH, keep_encoder=True).fit(*sample(slice(8), ["a {}"]))


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {"text": LABELED[0] + POOL, "label": LABELED[1] + [None] * len(POOL)}
    pl.DataFrame(columns).write_csv("train.csv")
    pl.DataFrame({"text": POOL}).write_csv("bare.csv")
    return tmp_path


def test_a_student_learns_what_only_the_encoder_knew(tmp_path):
    # One text for each word, or validation would find that the labels alone are enough.
    labeled = sample(slice(8), ["this {}"])
    assert SkipGramClassifier().fit(*labeled, unlabeled=POOL).score(*NEW) < 0.7
    model = SkipGramClassifier(encoder=ENGLISH).fit(*labeled, unlabeled=POOL)
    assert model.score(*NEW) > 0.9
    model.save(tmp_path)
    script = "import sys, es_features; es_features.load_model(sys.argv[1]).predict(['a fox']); "
    script += "assert not {'torch', 'huggingface_hub'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_it_teaches_tags_and_numbers():
    texts, names = sample(slice(10), ["this {}"])
    new, truth = sample(slice(10, 20), ["they sold a {}"])
    tags, number = (lambda n: [n] + ["alive"] * (n != "vehicle")), list(WORDS).index
    tagger = SkipGramClassifier(encoder=ENGLISH).fit(texts, [*map(tags, names)], unlabeled=POOL)
    assert tagger.score(new, [*map(tags, truth)]) > 0.7
    model = SkipGramRegressor(encoder=ENGLISH).fit(texts, [*map(number, names)], unlabeled=POOL)
    assert model.score(new, [*map(number, truth)]) > 0.6


def test_no_held_out_label_reaches_a_pseudo_label():
    """Labels that follow nothing can only be predicted through a leak."""
    y = np.random.default_rng(0).integers(0, 2, 240)
    model = SkipGramClassifier(encoder=ENGLISH, keep_encoder=True)
    assert model.fit(POOL[:240], y, unlabeled=POOL).validation_["accuracy"] < 0.6


def test_an_encoder_that_cannot_help_gets_little_weight():
    """The label turns on one word, which hardly moves a sentence's vector."""
    y = np.arange(len(POOL)) % 2
    texts = [
        f"{text} {'the a' if label else 'a the'} end" for text, label in zip(POOL, y, strict=True)
    ]
    model = SkipGramClassifier(encoder=ENGLISH).fit(texts[:150], y[:150], unlabeled=texts[150:])
    assert model.validation_["encoder"]["share"] <= 0.3 and model.score(texts, y) == 1


def test_names_alone_give_a_model():
    model = SkipGramClassifier(encoder=ENGLISH, classes=list(WORDS)).fit(POOL)
    assert model.score(*NEW) > 0.9 and model.validation_["accuracy"] is None
    with pytest.raises(UserError, match=r"model\.encoder"):
        SkipGramClassifier(classes=list(WORDS)).fit(POOL)


def test_descriptions_help_without_an_encoder():
    texts, names = sample(slice(2), ["this {}"])
    model = SkipGramClassifier(classes={name.upper(): words for name, words in WORDS.items()})
    assert SkipGramClassifier().fit(texts, names, unlabeled=POOL).score(*NEW) < 0.6
    assert model.fit(texts, names, unlabeled=POOL).score(*NEW) > 0.85
    assert model.classes_.tolist() == list(WORDS)


def test_with_no_unlabeled_text_it_refuses_to_teach():
    with pytest.raises(UserError, match="keep_encoder"):
        SkipGramClassifier(encoder=ENGLISH).fit(*LABELED)


def test_a_kept_encoder_is_saved_and_explains_by_word(kept, tmp_path):
    assert kept.score(*NEW) > 0.9
    kept.save(tmp_path)
    wanted = kept.predict_proba(NEW[0])
    for copy in (load_model(tmp_path), pickle.loads(pickle.dumps(kept))):
        np.testing.assert_allclose(copy.predict_proba(NEW[0]), wanted, atol=1e-6)
    assert kept.explain("They sold a giraffe!").contributions[0].name == "giraffe"
    for text in ("They sold a <b>giraffe</b>, didn't they?", "", "\ud83d", "a fox " * 400):
        why = kept.explain(text)
        for parts in (why.contributions, why.highlights + why.keywords):
            assert why.intercept + sum(p.value for p in parts) == pytest.approx(
                why.decision, abs=1e-3
            )


@pytest.fixture
def folder(tmp_path):
    Encoder.named(ENGLISH)
    return shutil.copytree(
        Path(try_to_load_from_cache(ENGLISH, "modules.json")).parent, tmp_path / "e"
    )


def test_another_revision_is_refused(folder, tmp_path):
    SkipGramClassifier(encoder=folder, keep_encoder=True).fit(*LABELED).save(tmp_path / "model")
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    command = [sys.executable, "-m", "es_features", "explain", tmp_path / "model", "a fox"]
    assert "has changed" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_model_s_own_code_is_never_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Module: ...")
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(
        json.dumps([*modules[:-1], modules[-1] | {"type": "own.Module"}])
    )
    with pytest.raises(UserError, match="code of its own"):
        SkipGramClassifier(encoder=folder, keep_encoder=True).fit(*LABELED)
    assert not (tmp_path / "ran").exists()


def test_a_second_run_encodes_nothing_and_clean_removes_the_vectors(cli, job):
    (job / "train.csv").chmod(0o600)
    assert "an encoder as teacher" in cli("run", "--train", "train.csv").out
    first = cli("run", "--train", "train.csv", model__encoder=ENGLISH)
    assert "encoder: encoding" in first.err
    assert (job / "out/vectors").stat().st_mode == (job / "out/index").stat().st_mode & ~0o77
    again = cli("train", model__encoder=ENGLISH, model__keep_encoder="true")
    assert "encoding" not in again.err and "The model keeps" in again.out
    cli("clean")
    assert not (job / "out/vectors").exists()


def test_a_run_on_names_alone_prints_no_score(cli, job):
    settings = {"model__encoder": "all-MiniLM-L6-v2", "data__classes": list(WORDS)}
    shown = cli("run", "--train", "bare.csv", **settings).out
    assert "no score" in shown and "Accuracy" not in shown and "Strongest for fruit" in shown
    assert load_model("out").score(*NEW) > 0.9
    assert "model     fresh" in cli("status", "out").out
    assert cli("report", "out").out.strip() == "out/report.html"


def test_it_says_what_long_texts_lose(cli, table, job):
    file = table(job / "long.csv", text=["fox " * 510, "pear"], label=["animal", "fruit"])
    said = cli("run", "--train", file, model__encoder=ENGLISH, model__keep_encoder="true").err
    assert "first 256 tokens. About 50% of the texts are longer, and it misses 50%" in said
