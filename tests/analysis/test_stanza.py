import os
import socket
import subprocess
import sys

import pytest

from es_features.analysis import slow_work
from es_features.analysis import stanza_models as models
from es_features.analysis.analyzer import Analyzer
from es_features.analysis.settings import AnalysisSettings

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
