import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from es_features.kernels.compiled import data_pointer, kernel, prefetch

@kernel
def item(array, index):
    prefetch(data_pointer(array), index + 100)
    return data_pointer(array)[index]

rows = np.arange(8).reshape(4, 2)[:2]
print(item(rows, 3), item(rows, 4))
"""


def test_bounds_checks_reach_pointers_and_ignore_cached_code(tmp_path):
    (script := tmp_path / "kernels.py").write_text(SCRIPT)

    def run(checked):
        env = os.environ | {"NUMBA_BOUNDSCHECK": checked}
        return subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)

    assert run("0").stdout == "3 4\n"
    assert "IndexError" in run("1").stderr
    assert run("0").stdout == "3 4\n"


PACKAGE = {
    "main": """
from parts import outer
from parts.pair import Pair
from parts.size import SIZE
from es_features.kernels.compiled import kernel

@kernel
def total(pair: Pair):
    return outer.twice(pair.first) + SIZE

print(total(Pair(1, 2)), len(total.stats.cache_hits))
""",
    "outer": """
from parts.inner import scaled
from es_features.kernels.compiled import jitable

@jitable
def twice(x):
    return 2 * scaled(x)
""",
    "inner": """
from es_features.kernels.compiled import jitable

@jitable
def scaled(x):
    return 10 * x
""",
    "pair": "from collections import namedtuple\nPair = namedtuple('Pair', 'first second')",
    "size": "SIZE = 100",
}


def test_compiled_code_follows_a_change_in_another_file(tmp_path):
    (package := tmp_path / "parts").mkdir()
    for name, source in PACKAGE.items():
        (package / f"{name}.py").write_text(source)

    def run(name="size", old="", new=""):
        (file := package / f"{name}.py").write_text(file.read_text().replace(old, new))
        env = os.environ | {"NUMBA_BOUNDSCHECK": "0"}
        command = [sys.executable, "-B", "-c", "import parts.main"]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    assert [run(), run()] == ["120 0", "120 1"]
    assert run("inner", "10", "30") == "160 0"
    assert run("size", "100", "500") == "560 0"
    assert run("pair", "first second", "second first") == "620 0"
