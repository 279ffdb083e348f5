"""The Makefile, in a stand-in checkout whose programs only print their arguments."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def make(tmp_path, monkeypatch):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("python", "es-features"):
        (program := tmp_path / ".venv/bin" / name).write_text('#!/bin/sh\nprintf "<%s>" "$@"\n')
        program.chmod(0o755)
    for name in ("MAKEFLAGS", "JOB", "TRAIN", "TEST", "OUT", "ANALYZER"):  # as under `make test`
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ES_URL", "http://127.0.0.1:9")
    return lambda *words: subprocess.check_output(["make", "-s", *words], cwd=tmp_path, text=True)


def test_later_stages_go_on_with_what_index_was_given(make):
    given = "<--job><jobs/cluster.toml><--train><it's my.csv><--set><analysis.analyzer=lookup>"
    shown = make("index", "ANALYZER=lookup", "TRAIN=it's my.csv") + make("features") + make("train")
    assert shown.count(given) == 3 and "stanza" not in shown
    assert "lookup" not in make("features", "OUT=elsewhere")
    assert "stanza" in make("index")
    assert make("train") == "<train><--job><jobs/cluster.toml>"


def test_the_demo_ignores_the_cluster(make):
    shown = make("demo")
    assert shown.endswith("<run><--job><jobs/demo.toml>") and "stanza" not in shown
