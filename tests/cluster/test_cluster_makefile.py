"""The Makefile, in a stand-in checkout whose programs only print their arguments."""

import shutil
import subprocess
import sys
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


@pytest.mark.skipif(sys.platform != "linux", reason="Only there does torch bring CUDA")
def test_the_size_of_torch_is_announced_and_an_installed_one_is_kept(make, tmp_path, capfd):
    pins = tmp_path / ".venv/constraints.txt"
    make("install", "ANALYZER=lookup")
    assert not capfd.readouterr().err
    make("install", "ANALYZER=stanza")
    assert "6 GB" in capfd.readouterr().err and "\ntorch==" in pins.read_text()
    (tmp_path / ".venv/has-stanza").unlink()
    (tmp_path / ".venv/lib/python3/site-packages/torch").mkdir(parents=True)
    assert "<.venv/constraints.txt>" in make("install", "ANALYZER=stanza")
    assert not capfd.readouterr().err and "\ntorch==" not in pins.read_text()
