"""data.labels through the commands."""

import csv
import json
from pathlib import Path

import pytest

from es_features import load_model

LABELS = "--set=data.labels=labels.csv"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def metrics():
    return json.loads(Path("out/metrics.json").read_text())


def state_of_model(cli, *arguments):
    lines = cli("status", *arguments).out.splitlines()
    return next(line.split()[1] for line in lines if line.startswith("model"))


def test_from_no_labels_to_a_model(cli, table, reviews):
    texts, labels = reviews(120)
    ids = [f"t{i}" for i in range(120)]
    table(Path("a.csv"), id=ids[:60], text=texts[:60])
    table(Path("b.csv"), id=ids[60:], text=texts[60:])
    job = ["--train=a.csv", "--set=data.unlabeled=b.csv", LABELS]
    assert "does not exist" in cli("run", *job, code=1).err
    assert not Path("out/index").exists()
    for command in ("index", "features", "status"):
        cli(command, *job)
    assert "does not exist" in cli("train", *job, code=1).err

    table(Path("labels.csv"), id=ids[30:90], label=labels[30:90])
    scores = Path("out/scores/es-features.json").stat().st_mtime_ns
    assert "60 labels added" in cli("run", *job).err
    assert metrics()["n_train"] == 60
    assert load_model("out").predict(texts[90:]).tolist() == labels[90:]
    assert "model: fresh" in cli("run", *job).err

    # Commands that only name the folder use the labels that its model was trained on.
    cli("report", "out")
    cli("audit", "out")
    assert state_of_model(cli, "out") == state_of_model(cli, *job) == "fresh"
    with Path("labels.csv").open("a") as file:
        file.write("t0,other\nt1,Other\nt2,other\n")
    assert state_of_model(cli, "out") == state_of_model(cli, *job) == "stale"
    cli("train", LABELS)
    assert metrics()["classes"] == ["neg", "other", "pos"]
    assert Path("out/scores/es-features.json").stat().st_mtime_ns == scores


@pytest.mark.parametrize(("own", "spelling"), [("", "billing"), ("Billing", "Billing")])
def test_the_file_and_data_classes_spell_a_class_one_way(cli, table, reviews, own, spelling):
    """The documents' own labels decide the spelling, then data.classes, and the file last."""
    texts, _ = reviews(60)
    table(Path("a.csv"), text=texts, label=[own, own and "praise"] * 2 + [""] * 56)
    labels = ["praise", "praise", *["BILLING", "praise"] * 19]  # The first is wrong.
    table(Path("labels.csv"), id=range(4, 44), label=labels)
    cli("run", "--train=a.csv", LABELS, data__classes=["billing", "praise"])
    assert metrics()["classes"] == load_model("out").classes == [spelling, "praise"]
    assert load_model("out").predict(["a waste of time, it broke quickly"]).tolist() == [spelling]
    assert f"\n4,praise,{spelling}," in cli("audit", "out").out


def test_a_corrected_audit_goes_back(cli, table, reviews):
    texts, labels = reviews(200)
    texts = [f"=1+1 {text}" for text in texts]  # so that each gets an apostrophe
    table(Path("a.csv"), text=texts, label=["pos", "neg", *labels[2:]])
    cli("run", "--train=a.csv")
    cli("audit", "out", "--output=labels.csv")
    with Path("labels.csv").open(newline="") as file:
        rows = [row | {"label": row["suggested"]} for row in csv.DictReader(file)]
    assert {row["id"] for row in rows} == {"0", "1"}
    with Path("labels.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    # The documents have moved since, and the corrections follow them.
    table(Path("a.csv"), text=texts[::-1], label=["pos", "neg", *labels[2:]][::-1])
    assert "0 labels added and 2 changed" in cli("run", "--train=a.csv", LABELS).err
    assert metrics()["picked"] == 0
    assert cli("audit", "out").out.count("\n") == 1
    cli("audit", "out", "--output=labels.csv", code=1)


@pytest.mark.parametrize("used_before", [True, False])
def test_bare_row_numbers_never_pass_to_other_texts(cli, table, reviews, used_before):
    texts, labels = reviews(40)
    table(Path("a.csv"), text=texts)
    cli("index", "--train=a.csv")
    table(Path("labels.csv"), id=range(40), label=labels)
    if used_before:
        table(Path("a.csv"), text=[*texts, "one more"])
        cli("run", "--train=a.csv", LABELS)
        cli("clean", "out")
    table(Path("a.csv"), text=["one more", *texts])
    assert "now holds another text" in cli("run", "--train=a.csv", LABELS, code=1).err


def test_the_file_decides_the_task_and_outlasts_clean(cli, table, reviews):
    texts, labels = reviews(60)
    table(Path("a.csv"), id=range(60), text=texts)
    cli("index", "--train=a.csv")
    lines = [{"id": i, "label": [label, "x"][: 1 + i % 3]} for i, label in enumerate(labels)]
    file = Path("out/index/labels.jsonl")
    file.write_text(content := "\n".join(map(json.dumps, lines)))
    job = ["--train=a.csv", f"--set=data.labels={file}"]
    cli("run", *job)
    assert metrics()["task"] == "multilabel"
    cli("report", "out")
    cli("clean", *job)
    assert file.read_text() == content
