"""Every option acts, or is refused."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from es_features.cli import main
from es_features.pipeline import freshness, upkeep
from es_features.store import folder


@pytest.fixture(autouse=True)
def here(finished, train_file, table, reviews, tmp_path, monkeypatch):
    """A working folder with `out`, which was made from `same.csv` and not from `other.csv`."""
    shutil.copytree(finished, tmp_path / "out")
    shutil.copy(train_file, tmp_path / "same.csv")
    texts, labels = reviews(40, seed=3)
    table(tmp_path / "other.csv", text=texts, label=labels)
    table(tmp_path / "body.csv", n=range(40), body=texts)
    monkeypatch.chdir(tmp_path)


def states(cli, *arguments, **settings):
    return dict(line.split()[:2] for line in cli("status", *arguments, **settings).out.splitlines())


@pytest.mark.parametrize("command", ["train", "report", "search waste", "clean"])
def test_stored_work_is_checked_against_the_documents(cli, command):
    for options, message in {
        "--train other.csv": "not made from other.csv",
        "--train absent.csv": "absent.csv",
        "--train same.csv --test other.csv": "not made from",
        "--train same.csv --set data.seed=1": "not made from",
        "--test other.csv": "--test has no effect",
    }.items():
        refused = cli(*command.split(), *options.split(), code=1)
        assert message in refused.err and not refused.out
    cli(*command.split(), "--train", "same.csv")


def test_a_job_file_is_checked_where_its_documents_are(cli):
    Path("job.toml").write_text('[data]\ntrain = "other.csv"\n[study]\ntune = true')
    assert "not made from" in cli("train", "--job", "job.toml", code=1).err
    Path("other.csv").unlink()
    assert "Accuracy" in cli("train", "--job", "job.toml").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("features --test other.csv", "--test has no effect on `features` without --train"),
        ("run --train same.csv --set study.tune=true", "study.tune"),
        ("train --set features.libsvm=true", "features.libsvm"),
        ("train --set features.weighting=score", "Run `es-features features` first"),
        ("report --set model.C=1", "model.C"),
        ("report out --out other", "one of them"),
        ("search waste --set analysis.language=de", "analysis.language"),
        ("search waste --top 0", "--top"),
        ("study --train same.csv --set features.libsvm=true", "features.libsvm"),
        ("predict out same.csv --set analysis.language=de", "analysis.language"),
        ("predict out same.csv --set data.seed=1", "with FILE"),
        ("predict out --set data.text=a", "without FILE"),
        ("predict out body.csv", "--set data.text=NAME"),
        ("predict out same.csv --out new.csv", "--output"),
        ("predict out same.csv --output new.txt", ".jsonl"),
        ("predict out same.csv --output no/new.csv", "folder that exists"),
        ("predict out same.csv --output out/../same.csv", "is the input"),
        ("predict out same.csv --output out/scores/rows.parquet", "stored work"),
        ("transform out same.csv --out new --set features.max_n=1", "features.max_n"),
        ("predict out same.csv --part 1/2", "--part shares source.index"),
        ("evaluate out", "Pass a FILE"),
        ("evaluate out same.csv --set source.index=a", "with FILE"),
        ("label out", "source.index"),
        ("label out --set source.index=a", "ES_URL"),
        ("label out --set source.index=a --part 0/2", "K from 1 to N"),
        ("label out --set source.index=a --follow --dry-run", "one of them"),
        ("label out --set source.index=a --set source.write_to=_id", "source.write_to"),
        ("label out --set source.index=a --set model.C=1", "model.C"),
        ("run --train= --out new", "--train is empty"),
    ],
)
def test_what_would_do_nothing_or_harm_is_refused(cli, arguments, message):
    refused = cli(*arguments.split(), code=1)
    assert message in refused.err and not refused.out


def test_every_stage_takes_the_same_settings(cli):
    settings = {"features__max_n": 2, "features__libsvm": "true", "features__weighting": "score"}
    settings |= {"model__max_features": 50, "study__tune": "true"}
    shown = cli("index", "--train", "other.csv", **settings).err
    assert "model.max_features is not stored: give it to `train` too" in shown
    assert "features.max_n is not" not in cli("features", **settings).err
    cli("train", **settings)
    assert json.loads(Path("out/metrics.json").read_text())["features_used"] <= 50


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("es-features 0.")


def test_a_report_never_passes_for_that_of_a_later_model(cli):
    assert "report" not in states(cli)
    cli("report")
    cli("train")
    assert states(cli)["report"] == "fresh"
    assert "Out of date" not in Path("out/report.html").read_text()
    cli("train", model__C=1)
    assert states(cli)["report"] == "stale" and states(cli)["model"] == "fresh"
    assert "Out of date" in Path("out/report.html").read_text()
    cli("report")
    assert states(cli)["report"] == "fresh"


def test_status_needs_no_documents_to_see_other_settings_or_trainers(cli, monkeypatch):
    def stale(**settings):
        return [name for name, state in states(cli, **settings).items() if state == "stale"]

    assert stale() == stale(features__max_slop=2) == []
    assert stale(model__C=1) == ["model"]
    assert stale(features__libsvm="true") == ["features"]
    assert stale(features__max_n=2) == ["scores", "features", "model"]
    assert len(stale(analysis__language="de")) == 4
    monkeypatch.setattr(upkeep, "model_key", lambda *_: "of a newer trainer")
    assert stale() == ["model"]


def test_status_reads_neither_the_input_nor_large_files(cli, monkeypatch):
    cli("run", "--train", "same.csv")
    with monkeypatch.context() as patch:
        patch.setattr(folder, "_QUICK_CHECK_BYTES", 0)
        patch.setattr(folder, "_checksum", None)
        patch.setattr(freshness, "index_key", None)
        assert set(states(cli, "--train", "same.csv").values()) == {"fresh"}
        assert set(states(cli, "--train", "other.csv").values()) == {"stale"}
    os.utime("same.csv", (0, 0))
    assert states(cli, "--train", "same.csv")["index"] == "fresh"
    Path("same.csv").write_bytes(Path("same.csv").read_bytes().replace(b"pan", b"pot"))
    assert states(cli, "--train", "same.csv")["index"] == "stale"
    monkeypatch.setattr(folder, "_QUICK_CHECK_BYTES", 0)
    os.truncate("out/scores/train.data.float32", 8)
    assert states(cli)["scores"] == "refused"


def test_new_documents_are_read_as_training_read_its_own(cli, table, reviews, monkeypatch):
    texts, labels = reviews(60)
    table(Path("a.csv"), ticket=range(60), comment=texts, label=labels)
    cli("run", "--train", "a.csv", data__id="ticket")
    columns = {"review": ["works well"] * 2, "comment": ["broke quickly", "works well"]}
    table(Path("new.csv"), id=["x", "y"], ticket=["-k_9", "=1+1"], **columns)
    shown = cli("predict", "out", "new.csv")
    assert [row.split(",")[:2] for row in shown.out.split()[1:]] == [
        ["-k_9", "neg"],
        ["'=1+1", "pos"],
    ]
    assert all(part in shown.err for part in ("'comment'", "'ticket'", "1 cell got"))
    assert "'comment'" in cli("transform", "out", "new.csv", "--out", "new").err
    assert pl.read_parquet("new/rows.parquet")["id"].to_list() == ["-k_9", "=1+1"]

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"comment,n\nworks well,1\n")))
    shown = cli("predict", "out", "-")
    assert shown.out.split()[1].startswith("0,pos") and "'ticket'" not in shown.err


def test_output_is_whole_or_unchanged(cli, table):
    table(Path("new.csv"), id=["=1+1", "007"], text=["broke quickly", "works well"])
    assert not cli("predict", "out", "new.csv", "--output", "p.jsonl").out
    before = Path("p.jsonl").read_text()
    rows = [json.loads(line) for line in before.splitlines()]
    assert [(row["id"], row["label"]) for row in rows] == [("=1+1", "neg"), ("007", "pos")]
    cli("predict", "out", "new.csv", "--output", "p.jsonl", data__max_document_chars=1, code=1)
    assert Path("p.jsonl").read_text() == before and not list(Path().glob(".p.*"))


def test_it_runs_with_no_writable_install_or_home(tmp_path):
    """A file in the place of each cache folder stops even root."""
    package = shutil.copytree(
        Path(folder.__file__).parents[1], "site/es_features", ignore=lambda *_: ["__pycache__"]
    )
    for directory, _, _ in list(os.walk(package)):
        Path(directory, "__pycache__").touch()
    Path("home").touch()
    Path("tmp").mkdir()
    env = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_"))}
    env |= {"PYTHONPATH": "site", "HOME": f"{tmp_path}/home", "TMPDIR": f"{tmp_path}/tmp"}
    command = [sys.executable, "-m", "es_features", "index", "--train", "other.csv", "--out", "new"]
    for language in ("en", "id"):  # English has a table of its own, and the others a trie
        setting = f"--set=analysis.language={language}"
        run = subprocess.run([*command, setting], env=env, capture_output=True, text=True)
        assert run.returncode == 0 and "cache" not in run.stderr, run.stderr
    assert {".nbi", ".dic", ".json"} <= {file.suffix for file in Path("tmp").rglob("*")}
