"""The processes that tests start are seeded."""

import os
import sys

import numpy as np

from tests.broker.deployment import Process


def test_unseeded_generators_take_the_seeds_in_turn(tmp_path):
    draws = "(np.random.default_rng(seed).random() for seed in (None, 7, None))"
    script = f"import numpy as np; print(*{draws})"
    process = Process([sys.executable, "-c", script], dict(os.environ), tmp_path / "log")

    assert process.popen.wait(120) == 0
    assert process.log.split() == [str(np.random.default_rng(seed).random()) for seed in (0, 7, 1)]
