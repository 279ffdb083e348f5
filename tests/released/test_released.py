"""What each release stored still opens, and gives that release's answers. See record.py."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.sparse import load_npz

from es_features import load_model
from es_features.analysis.settings import RULES_VERSION
from es_features.store.model import model_folder
from es_features.store.versions import stamp

RULES = {"180afdc": 1, "8392caf": 2}  # the token rules of each release
MODELS = [(release, name) for release in RULES for name in ("out", "three", "linear", "baseline")]
MODELS += [("8392caf", "tags"), ("8392caf", "numbers")]


@pytest.fixture(params=RULES)
def release(request):
    return request.param


@pytest.fixture(autouse=True)
def answers(release, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("answers.json").read_text())


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_a_model_keeps_its_predictions(cli, answers, name):
    model, texts, wanted = load_model(name), answers["texts"], answers[name]
    if name == "numbers":
        np.testing.assert_allclose(model.predict(texts), wanted["labels"], atol=1e-5)
    else:
        assert list(model.predict(texts)) == wanted["labels"]
        np.testing.assert_allclose(model.predict_proba(texts), wanted["probabilities"], atol=1e-5)
    printed = cli("predict", name, "new.csv").out
    now, then = (pl.read_csv(io.StringIO(table)) for table in (printed, wanted["predict"]))
    assert_frame_equal(now, then)
    if name in ("out", "three", "linear"):
        assert cli("explain", name, texts[1]).out.startswith(wanted["labels"][1])
    elif name != "baseline":
        assert "worse" in cli("explain", name, texts[1]).out.lower()


@pytest.mark.parametrize("release", ["8392caf"])
def test_a_model_has_the_version_that_its_release_wrote_into_indices():
    wanted = {
        ("out", None): "d912bff47710c373",
        ("out", 0.5): "6bcc266aa3b9de92",
        ("three", None): "103436ba67521230",
        ("baseline", None): "05a4ee120ec1039c",
    }
    for (name, min_probability), version in wanted.items():
        assert stamp(model_folder(Path(name)), None, min_probability).version == version


def test_search_and_transform_give_the_same(cli, answers):
    assert cli("search", "playing nicely", "--out", "out").out == answers["search"]
    cli("transform", "out", "new.csv", "--out", "again")
    now, then = (load_npz(f"{name}/matrix.npz").toarray() for name in ("again", "matrix"))
    assert then.any()
    np.testing.assert_allclose(now, then, atol=1e-6)


def test_status_and_report_read_the_old_folder(cli, release):
    states = dict(line.split()[:2] for line in cli("status", "out").out.splitlines())
    assert [states[name] for name in ("index", "scores", "features")] == ["fresh"] * 3
    # A model is stale once a newer trainer would fit another one.
    assert states["model"] == "stale"  # today's trainer would fit another
    Path("out/report.html").unlink()
    cli("report", "out")
    assert {"180afdc": "playe", "8392caf": "play"}[release] in Path("out/report.html").read_text()


@pytest.mark.parametrize("settings", [{}, {"model__max_features": 50}, {"model__C": 10}])
def test_training_on_the_old_scores_keeps_their_rules(cli, release, answers, settings):
    cli("train", "--train", "two.csv", "--out", "out", **settings)
    model = load_model("out")
    assert model.analysis["rules"] == RULES[release]
    assert model.predict(answers["texts"][:2]).tolist() == ["good", "bad"]
    assert cli("report", "out").out.strip() == "out/report.html"


def test_a_new_run_replaces_the_old_folder(cli):
    cli("run", "--train", "two.csv", "--out", "out")
    assert load_model("out").analysis["rules"] == RULES_VERSION
