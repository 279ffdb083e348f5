"""The examples in the README, the Python page and the walk-through run as they are written."""

import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return "\n".join(found)


def run_in(folder, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "no_proxy": "localhost"}
    return subprocess.check_output(command, cwd=folder, env=env, text=True)


def test_examples(tmp_path, reviews, table):
    texts, labels = reviews(200)
    table(tmp_path / "reviews.csv", text=texts, label=labels)
    table(tmp_path / "new.csv", text=["a waste of time"])
    run = partial(run_in, tmp_path)
    demo = tomllib.loads((ROOT / "jobs/demo.toml").read_text())["out"]
    run("es-features", "run", "--train", "reviews.csv", "--out", demo)  # stands in for `make demo`

    # `make` runs in .ci/run, and the servers, which never end, in tests/reports.
    commands = re.findall(
        r"^es-features (?!serve|annotate).*", blocks("README.md", "sh"), re.MULTILINE
    )
    assert len(commands) > 3
    assert "0,neg," in run("bash", "-ec", "\n".join(commands))
    assert "['neg']" in run(sys.executable, "-c", blocks("README.md", "python"))
    assert "waste time~2" in run(sys.executable, "-c", blocks("docs/python.md", "python"))


def test_shipping_and_rolling_back(cli, finished, train_file, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    shutil.copy(train_file, tmp_path / "later.csv")
    cli("train", "--out", out, model__max_features=50)
    # `serve` never ends, and tests/reports runs it.
    script = re.sub("es-features serve.*", "", blocks("docs/production.md", "sh"))
    run_in(tmp_path, "bash", "-ec", script)
    live, previous = (
        cli("predict", path, train_file).out for path in (tmp_path / "live", finished)
    )
    assert live == previous != cli("predict", out, train_file).out


def test_the_walk_through(tmp_path, table):
    rng = random.Random(0)
    teams = {
        "billing": ["charged twice", "wrong invoice", "refund for one order"],
        "access": ["cannot sign in", "password reset", "account is locked"],
        "shipping": ["parcel is late", "wrong address", "tracking shows nothing"],
    }
    for name, count in {"tickets": 300, "later": 60}.items():
        labels = rng.choices(list(teams), k=count)
        subjects = [rng.choice(teams[label]) for label in labels]
        bodies = [
            f"Hello, {rng.choice(teams[label])} since {rng.randint(1, 9)} days" for label in labels
        ]
        labels = [label if i % 4 else "" for i, label in enumerate(labels)]
        ids = [f"T-{i}" for i in range(count)]
        table(tmp_path / f"{name}.csv", ticket=ids, subject=subjects, body=bodies, team=labels)
    (tmp_path / "tickets.toml").write_text(blocks("docs/tickets.md", "toml"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        script = blocks("docs/tickets.md", "sh").replace("8765", str(free.getsockname()[1]))
    shown = run_in(tmp_path, "bash", "-ec", f"trap 'kill $(jobs -p)' EXIT\n{script}")
    assert "--min-probability" in shown and '[{"label":"billing"' in shown
    assert (tmp_path / "routed.csv").read_text().splitlines()[1].startswith("T-0,")
    assert (tmp_path / "suspects.xlsx").exists()
