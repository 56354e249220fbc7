"""The benchmark of few clicks, on a few rounds."""

import numpy as np
import pytest

from benchmarks.preferences import late, worlds
from stream import config
from stream.offline.simulation import Scenario, Simulation


@pytest.mark.parametrize(("corrected", "learned"), [(True, 1), (False, 0)])
def test_late_clicks_are_learned_only_as_corrections(corrected, learned):
    world = worlds.with_useless_attributes(worlds.site("news", None)).world
    simulation = Simulation(world, config.load(), Scenario(3, 1_000, "fading"), 0)
    made, play = [], simulation.play
    simulation.play = lambda: made.append(play()) or made[-1]
    all_late = late.Lateness(lambda items, *_: np.ones(items.shape, bool), lambda number: 3)
    late.play(simulation, all_late, corrected)
    clicks = sum(played.carousels.clicks.sum() for played in made)
    assert clicks > 20 and simulation.learner.items.totals[1] == learned * clicks
