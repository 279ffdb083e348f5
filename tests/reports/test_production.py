"""Versions, the previous model, replacing a served model, and its metrics."""

import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Event

import httpx
import pytest
from page_parts import in_process, serving
from prometheus_client.parser import text_string_to_metric_families

from es_features import SkipGramClassifier, SkipGramRegressor, load_model
from es_features.service import metrics
from es_features.service.served import Watcher
from es_features.store import folder
from es_features.store.model import model_folder, save_model
from es_features.store.versions import stamp

TEXTS = ["a waste of my time", "great value"]


def version(path, *options):
    return stamp(model_folder(path), *options).version


@pytest.fixture(scope="module")
def models(reviews):
    return [SkipGramClassifier().fit(*reviews(60, seed)).model_ for seed in range(3)]


def test_four_clients_see_no_error_while_the_model_is_replaced(models, tmp_path):
    path, wanted, done = tmp_path / "model", {}, Event()
    for model in reversed(models):
        save_model(model, path)
        wanted[version(path)] = model.predict_proba(TEXTS).max(axis=1).tolist()
    assert len(set(map(tuple, wanted.values()))) == 3

    def ask(endpoint):
        seen = set()
        with httpx.Client(base_url=client.base_url, timeout=60) as own:
            while not done.wait(0.01):
                reply = own.post(endpoint, json={"texts": TEXTS}).raise_for_status()
                seen.add(named := reply.headers["Model-Version"])
                assert [answer["version"] for answer in reply.json()] == [named] * 2
                assert [a["probability"] for a in reply.json()] == pytest.approx(wanted[named])
        return seen

    with serving(path, "--watch") as client, ThreadPoolExecutor(4) as pool:
        clients = pool.map(ask, ["/predict", "/explain"] * 2)
        try:
            for turn in range(1, 21):
                if turn % 2:
                    save_model(models[turn % 3], path)
                else:  # as `cp` does it: over the old files, one at a time
                    save_model(models[turn % 3], tmp_path / "next")
                    shutil.copytree(tmp_path / "next", path, dirs_exist_ok=True)
                deadline = time.monotonic() + 60
                while client.get("/model").json()["version"] != version(path):
                    assert time.monotonic() < deadline
                    time.sleep(0.05)
        finally:
            done.set()
        assert list(clients) == [wanted.keys()] * 4


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = [sample for family in families for sample in family.samples]
    return {(s.name.removeprefix("es_features_"), *s.labels.values()): s.value for s in found}


def test_a_damaged_or_missing_model_leaves_the_old_one_serving(models, tmp_path):
    save_model(models[0], path := tmp_path / "model")
    client = in_process(path, watcher := Watcher(path))
    before = client.post("/predict", json={"texts": TEXTS}).json()
    save_model(models[1], path)
    file = max(path.iterdir(), key=lambda file: file.stat().st_size)
    whole = file.read_bytes()
    for damage in (lambda: file.write_bytes(whole[:-8]), lambda: path.rename(tmp_path / "away")):
        damage()
        watcher.look()
        assert client.post("/predict", json={"texts": TEXTS}).json() == before
        assert samples(client)["model_refused",] == 1
    (tmp_path / "away").rename(path)
    file.write_bytes(whole)
    watcher.look()
    assert client.get("/model").json()["version"] == version(path) != before[0]["version"]
    assert samples(client)["model_refused",] == 0


def test_metrics_count_the_work_and_hold_no_text(finished, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_LABELS", 2)
    client = in_process(finished)
    answers = client.post("/predict", json={"texts": [*TEXTS, "hunter2 waste of time"]}).json()
    client.post("/predict", json={"texts": [""], "min_probability": 1})
    client.post("/predict", json={"hunter2": 1})
    client.get("/hunter2")
    found = samples(client)
    assert found["requests_total", "/predict"] == found["request_seconds_count", "/predict"] == 3
    assert found["errors_total", "/predict", "422"] == found["errors_total", "(other)", "404"] == 1
    assert [found["answers_total", label] for label in ("neg", "pos", "(other)")] == [2, 1, 1]
    assert found["probability_count",] == 4
    assert found["probability_bucket", "0.7"] == 1 + sum(a["probability"] < 0.7 for a in answers)
    text = client.get("/metrics").text
    assert "hunter2" not in text and version(finished) in text


def test_metrics_count_each_tag_and_rounded_numbers(reviews, tmp_path):
    texts, labels = reviews(200)
    tags = [["bad", "late"] * (label == "neg") for label in labels]
    SkipGramClassifier().fit(texts, tags).save(tmp_path / "tags")
    SkipGramRegressor().fit(texts, [5 - 2 * len(given) for given in tags]).save(tmp_path / "stars")
    for name, pattern in {"tags": r"\(none\) bad late", "stars": r"[12]\.\d [45]\.\d"}.items():
        client = in_process(tmp_path / name)
        client.post("/predict", json={"texts": texts[:2]})
        found = sorted(key[1] for key in samples(client) if key[0] == "answers_total")
        assert re.fullmatch(pattern, " ".join(found))


def test_training_keeps_the_model_that_it_replaces(cli, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    first, answers = version(out), load_model(out).predict_proba(TEXTS)
    cli("train", "--out", out, model__max_features=50)
    second = version(out)
    assert version(out / "previous") == first != second
    assert (load_model(out / "previous").predict_proba(TEXTS) == answers).all()
    status = cli("status", out).out
    assert re.search(f"model .*version={second}.*\nprevious .*version={first}", status)
    about = in_process(out / "previous").get("/model").json()
    assert (about["name"], about["version"]) == ("out", first) and about["date"] in status
    assert abs(datetime.now(UTC) - datetime.fromisoformat(about["date"])).days < 1

    shutil.rmtree(out / "evaluation")  # The same model is trained again.
    cli("train", "--out", out, model__max_features=50)
    assert (version(out), version(out / "previous")) == (second, first)
    (out / "model" / min(model_folder(out).files)).write_bytes(b"damaged")
    cli("train", "--out", out, model__max_features=60)
    assert version(out / "previous") == first

    (out / "previous/notes.txt").write_text("mine")
    third = version(out)
    cli("train", "--out", out, model__max_features=70)
    assert version(out / "previous") == third and (out / "previous/notes.txt").exists()
    (out / "previous" / folder.MANIFEST).unlink()
    assert "not made by es-features" in cli("train", "--out", out, code=1).err


def test_the_version_follows_all_that_changes_answers(finished):
    saved = model_folder(finished)
    plain = stamp(saved).version
    assert stamp(saved, ["text"], None).version == plain
    others = {stamp(saved, *options).version for options in [(["body"], None), (["text"], 0.5)]}
    assert len(others) == 2 and all(other.startswith(f"{plain}-") for other in others)
    saved.meta["trained"] = {}
    assert stamp(saved).version == plain
    saved.meta["a key of a later release"] = 1
    assert stamp(saved).version != plain
