"""Each user's clicks in the long tail, kept for the users who clicked most recently."""

from collections import OrderedDict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

import numpy as np

from stream.batch import Floats

_PSEUDO_CLICKS = 2  # how many clicks the default counts for beside a user's own


class Profile(NamedTuple):
    """One user's clicks in the long tail, and in all."""

    tail_clicks: int = 0
    clicks: int = 0


_NEW_USER = Profile()


class Profiles:
    """The profiles of a bounded number of users."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.by_user: OrderedDict[str, Profile] = OrderedDict()  # the least recent first
        self.times: dict[str, float] = {}  # when each last changed, where a service has said

    def put(self, user_id: str, profile: Profile) -> None:
        self.by_user[user_id] = profile
        self.by_user.move_to_end(user_id)
        if len(self.by_user) > self.capacity:
            self.remove(next(iter(self.by_user)))

    def remove(self, user_id: str) -> None:
        self.by_user.pop(user_id, None)
        self.times.pop(user_id, None)

    def touch(self, user_ids: Iterable[str], now: float) -> None:
        self.times.update((user_id, now) for user_id in user_ids if user_id in self.by_user)

    def expire(self, before: float) -> None:
        """Drop the profiles that have not changed since a time."""
        while self.by_user and self.times.get(first := next(iter(self.by_user)), inf) < before:
            self.remove(first)

    def count(self, user_id: str, tail_clicks: int, clicks: int) -> None:
        """Add clicks to a user's profile. A correction may take some away."""
        before = self.by_user.get(user_id, _NEW_USER)
        clicks = max(before.clicks + clicks, 0)
        self.put(user_id, Profile(min(max(before.tail_clicks + tail_clicks, 0), clicks), clicks))

    def tail_preferences(self, user_ids: Iterable[str | None], default: float) -> Floats:
        """P(long tail | user): the share of their clicks there, smoothed toward the default."""
        profiles = (self.by_user.get(user_id or "", _NEW_USER) for user_id in user_ids)
        prior = _PSEUDO_CLICKS * default
        return np.array([(tail + prior) / (clicks + _PSEUDO_CLICKS) for tail, clicks in profiles])
