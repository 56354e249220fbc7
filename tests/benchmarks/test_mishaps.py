"""After bad data, `Recommender` earns nearly what it would have."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import mishaps
from stream import Recommender

SEEDS = range(10, 15)
# 7475428's `Recommender` saved this after two batches of `silent_start` with the seed 0.
DIVERGED = Path(__file__).parents[1] / "wire/format-2/diverged"


@cache
def earned(mishap):
    return np.array([mishaps.play(mishap, seed) for seed in SEEDS])


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(mishaps.MISHAPS.keys() - {"outage"}))
def test_nine_tenths_of_the_clicks_are_kept(name):
    # The median, as any run may miss a hit, and another processor takes another course.
    assert np.median(earned(mishaps.MISHAPS[name]) / earned(mishaps.clean)) > 0.9


def test_a_diverged_checkpoint_opens_and_recovers(caplog):
    opened = Recommender.load(DIVERGED, seed=0)

    assert "Rebuilding the saved model" in caplog.text
    assert opened._models.default.items.totals[0] >= 2 * 300 * 3
    assert mishaps.play(mishaps.clean, 0, recommender=opened) > 0.8 * mishaps.play(mishaps.clean, 0)


def test_the_command_prints_each_mishap():
    done = CliRunner().invoke(mishaps.main, ["late", "--seeds", "1", "--size", "20"])

    assert done.exit_code == 0 and "%  Clicks are always a batch late." in done.output
