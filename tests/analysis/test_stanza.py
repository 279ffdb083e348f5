import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from es_features.analysis import slow_work
from es_features.analysis import stanza_models as models
from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings
from es_features.errors import UserError

BOTH = pytest.mark.parametrize("name", ["stanza", "stanza-context"])


@BOTH
def test_lemmatizes_with_no_network(name, stanza_models, monkeypatch):
    models.pipeline.cache_clear()
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("went to the network"))
    texts = ["The films<br />were great.\n\nI loved the actors.", "", "We didn't like it."]
    tokens = Analyzer(AnalysisSettings(analyzer=name)).analyze(texts)
    assert " ".join(tokens.document(0)) == "the film be great . i love the actor ."
    assert tokens.document(1) == []
    assert "not" in tokens.document(2)


@BOTH
def test_a_long_unpunctuated_text_loses_nothing(name, stanza_models):
    texts = ["the films were great " * 1250, "x" * 400, *["I loved it."] * 50]
    tokens = Analyzer(AnalysisSettings(analyzer=name)).analyze(texts)
    assert tokens.document(0) == ["the", "film", "be", "great"] * 1250
    assert "".join(tokens.document(1)) == "x" * 400


def stand_in(stanza_folder, folder, monkeypatch, change):
    """A copy of the tiny models, with a changed list of resources."""
    shutil.copytree(stanza_folder, folder)
    resources = json.loads((folder / "resources.json").read_text())
    for name in ("tokenize", "pos", "lemma"):
        content = (folder / "en" / name / "tiny.pt").read_bytes()
        resources["en"][name]["tiny"]["md5"] = hashlib.md5(content).hexdigest()
    change(resources["en"])
    (folder / "resources.json").write_text(json.dumps(resources | {"url": "stand-in/{filename}"}))
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(folder))


def test_an_interrupted_download_is_finished(stanza_folder, tmp_path, monkeypatch):
    def add_vectors(english):
        english["pos"]["tiny"]["dependencies"] = [{"model": "pretrain", "package": "small"}]
        english["pretrain"] = {"small": {"md5": hashlib.md5(b"vectors").hexdigest()}}

    def download(url, path, *_):
        asked.append(url)
        Path(path).write_bytes(b"vectors")

    asked = []
    stand_in(stanza_folder, tmp_path / "models", monkeypatch, add_vectors)
    monkeypatch.setattr("stanza.resources.common.download_file", download)
    tokens = Analyzer(AnalysisSettings(analyzer="stanza")).analyze(["films"])
    assert asked == ["stand-in/pretrain/small.pt"] and tokens.document(0) == ["film"]


@BOTH
def test_a_language_with_no_lemmatizer_keeps_its_words(name, stanza_folder, tmp_path, monkeypatch):
    def drop_lemmatizer(english):
        english["packages"]["default"]["lemma"] = "identity"
        del english["lemma"]

    stand_in(stanza_folder, tmp_path / "models", monkeypatch, drop_lemmatizer)
    shutil.rmtree(tmp_path / "models/en/lemma")
    analyzer = Analyzer(AnalysisSettings(analyzer=name, language="EN"))
    assert analyzer.analyze(["The films were great."]).document(0)[1:3] == ["films", "were"]
    assert analyzer.identity()["language"] == "en"


def test_other_models_are_refused(stanza_models):
    identity = Analyzer(AnalysisSettings(analyzer="stanza")).identity()
    with pytest.raises(UserError, match="STANZA_RESOURCES_DIR"):
        Analyzer.recorded(identity | {"lemmatizer": "stanza 0123"})


def test_workers_give_the_same_lemmas(stanza_models, monkeypatch):
    texts = ["We hated these films.", "The lids broke quickly."]
    alone = Analyzer(AnalysisSettings(analyzer="stanza")).analyze(texts)
    monkeypatch.setattr(slow_work, "_WORTH_WORKERS", 1)
    shared = Analyzer(AnalysisSettings(analyzer="stanza")).analyze(texts)
    assert shared.document(1) == alone.document(1) == ["the", "lid", "break", "quickly", "."]


def test_a_stopped_run_resumes(tmp_path):
    asked = []

    def upper(batch):
        asked.append(batch)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return [item.upper() for item in batch]

    options = {"batch_chars": 1, "name": "test", "journal": tmp_path / "journal"}
    with pytest.raises(KeyboardInterrupt):
        slow_work.compute(upper, ["a", "b", "a"], **options)
    assert slow_work.compute(upper, ["a", "b", "a"], **options) == ["A", "B", "A"]
    assert asked == [["a"], ["b"], ["b"]]


def test_with_no_models_to_be_had_the_error_says_what_to_do(tmp_path, train_file):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {"STANZA_RESOURCES_DIR": str(tmp_path / "none"), "STANZA_RESOURCES_URL": url}
        command = [sys.executable, "-m", "es_features", "index", "--train", train_file]
        command += ["--out", tmp_path / "out", "--set", "analysis.analyzer=stanza"]
        run = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert run.returncode == 1
    assert "stanza.download('en'" in run.stderr and "Traceback" not in run.stderr
