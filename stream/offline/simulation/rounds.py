"""A policy among simulated users: the services' own ranking and learning, driven from arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import structs

from stream.batch import EMPTY, Carousels, Ints
from stream.config import Settings
from stream.config.named import DEFAULT
from stream.core.histories import Entry
from stream.core.learn import Batch, Learner
from stream.core.rank import Router
from stream.core.rank.offsets import KnownUsers
from stream.core.rank.router import Route
from stream.core.user_context import UserContext
from stream.diversity import Budget, Exposure
from stream.rules import CLICK
from stream.world import BaseWorld, Browsing, Reward, browse, expected_clicks, value


@dataclass(frozen=True, slots=True)
class Scenario:
    """The plan of a run. The defaults are those of Bendada, Salha and Bontempelli (2020)."""

    rounds: int = 100
    users_per_round: int = 20_000
    browse: Browsing = "first-click"
    reward: Reward = "any-click"


class Round(NamedTuple):
    """What one round showed, earned and lost. The figures are sums over its users."""

    carousels: Carousels
    reward: float  # expected from the true probabilities
    regret: float
    expected_clicks: float  # the same, allowing for how users browse


class Simulation:
    """Each round ranks for users drawn with replacement, and then learns from their clicks.

    Between rounds, the world may be replaced and the learner's items changed.
    """

    def __init__(self, world: BaseWorld, settings: Settings, scenario: Scenario, seed: int) -> None:
        policy = structs.replace(settings.policy, features=world.users.features.shape[1])
        self.world = world
        self.settings = structs.replace(settings, policy=policy)
        self.scenario = scenario
        self.round = 0
        self.learner = Learner(self.settings.learner, seed)
        self._keeps_histories = self.learner.takes_taste and settings.taste.histories
        self.budget = Budget(settings.xquad)
        self._stock(np.flatnonzero(world.active(1)), True)
        # With a stream each, every policy meets the same users under the same seed.
        self._arrivals, self._draws, self._browsing = np.random.default_rng(seed).spawn(3)

    def step(self) -> Round:
        played = self.play()
        self.learner.learn(Batch(played.carousels))
        if self._keeps_histories:
            shown, ids = played.carousels, self.learner.items.ids
            rows, slots = shown.clicks.nonzero()
            clicked = zip(rows.tolist(), shown.items[rows, slots].tolist(), strict=True)
            time, name = float(self.round), str(self.round)
            self.learner.tastes.histories.add(
                (shown.user_ids[row], Entry(time, ids[item], CLICK, request_id=name))
                for row, item in clicked
            )
        return played

    def play(self) -> Round:
        """Play the next round, without learning from it."""
        world, settings, scenario, learner = self.world, self.settings, self.scenario, self.learner
        self._begin_round()
        count, size = scenario.users_per_round, min(settings.rank.size, len(world.item_ids))
        visible = min(settings.join.visible, size)
        rows = self._arrivals.integers(len(world.users), size=count)
        # Only xQuAD and taste read what is kept of users, and keeping it is much of the work.
        user_ids: list[str | None] = [None] * count
        if settings.xquad.kind != "off" or self._keeps_histories:
            user_ids = [world.user_ids[row] for row in rows.tolist()]
        known = world.user_attributes
        described = [UserContext(attributes=known[row]) for row in rows.tolist()] if known else []
        users = learner.encode_users(world.users[rows], described)
        if self._keeps_histories:
            learner.tastes.refresh(learner.items.catalogue())
        models, budgets = {DEFAULT: learner.model()}, {Route(None, DEFAULT): self.budget}
        responder = Router.of(settings, learner, models, self._draws, budgets).default
        batch = responder.batch(users, user_ids, size)
        if self._keeps_histories:
            histories = learner.tastes.histories.entries(user_ids)
            batch = responder.source.apply(batch, histories, [None] * count)
        items = responder.ranker.rank(batch).items
        taste = batch.users.tastes.at(items) if isinstance(batch.users, KnownUsers) else None
        if self._keeps_histories and taste is None:
            taste = np.zeros((*items.shape, 2), np.float32)
        chances = world.chances(rows, self.in_world(items))
        clicks = browse(scenario.browse, chances, visible, self._browsing)
        times = np.full(count, float(self.round))
        values = value(chances, scenario.reward)
        best = world.best(rows, size, scenario.reward, self.round)
        return Round(
            Carousels(users, user_ids, items, clicks, np.full(count, visible), times, (), taste),
            float(values.sum()),
            float(np.maximum(best - values, 0).sum()),
            float(expected_clicks(scenario.browse, chances, visible).sum()),
        )

    def in_world(self, items: Ints) -> Ints:
        """Return the world's numbers of these items of the learner's."""
        numbers = {item_id: number for number, item_id in enumerate(self.world.item_ids)}
        own = np.array([*(numbers[item_id] for item_id in self.learner.items.ids), EMPTY])
        return own[items]

    def _begin_round(self) -> None:
        self.round += 1
        before, now = self.world.active(max(self.round - 1, 1)), self.world.active(self.round)
        self._stock(np.flatnonzero(before & ~now), False)
        self._stock(np.flatnonzero(now & ~before), True)

    def _stock(self, items: Ints, active: bool) -> None:
        item_ids, attributes = self.world.item_ids, self.world.item_attributes
        for item in items.tolist():
            own = attributes[item] if attributes else None
            self.learner.items.set_active(item_ids[item], active, own)


@dataclass(frozen=True, slots=True)
class Run:
    """What one policy did under one seed."""

    regret: list[float]  # a round
    measures: dict[str, float]


def run(simulation: Simulation, advance: Callable[[], None] = lambda: None) -> Run:
    """Play every round. `lambda` is the last in use. `ctr_last` and the exposure metrics are
    those of the last fifth.
    """
    rounds, learner = simulation.scenario.rounds, simulation.learner
    regret, reward, clicked, exposure = [], 0.0, [], Exposure()
    expected, items = 0.0, len(simulation.world.item_ids)
    clicks, tail = np.zeros(items, int), np.zeros(items, bool)  # by the world's numbers
    settled = rounds - max(1, rounds // 5)
    for number in range(rounds):
        played = simulation.step()
        regret.append(played.regret)
        reward += played.reward
        expected += played.expected_clicks / len(played.carousels)
        clicked.append(played.carousels.clicks.any(axis=1).mean())
        known = simulation.in_world(np.arange(len(learner.items)))
        clicks[known], tail[known] = learner.items.clicks, learner.items.tail()
        if number >= settled:
            exposure.add(simulation.in_world(played.carousels.items))
        advance()
    measures = {
        "lambda": simulation.budget.weight,
        "reward": reward,
        "clicks": float(learner.items.totals[1]),
        "expected_clicks": expected / rounds,
        "ctr": float(np.mean(clicked)),
        "ctr_last": float(np.mean(clicked[settled:])),
        **exposure.metrics(clicks, tail),
    }
    return Run(regret, measures)
