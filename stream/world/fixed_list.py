"""Finds the best list that is the same for every user, from the true chances."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream.batch import Floats, Ints
from stream.world.browsing import Browsing, expected_clicks
from stream.world.truth import BaseWorld, Reward, value

_CELLS = 1 << 24  # users × items; a larger world is judged by an even sample of its users
_LEAST_USERS = 500


class FixedList(NamedTuple):
    """What the best fixed list earns a carousel. It changes only when the catalogue does."""

    expected_clicks: float
    reward: float


def best_fixed_list(
    world: BaseWorld, rounds: int, size: int, visible: int, browsing: Browsing, reward: Reward
) -> FixedList:
    """Return what the lists with the most expected clicks earn, as a mean over the rounds."""
    users = len(world.users)
    sampled = min(users, max(_LEAST_USERS, _CELLS // len(world.item_ids)))
    sample = world.all_chances(np.arange(sampled) * users // sampled)
    catalogues = Counter(world.active(number).tobytes() for number in range(1, rounds + 1))
    clicks = rewards = 0.0
    for marks, repeats in catalogues.items():
        active = np.flatnonzero(np.frombuffer(marks, bool))
        chosen = active[_choose(sample[:, active], size, browsing)]
        chances = world.chances(np.arange(users), np.tile(chosen, (users, 1)))
        clicks += repeats * float(expected_clicks(browsing, chances, visible).mean())
        rewards += repeats * float(value(chances, reward).mean())
    return FixedList(clicks / rounds, rewards / rounds)


def _choose(chances: Floats, size: int, browsing: Browsing) -> Ints:
    if browsing != "first-click":
        return np.argsort(-chances.mean(axis=0))[:size]
    # A click ends the visit, so each slot goes greedily to the item that most of the rest click.
    chosen: list[int] = []
    reading = np.ones(len(chances), chances.dtype)
    for _ in range(min(size, chances.shape[1])):
        gains = reading @ chances
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        reading *= 1 - chances[:, chosen[-1]]
    return np.array(chosen, int)
