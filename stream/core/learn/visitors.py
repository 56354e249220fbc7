"""Weighs carousels so that no bot, and no one visitor, has much say in the model."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from stream.batch import Arrays, Bools, Carousels, Floats, Ints

_MEMORY = 20_000  # carousels
_BUCKETS = 1 << 15
_CLICK_LOAD = 10  # where a carousel has 1
# A visitor counts in full up to this load, or this many times the median visitor's.
_ALLOWANCE, _ALLOWANCE_IN_MEDIANS = 100, 10
_BOT_CLICKS = 3
_EAGER = 0.2  # a rate of clicks at which a person may well click all that is in view
_RATE_GUESS = np.array([0.5, 10])  # clicks and slots


class Visitors:
    """Tracks each visitor's recent load, and how readily people click.

    Loads are kept by a short hash that many ids share, so there is no user to forget here.
    """

    def __init__(self) -> None:
        self._loads = np.zeros(_BUCKETS, np.float32)
        self._people = np.zeros(2)  # see `_of_people`
        self._anonymous = 0.0  # carousels with no user, which are a visitor each

    def observe(self, carousels: Carousels) -> None:
        """Count new carousels."""
        keep = np.exp(-len(carousels) / _MEMORY)
        self._loads *= keep
        named = self._add_loads(carousels, 1 + _CLICK_LOAD * carousels.clicks.sum(axis=1))
        self._anonymous = keep * self._anonymous + len(carousels) - named
        self._people = keep * self._people + _of_people(carousels)

    def correct(self, before: Carousels, after: Carousels) -> None:
        """Count the clicks that came late."""
        self._add_loads(after, _CLICK_LOAD * (after.clicks & ~before.clicks).sum(axis=1))
        self._people = np.maximum(self._people + _of_people(after) - _of_people(before), 0)

    def trust(self, carousels: Carousels) -> Floats:
        """Return the weight of each carousel, which is 1 for nearly all."""
        clicks, slots = self._people + _RATE_GUESS
        of_bots = min(clicks / slots / _EAGER, 1) ** _BOT_CLICKS
        trust: Floats = np.where(_like_bots(carousels), of_bots, 1.0)
        return trust * self.trust_by_load(carousels.user_ids) if carousels.user_ids else trust

    def trust_by_load(self, user_ids: Sequence[str | None]) -> Floats:
        """Return a weight that falls with the square of the load, so that its sum is bounded."""
        named, buckets = _buckets(user_ids)
        trust, loads = np.ones(len(user_ids)), self._loads[buckets]
        if loads.max(initial=0) > _ALLOWANCE:
            recent = np.pad(
                self._loads[self._loads > 0.5], (0, int(self._anonymous)), constant_values=1
            )
            allowance = max(_ALLOWANCE, _ALLOWANCE_IN_MEDIANS * float(np.median(recent)))
            trust[named] = (allowance / np.maximum(loads, allowance)) ** 2
        return trust

    def state(self) -> Arrays:
        loaded = np.flatnonzero(self._loads)
        totals = np.append(self._people, self._anonymous)
        return {"buckets": loaded.astype(np.uint16), "loads": self._loads[loaded], "totals": totals}

    def restore(self, state: Arrays) -> None:
        if state:
            self._loads[state["buckets"]] = state["loads"]
            self._people, self._anonymous = state["totals"][:2].copy(), float(state["totals"][2])

    def _add_loads(self, carousels: Carousels, loads: Ints) -> int:
        """Add each carousel's load to its visitor's. Return how many had one."""
        named, buckets = _buckets(carousels.user_ids)
        self._loads += np.bincount(buckets, loads[named], _BUCKETS)
        return len(named)


def _buckets(user_ids: Sequence[str | None]) -> tuple[Ints, Ints]:
    """Return the places of the ids that are given, and their buckets."""
    places = [place for place, user_id in enumerate(user_ids) if user_id]
    hashes = [crc32(user_id.encode(errors="replace")) for user_id in user_ids if user_id]
    return np.array(places, int), np.array(hashes, int) % _BUCKETS


def _of_people(carousels: Carousels) -> Ints:
    """Count the clicks and the slots in view, in the carousels that are unlike a bot's."""
    seen = carousels.in_view & ~_like_bots(carousels)[:, None]
    return np.array([carousels.clicks.sum(where=seen), seen.sum()])


def _like_bots(carousels: Carousels) -> Bools:
    """Mark the carousels with several clicks, and no skip in view."""
    skipless = carousels.clicks.all(axis=1, where=carousels.in_view)
    like: Bools = skipless & (carousels.clicks.sum(axis=1) >= _BOT_CLICKS)
    return like
