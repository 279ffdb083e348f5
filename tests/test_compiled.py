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
