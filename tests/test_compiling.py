"""The cache of compiled kernels, across upgrades."""

import os
import shutil
import subprocess
import sys

import numpy as np

from stream import compiling

CALLER = """
from stream.callee import step
from stream.compiling import compiled

@compiled
def twice(x):
    return step(step(x))

print(twice(0), twice.stats.cache_hits.total())
"""
CALLEE = """
from stream import constants
from stream.compiling import compiled

@compiled
def step(x):
    return x {} constants.STEP
"""


def test_cached_kernel_is_used_until_a_callee_or_a_constant_in_another_file_changes(tmp_path):
    package = tmp_path / "stream"
    package.mkdir()
    shutil.copy(compiling.__file__, package)

    def result_and_cache_hits(**files):
        for name, text in files.items():
            (package / f"{name}.py").write_text(text)
        command = [sys.executable, "-B", "-c", "import stream.caller"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    first = {"__init__": "", "caller": CALLER, "callee": CALLEE.format("+"), "constants": "STEP=1"}
    assert result_and_cache_hits(**first) == "2 0"
    assert result_and_cache_hits(unrelated="x = 1") == "2 1"
    assert result_and_cache_hits(callee=CALLEE.format("-")) == "-2 0"
    assert result_and_cache_hits(constants="STEP=5") == "-10 0"


def test_trailing_zeros_finds_the_lowest_set_bit():
    lowest = compiling.inlined(lambda word: compiling.trailing_zeros(word))

    assert [lowest(np.uint64(2**63 | 2**bit)) for bit in range(64)] == list(range(64))
