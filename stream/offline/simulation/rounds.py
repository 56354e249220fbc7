"""A policy among simulated users: the services' own ranking and learning, driven from arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from stream.batch import Carousels
from stream.config import Settings
from stream.core.learn import Learner
from stream.core.rank import Responder
from stream.diversity import Exposure
from stream.world import Browsing, Reward, World, browse, value


@dataclass(frozen=True, slots=True)
class Scenario:
    """The plan of a run. The defaults are those of Bendada, Salha and Bontempelli (2020)."""

    rounds: int = 100
    users_per_round: int = 20_000
    browse: Browsing = "first-click"
    reward: Reward = "any-click"


class Round(NamedTuple):
    """What one round showed, earned and lost."""

    carousels: Carousels
    reward: float  # expected from the true probabilities, summed over users
    regret: float


class Simulation:
    """Each round ranks for users drawn with replacement, and then learns from their clicks.

    Between rounds, the world may be replaced and the learner's catalogue edited.
    """

    def __init__(self, world: World, settings: Settings, scenario: Scenario, seed: int) -> None:
        policy = structs.replace(settings.policy, features=world.users.features.shape[1])
        self.world = world
        self.settings = structs.replace(settings, policy=policy)
        self.scenario = scenario
        self.round = 0
        self.learner = Learner(self.settings.learner, seed)
        for item_id in world.item_ids:
            self.learner.catalogue.set_active(item_id, True)
        # With a stream each, every policy meets the same users under the same seed.
        self._arrivals, self._draws, self._browsing = np.random.default_rng(seed).spawn(3)

    def step(self) -> Round:
        world, settings, scenario, learner = self.world, self.settings, self.scenario, self.learner
        count, size = scenario.users_per_round, min(settings.rank.size, len(world.item_ids))
        visible = min(settings.join.visible, size)
        rows = self._arrivals.integers(len(world.users), size=count)
        users, user_ids = world.users[rows], [world.user_ids[row] for row in rows.tolist()]
        active, diverse = learner.catalogue.active, settings.xquad.kind != "off"
        responder = Responder(
            settings.ranker, learner.model(), active, learner.profiles, self._draws
        )
        items = responder.ranker.rank(responder.batch(users, user_ids, size)).items
        chances = world.chances(rows, items)
        clicks = browse(scenario.browse, chances, visible, self._browsing)
        self.round += 1
        times = np.full(count, float(self.round))
        carousels = Carousels(users, user_ids, items, clicks, np.full(count, visible), times)
        # Only xQuAD reads profiles, and keeping them is a sixth of the work.
        learner.learn(carousels if diverse else replace(carousels, user_ids=[None] * count))
        values, best = value(chances, scenario.reward), world.best(rows, size, scenario.reward)
        return Round(carousels, float(values.sum()), float(np.maximum(best - values, 0).sum()))


@dataclass(frozen=True, slots=True)
class Run:
    """What one policy did under one seed."""

    regret: list[float]  # a round
    measures: dict[str, float]


def run(simulation: Simulation, advance: Callable[[], None] = lambda: None) -> Run:
    """Play every round. `ctr_last` and the exposure metrics are those of the last fifth."""
    rounds, learner = simulation.scenario.rounds, simulation.learner
    regret, reward, clicked, exposure = [], 0.0, [], Exposure()
    settled = rounds - max(1, rounds // 5)
    for number in range(rounds):
        played = simulation.step()
        regret.append(played.regret)
        reward += played.reward
        clicked.append(played.carousels.clicks.any(axis=1).mean())
        if number >= settled:
            exposure.add(played.carousels.items)
        advance()
    measures = {
        "reward": reward,
        "clicks": float(learner.clicks.sum()),
        "ctr": float(np.mean(clicked)),
        "ctr_last": float(np.mean(clicked[settled:])),
        **exposure.metrics(learner.clicks, learner.model().tail),
    }
    return Run(regret, measures)
