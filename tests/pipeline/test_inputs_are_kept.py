"""No output replaces an input of the job, whether the command line names it or not."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def project(cli, table, reviews, tmp_path, monkeypatch):
    (tmp_path / "project/more").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for seed, name in enumerate(["tickets.csv", "test.csv", "more/a.csv", "new.csv"]):
        texts, labels = reviews(40, seed)
        table(Path(name), story=texts, label=labels)
    data = 'train="tickets.csv"\ntest="test.csv"\nunlabeled="more"\ntext="story"\nlabels="l.csv"'
    Path("l.csv").write_text("id,label\n")
    Path("job.csv").write_text(f"[data]\n{data}")  # named so that it could be an output
    cli("run", "--job", "job.csv")


def refused(cli, *arguments):
    output = Path(arguments[-1])
    before = output.is_file() and output.read_bytes()
    assert "Choose another" in cli(*arguments, code=1).err
    assert before == (output.is_file() and output.read_bytes())


def test_every_input_is_refused_by_every_command(cli, tmp_path, monkeypatch):
    Path("link.csv").symlink_to("l.csv")
    Path("hard.csv").hardlink_to("l.csv")
    for name in ["tickets", "test", "more/a", "more/new", "l", "link", "hard", "job"]:
        refused(cli, "audit", "out", "--output", f"{name}.csv")
        refused(cli, "predict", "out/model", "new.csv", "--output", f"{name}.csv")
    refused(cli, "transform", "out", "new.csv", "--out", "more/matrix")
    cli("clean", "out")
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "moved"))
    refused(cli, "predict", "out", "new.csv", "--output", "l.csv")


def test_a_copied_model_spares_documents(cli):
    shutil.copytree("out/model", "../copy")
    refused(cli, "predict", "../copy", "new.csv", "--output", "tickets.csv")


def test_our_own_tables_are_replaced(cli):
    for suffix in ["csv", "xlsx", "parquet", "jsonl"] * 2:
        cli("audit", "out", "--output", f"audit.{suffix}")
        cli("predict", "out", "new.csv", "--output", f"answers.{suffix}")


def test_a_stage_does_not_replace_what_it_reads(cli):
    stored = Path("out/index/documents.parquet")
    before = stored.read_bytes()
    assert "is an input" in cli("run", "--train", stored, code=1).err
    assert stored.read_bytes() == before


def test_what_is_no_longer_an_input_bars_nothing(cli):
    cli("run", "--train", ".", code=1)
    cli("run", "--train", "tickets.csv", data__text="story")
    cli("predict", "out", "new.csv", "--output", "more/answers.csv")
