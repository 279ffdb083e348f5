"""Other users, and other runs at the same time."""

import os
import shutil
import stat
import threading
from pathlib import Path

import numpy as np
import pytest

from es_features.errors import UserError
from es_features.store import folder


@pytest.fixture(autouse=True)
def here(train_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    Path("data").mkdir()
    shutil.copyfile(train_file, "data/a.csv")
    yield
    assert os.umask(umask) == 0o022


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("path", "given", "wanted"),
    [
        ("data/a.csv", 0o644, 0o644),
        ("data/a.csv", 0o640, 0o640),
        ("data/a.csv", 0o600, 0o600),
        ("data", 0o700, 0o600),
    ],
)
def test_outputs_are_as_private_as_the_input(cli, path, given, wanted):
    Path(path).chmod(given)
    cli("index", "--train", "data/a.csv")
    for command in ("features", "train", "report"):
        cli(command)
    cli("predict", "out", "data/a.csv", "--output", "out/p.csv")
    cli("transform", "out", "data/a.csv", "--out", "out/new")
    files = [file for file in Path("out").rglob("*") if file.is_file() and file.stat().st_size]
    assert {mode(file) for file in files} == {wanted}


def test_a_rerun_keeps_modes_unless_the_input_became_private(cli):
    cli("run", "--train", "data/a.csv")
    chosen = {"out/index": 0o700, "out/index/documents.parquet": 0o600, "out/metrics.json": 0o664}
    for path, bits in chosen.items():
        Path(path).chmod(bits)
    cli("run", "--train", "data/a.csv", data__seed=1)
    assert {path: mode(path) for path in chosen} == chosen
    Path("data/a.csv").chmod(0o600)
    cli("run", "--train", "data/a.csv", data__seed=2)
    assert (mode("out/model"), mode("out/metrics.json")) == (0o700, 0o600)
    Path("out/model").chmod(0o750)
    cli("run", "--train", "data/a.csv", data__seed=3)
    assert mode("out/model") == 0o750


def write(number, path=Path("thing")):
    with folder.writing(path, "thing", str(number)) as draft:
        for name in "abc":
            draft.append(name, [number], np.int64)


def test_a_reader_gets_one_whole_output_while_it_is_replaced():
    write(0)
    first = folder.Folder(Path("thing"))
    writer = threading.Thread(target=lambda: [write(number) for number in range(1, 300)])
    writer.start()
    try:
        while writer.is_alive():
            stored = folder.Folder(Path("thing"))
            assert [stored.array(name, np.int64)[0] for name in "abc"] == [int(stored.key)] * 3
    finally:
        writer.join()
    assert first.array("c", np.int64).tolist() == [0]
    with pytest.raises(UserError, match="just replaced"):
        first.file("c.int64")


def test_a_live_draft_is_left_alone():
    with folder.writing(Path("out/new"), "thing", "") as draft:
        with folder.locked(Path("out")):
            draft.append("a", [1], np.int64)
        with pytest.raises(UserError, match="Another run"):
            write(2, Path("out/new"))
    assert folder.Folder(Path("out/new")).array("a", np.int64).tolist() == [1]
