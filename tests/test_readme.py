"""The examples in the README and the Python page run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return "\n".join(found)


def test_examples(tmp_path, reviews, table):
    texts, labels = reviews(200)
    table(tmp_path / "reviews.csv", text=texts, label=labels)
    table(tmp_path / "new.csv", text=["a waste of time"])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command):
        env = os.environ | {"PATH": path}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    # `make` runs in .ci/run, and `serve`, which never ends, in tests/reports.
    commands = re.findall(r"^es-features (?!serve).*", blocks("README.md", "sh"), re.MULTILINE)
    assert len(commands) > 3
    assert "0,neg," in run("bash", "-ec", "\n".join(commands))
    assert "['neg']" in run(sys.executable, "-c", blocks("README.md", "python"))
    assert "waste time~2" in run(sys.executable, "-c", blocks("docs/python.md", "python"))
