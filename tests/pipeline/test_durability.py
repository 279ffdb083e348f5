import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from es_features import load_model
from es_features.errors import UserError
from es_features.store import folder
from es_features.store.index import LocalIndex
from es_features.store.scores import Scores

STAGES = ["index", "scores", "features", "model", "evaluation"]
CHANGE = ["--set=analysis.analyzer=whitespace", "--set=features.max_n=2"]
# Sends itself a signal just before the given rename or removal: whenever outputs change hands.
STOPPING = """
import os, sys
from es_features.cli import main
left = int(sys.argv[1])
def swaps(*paths):
    return "es-features-" in str(paths) and os.path.exists(paths[0])
def hook(event, arguments):
    global left
    if event in ("os.rename", "shutil.rmtree") and swaps(*arguments) and (left := left - 1) == 0:
        os.kill(os.getpid(), int(sys.argv[2]))
sys.addaudithook(hook)
sys.exit(main(sys.argv[3:]))
"""


def content(out):
    """Each file's bytes, but for the date of a model and the checksum that covers it."""
    dated = re.compile(rb'"created": \d+,.*', re.DOTALL)
    files = filter(Path.is_file, out.rglob("*"))
    return {file.relative_to(out): dated.sub(b"", file.read_bytes()) for file in files}


def assert_whole(out):
    for stage in STAGES:
        assert folder.is_fresh(out / stage, folder.Folder(out / stage).key)
    assert load_model(out / "model").predict(["a waste of time"]).tolist() == ["neg"]
    assert json.loads((out / "metrics.json").read_text())["accuracy"] > 0.9


@pytest.fixture
def out(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "out"))


@pytest.mark.parametrize(("stop", "step"), [(signal.SIGKILL, 1), (signal.SIGINT, 5)])
def test_a_stopped_run_loses_nothing(cli, finished, train_file, tmp_path, stop, step):
    run = ["run", "--train", str(train_file), *CHANGE, "--out"]
    cli(*run, shutil.copytree(finished, tmp_path / "undisturbed"))
    for moment in count(1, step):
        out = shutil.copytree(finished, tmp_path / str(moment))
        command = [sys.executable, "-c", STOPPING, str(moment), str(int(stop)), *run, out]
        stopped = subprocess.run(command, capture_output=True, text=True)
        if stopped.returncode == 0:
            break
        assert stopped.returncode in (-signal.SIGKILL, 130) and "Traceback" not in stopped.stderr
        assert_whole(out)
        cli(*run, out)
        assert content(out) == content(tmp_path / "undisturbed")
    assert moment > 2 * len(STAGES)


@pytest.mark.parametrize("room", [100, 10_000, 100_000, 250_000])
def test_a_failed_write_loses_nothing(out, train_file, room):
    """A limit on file size fails writes just as a full disk does."""
    command = [sys.executable, "-m", "es_features", "run", "--train", train_file, "--out", out]
    failed = subprocess.run(
        [*command, CHANGE[0]],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert "too large" in failed.stderr.splitlines()[-1]
    assert_whole(out)


def test_a_job_that_cannot_fit_the_disk_is_refused(cli, train_file, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "Raise min_df" in cli("run", "--train", train_file, "--out", tmp_path, code=1).err


def test_one_run_at_a_time(cli, out, train_file):
    with folder.locked(out):
        assert "Another run" in cli("run", "--train", train_file, "--out", out, code=1).err


@pytest.mark.parametrize("name", ["model/mine.txt", "index/mine.txt", "metrics.json"])
def test_a_users_file_in_our_place_is_refused(cli, train_file, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert "not made by" in cli("run", "--train", train_file, "--out", tmp_path, code=1).err
    assert (tmp_path / name).read_text() == "mine"


def test_a_users_files_among_ours_are_kept(cli, out, train_file):
    mine = [out / "notes.txt", out / "index/notes.txt", out / "model/plots/roc.txt"]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    cli("run", "--train", train_file, "--out", out, *CHANGE)
    cli("clean", out)
    assert [file.read_text() for file in mine] == ["mine"] * 3


READERS = {
    "model": load_model,
    "index": lambda path: [LocalIndex(path).rows(), folder.Folder(path).file("hashes.uint64")],
    "scores": lambda path: [
        (scores := Scores(path)).vocabulary,
        scores.mined(),
        scores.matrix("test"),
        scores.tokens("train"),
        scores.tokens("test"),
        scores.rows(),
        scores.sample(),
    ],
}


@pytest.mark.parametrize("stage", READERS)
def test_damage_is_refused_by_name(out, stage):
    for file in (out / stage).iterdir():
        if not (whole := file.read_bytes()):  # the test split, when none was given
            continue
        middle = len(whole) // 2
        flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
        for damaged in (whole[:middle], flipped):
            file.write_bytes(damaged)
            with pytest.raises(UserError, match=file.name):
                READERS[stage](out / stage)
        file.write_bytes(whole)


def test_run_repairs_damage(cli, out, finished, train_file):
    os.truncate(out / "scores/train.data.float32", 8)
    cli("run", "--train", train_file, "--out", out)
    assert content(out / "scores") == content(finished / "scores")


def reseal(path, **changes):
    manifest = json.loads((path / folder.MANIFEST).read_text()) | changes
    manifest["files"] = {name: folder.checksum(path / name) for name in manifest["files"]}
    del manifest["checksum"]
    (path / folder.MANIFEST).write_text(
        json.dumps(manifest | {"checksum": folder.digest(manifest)})
    )


@pytest.mark.parametrize(
    "file",
    [
        "model/parent.int32",
        "model/token.int32",
        "model/gram.int32",
        "model/slop.uint8",
        "index/ids.int32",
        "index/offsets.int64",
        "scores/train.indices.int32",
        "scores/test.indptr.int64",
    ],
)
@pytest.mark.parametrize("value", [-5, 2**30 + 99])
def test_indices_out_of_bounds_never_reach_a_kernel(out, file, value):
    path = out / file
    array = np.fromfile(path, path.suffix[1:])
    array[len(array) // 2] = np.array(value).astype(array.dtype)
    array.tofile(path)
    reseal(path.parent)
    with pytest.raises(UserError, match="damaged"):
        READERS[path.parent.name](path.parent)


@pytest.mark.parametrize("stage", READERS)
def test_a_newer_format_is_neither_read_nor_replaced(cli, out, train_file, stage):
    reseal(out / stage, format=folder.FORMAT + 1)
    before = content(out / stage)
    with pytest.raises(UserError, match=f"{stage} has format {folder.FORMAT + 1}"):
        READERS[stage](out / stage)
    cli("run", "--train", train_file, "--out", out, *CHANGE, code=1)
    assert content(out / stage) == before
