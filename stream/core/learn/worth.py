"""Learns what a click on each item is worth: its own weight, and the rewards that follow it.

For each kind of reward, an item's amount per click is shrunk toward what its attributes predict.
Values are kept as sums by order of magnitude, and are clipped only when they are read. So the
result does not depend on their order, and an absurd one is found out even if it came first.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from stream.batch import Arrays, Floats, Ints
from stream.core.observation import Correction
from stream.core.rewards import Rewards, click_weight
from stream.policies.arrays import part
from stream.rules import CLICK

_USUAL = 0.95  # values are clipped at the magnitude that this share of them stays within
_WITNESSES = 3  # events, from which an item's own median value is believed
_LEAST_SHARE = 0.1  # of the mean amount: what attributes may predict, at the least
_NEGLIGIBLE = 1e-3  # of an event


class _Evidence:
    """The events of one kind, and the clicks since it was declared."""

    def __init__(self) -> None:
        self.clicks: dict[str, float] = defaultdict(float)
        # By item and by the exponent of the power of 2 above a value's size: events, and their sum.
        self.events: dict[tuple[str, int], Floats] = defaultdict(lambda: np.zeros(2))

    def arrays(self, numbers: Mapping[str, int]) -> Arrays:
        """Drop what is of retired items, and return the rest by the items' numbers."""
        for item in self.clicks.keys() - numbers.keys():
            del self.clicks[item]
        for key, (count, _) in list(self.events.items()):
            if key[0] not in numbers or count < _NEGLIGIBLE:
                del self.events[key]
        clicks = np.zeros(len(numbers))
        clicks[[numbers[item] for item in self.clicks]] = list(self.clicks.values())
        events = [(numbers[item], power, *sums) for (item, power), sums in self.events.items()]
        return {"clicks": np.maximum(clicks, 0), "events": np.reshape(events, (-1, 4))}


class Worth:
    """The evidence of every kind. That of a kind which is no longer declared is kept as it is."""

    def __init__(self, rewards: Rewards) -> None:
        self._rewards = {kind: reward for kind, reward in rewards.items() if kind != CLICK}
        self._click_weight = click_weight(rewards)
        self._kinds = {kind: _Evidence() for kind in self._rewards}

    def add(self, changes: Sequence[Correction], kept: Floats) -> None:
        """Take new and corrected carousels, each with the share that forgetting has left of it."""
        for each, share in zip(changes if self._rewards else (), kept.tolist(), strict=False):
            for seen, weight in ((each.before, -share), (each.after, share)):
                for slot in seen.clicked if seen else ():
                    for kind in self._rewards:
                        self._kinds[kind].clicks[seen.items[slot]] += weight  # type: ignore[union-attr]
                for outcome in seen.outcomes if seen else ():
                    if outcome.kind in self._rewards:
                        value = 1 if outcome.value is None else outcome.value
                        key = seen.items[outcome.slot], math.frexp(value)[1]  # type: ignore[union-attr]
                        self._kinds[outcome.kind].events[key] += weight, weight * value

    def forget(self, keep: float) -> None:
        for evidence in self._kinds.values():
            for item in evidence.clicks:
                evidence.clicks[item] *= keep
            for sums in evidence.events.values():
                sums *= keep

    def by_item(self, numbers: Mapping[str, int], columns: Floats, hope: float) -> Floats | None:
        """Return each item's worth relative to the usual one, or None while all are alike.

        A gain is taken `hope` standard deviations high, so that an unlucky start is not final.
        """
        worth = np.full(len(numbers), float(self._click_weight))
        for kind, reward in self._rewards.items():
            found = self._kinds[kind].arrays(numbers)
            if len(events := found["events"]):
                items, counts = events[:, 0].astype(int), events[:, 2]
                values = (
                    _clipped(items, *events[:, 1:].T) if reward.use_value else np.ones(len(items))
                )
                mean, spread = _per_click(items, counts, values, found["clicks"], columns)
                worth += reward.weight * (mean + hope * spread * (reward.weight > 0))
        if not len(worth) or (worth == worth[0]).all() & (worth[0] >= 0):
            return None
        relative: Floats = (worth / np.abs(worth).mean()).astype(np.float32)
        return relative

    def state(self, numbers: Mapping[str, int]) -> Arrays:
        found = {kind: evidence.arrays(numbers) for kind, evidence in self._kinds.items()}
        return {f"{kind}.{name}": a for kind, own in found.items() for name, a in own.items()}

    def restore(self, state: Arrays, item_ids: Sequence[str]) -> None:
        for kind in {key.partition(".")[0] for key in state}:
            evidence, own = self._kinds.setdefault(kind, _Evidence()), part(kind, state)
            clicks = zip(item_ids, own["clicks"].tolist(), strict=True)
            evidence.clicks.update((item, count) for item, count in clicks if count)
            for item, power, *sums in own["events"].tolist():
                evidence.events[item_ids[int(item)], int(power)] += sums


def _clipped(items: Ints, powers: Floats, counts: Floats, sums: Floats) -> Floats:
    """Return the mean value of each row of events, held within what is usual."""
    order = np.argsort(powers)
    below = counts[order].cumsum()
    # The largest value never sets the bound. A kind's only value counts as 1 at most.
    rank = min(_USUAL * below[-1], below[-1] - 1)
    bounds = np.full(len(items), powers[order][np.searchsorted(below, rank)] if rank > 0 else 0)
    totals, passed = np.bincount(items, counts), Counter[int]()
    medians = np.full(len(totals), -np.inf)
    for row in order[totals[items[order]] >= _WITNESSES].tolist():
        if passed[item := items[row]] < totals[item] / 2:
            medians[item] = powers[row]
        passed[item] += counts[row]
    limits = 2 ** np.maximum(bounds, medians[items] + 1)
    values: Floats = np.clip(sums / counts, -limits, limits)
    return values


def _per_click(
    items: Ints, counts: Floats, values: Floats, clicks: Floats, columns: Floats
) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of each item's amount per click.

    Beforehand, items differ by as much as the mean amount, half of that variance being their
    attributes'. The noise of one click is that of a compound Poisson sum.
    """
    amounts, total = np.bincount(items, counts * values, len(clicks)), max(clicks.sum(), 1)
    usual, size = amounts.sum() / total, counts @ np.abs(values) / total
    if not size:
        return np.zeros(len(clicks)), np.zeros(len(clicks))
    noise = counts @ values**2 / total
    own = size**2 / 2
    pseudo_clicks, prior = noise / own, np.full(len(clicks), usual)
    if columns.size:
        centred = columns - np.average(columns, axis=0, weights=clicks + 1e-9)
        known = np.flatnonzero((clicks > 0) | (amounts != 0))
        x, shrink = centred[known].astype(float), 1 / (clicks[known] + pseudo_clicks)
        gram = x.T * (clicks[known] * shrink) @ x + np.eye(x.shape[1])
        prior += centred @ np.linalg.solve(gram, x.T @ ((amounts - usual * clicks)[known] * shrink))
        if usual:
            prior = usual * np.maximum(prior / usual, _LEAST_SHARE)
    weight = clicks + pseudo_clicks
    mean = (amounts + pseudo_clicks * prior) / weight
    return mean, np.sqrt(noise * np.abs(mean) / size / weight)
