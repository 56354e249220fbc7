"""Simulations in which clicks come late, and are dropped or learned as corrections."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream.batch import Bools, Carousels, Ints
from stream.core.learn import Batch
from stream.offline.simulation import Run, Simulation


class Lateness(NamedTuple):
    """Which clicks are late, and until when."""

    late: Callable[[Ints, int, np.random.Generator], Bools]  # of the items shown in a round
    due: Callable[[int], int]  # the round after which those of a round come


CASES = {
    "a third of the items, by one round": Lateness(
        lambda items, number, rng: items % 3 == 0, lambda number: number + 1
    ),
    "40%, by five rounds": Lateness(
        lambda items, number, rng: rng.random(items.shape) < 0.4, lambda number: number + 5
    ),
    "all of rounds 11 to 20, until round 21": Lateness(
        lambda items, number, rng: np.full(items.shape, 10 < number <= 20), lambda number: 21
    ),
}


def play(simulation: Simulation, lateness: Lateness, corrected: bool) -> Run:
    learner, rng = simulation.learner, np.random.default_rng(0)
    waiting: dict[int, list[tuple[Carousels, Carousels]]] = defaultdict(list)
    regret, clicks = [], []
    for number in range(1, simulation.scenario.rounds + 1):
        played = simulation.play()
        whole = played.carousels
        late = whole.clicks & lateness.late(simulation.in_world(whole.items), number, rng)
        punctual = replace(whole, clicks=whole.clicks & ~late)
        learner.learn(Batch(punctual))
        if corrected and len(rows := np.flatnonzero(late.any(axis=1))):
            waiting[lateness.due(number)].append((_rows(punctual, rows), _rows(whole, rows)))
        for before, after in waiting.pop(number, ()):
            before, after = (_widened(each, learner.layout.width) for each in (before, after))
            learner.learn(Batch(after[:0], (before, after)))
        regret.append(played.regret)
        clicks.append(played.expected_clicks / len(whole))
    return Run(regret, {"expected_clicks": float(np.mean(clicks))})


def _rows(carousels: Carousels, rows: Ints) -> Carousels:
    arrays = carousels.items, carousels.clicks, carousels.visible, carousels.times
    return Carousels(carousels.users[rows], [None] * len(rows), *(a[rows] for a in arrays))


def _widened(carousels: Carousels, width: int) -> Carousels:
    """With the columns that the model has gained meanwhile, as missing."""
    features = carousels.users.features
    features = np.pad(features, ((0, 0), (0, width - features.shape[1])), constant_values=np.nan)
    return replace(carousels, users=replace(carousels.users, features=features))
