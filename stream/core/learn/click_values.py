"""Learns what a click on each item is worth: its own weight, and the rewards that follow it.

Values are kept as sums by order of magnitude, and are clipped only when they are read. So the
result does not depend on their order, and an absurd one is found out even if it came first.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np

from stream.batch import Arrays, Floats
from stream.config.named import RewardSettings
from stream.core.learn import rates
from stream.core.observation import Correction, Observation
from stream.core.rewards import Rewards, click_weight
from stream.policies.arrays import part
from stream.rules import CLICK

_MOST_OPTIMISM = 3  # standard deviations
_NEGLIGIBLE = 1e-3  # of an event


class _Evidence:
    """The events of one kind, and the clicks since it was declared."""

    def __init__(self) -> None:
        self.clicks: dict[str, float] = defaultdict(float)
        # By item, the power of 2 above a value's size, and its sign: events, and their sum.
        self.events: dict[tuple[str, int, float], Floats] = defaultdict(lambda: np.zeros(2))

    def arrays(self, numbers: Mapping[str, int]) -> Arrays:
        """Drop what is of retired items, and return the rest by the items' numbers."""
        for item in self.clicks.keys() - numbers.keys():
            del self.clicks[item]
        for key, (count, _) in list(self.events.items()):
            if key[0] not in numbers or count < _NEGLIGIBLE:
                del self.events[key]
        clicks = np.zeros(len(numbers))
        clicks[[numbers[item] for item in self.clicks]] = list(self.clicks.values())
        events = [(numbers[item], power, *sums) for (item, power, _), sums in self.events.items()]
        return {"clicks": np.maximum(clicks, 0), "events": np.reshape(events, (-1, 4))}


class ClickValues:
    """Estimates each item's value per click. A kind that is no longer declared is kept as it is."""

    def __init__(self, rewards: Rewards) -> None:
        self._rewards = {kind: reward for kind, reward in rewards.items() if kind != CLICK}
        self._click_weight = click_weight(rewards)
        self._kinds = {kind: _Evidence() for kind in self._rewards}

    def add(self, changes: Sequence[Correction], kept: Floats) -> None:
        """Take new and corrected carousels, each with the share that decay has left of it."""
        for each, share in zip(changes, kept.tolist(), strict=True):
            for seen, weight in ((each.before, -share), (each.after, share)):
                if seen and (seen.clicked or seen.outcomes):
                    self._count(seen, weight)

    def _count(self, seen: Observation, weight: float) -> None:
        for kind, slot in product(self._rewards, seen.clicked):
            self._kinds[kind].clicks[seen.items[slot]] += weight
        for outcome in seen.outcomes:
            if outcome.kind in self._rewards:
                value = 1 if outcome.value is None else outcome.value
                power = math.frexp(value)[1]
                key = seen.items[outcome.slot], power, math.copysign(1, value)
                self._kinds[outcome.kind].events[key] += weight, weight * value

    def decay(self, keep: float) -> None:
        for evidence in self._kinds.values():
            for item in evidence.clicks:
                evidence.clicks[item] *= keep
            for sums in evidence.events.values():
                sums *= keep

    def by_item(
        self, numbers: Mapping[str, int], columns: Callable[[], Floats], optimism: float
    ) -> Floats | None:
        """Return each item's value relative to the usual one, or None while all are alike.

        A gain is taken `optimism` standard deviations high, so that an unlucky start is not final.
        """
        values = np.full(len(numbers), float(self._click_weight))
        for kind, reward in self._rewards.items():
            found = self._kinds[kind].arrays(numbers)
            if len(found["events"]):
                values += _added(found["clicks"], found["events"], reward, columns(), optimism)
        if not len(values) or (values == values[0]).all() & (values[0] >= 0):
            return None
        relative: Floats = (values / np.abs(values).mean()).astype(np.float32)
        return relative

    def state(self, numbers: Mapping[str, int]) -> Arrays:
        found = {kind: evidence.arrays(numbers) for kind, evidence in self._kinds.items()}
        return {f"{kind}.{name}": a for kind, own in found.items() for name, a in own.items()}

    def restore(self, state: Arrays, item_ids: Sequence[str]) -> None:
        for kind in {key.partition(".")[0] for key in state}:
            evidence, own = self._kinds.setdefault(kind, _Evidence()), part(kind, state)
            clicks = zip(item_ids, own["clicks"].tolist(), strict=True)
            evidence.clicks.update((item, count) for item, count in clicks if count)
            for item, power, count, total in own["events"].tolist():
                key = item_ids[int(item)], int(power), math.copysign(1, total)
                evidence.events[key] += count, total


def _added(
    clicks: Floats, events: Floats, reward: RewardSettings, columns: Floats, optimism: float
) -> Floats:
    """Return what the events of one kind add to a click on each item."""
    items, powers, counts, sums = events[:, 0].astype(int), *events[:, 1:].T
    values = rates.clipped(items, powers, counts, sums) if reward.use_value else np.ones(len(items))
    values = -np.abs(values) if reward.weight < 0 else values  # as in `outcome_worth`
    added = np.zeros(len(clicks))
    for sign in (1, -1):  # a refund may be a purchase of negative value
        if (rows := sign * values > 0).any():
            by_item = np.bincount(items[rows], counts[rows], len(clicks)).astype(float)
            mean, variance = rates.per_click(by_item, clicks, columns)
            if reward.use_value:
                totals = np.bincount(items[rows], np.abs(counts * values)[rows], len(clicks))
                value, own = rates.per_event(by_item, totals.astype(float), columns)
                mean, variance = mean * value, variance + own
            bonus = min(optimism, _MOST_OPTIMISM) * np.sqrt(variance) if sign > 0 else 0
            added += sign * abs(reward.weight) * mean * np.exp(bonus)
    return added
