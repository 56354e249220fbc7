"""What is kept of each user: clicks in the long tail, and any tally that rules need."""

from collections import OrderedDict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

import numpy as np

from stream.batch import Floats

_PSEUDO_CLICKS = 2  # how many clicks the default counts for beside a user's own
_PROFILE_BYTES = 300  # that one takes in memory beside its tally


class Profile(NamedTuple):
    """One user's clicks in the long tail, and in all."""

    tail_clicks: int = 0
    clicks: int = 0
    tally: bytes = b""  # see `stream.core.tally`


_NEW_USER = Profile()


class Profiles:
    """The profiles of a bounded number of users. Those that changed longest ago go first."""

    def __init__(self, capacity: int, history_mb: float = inf) -> None:
        self.capacity = capacity
        self._tally_room = history_mb * 1e6
        self._tallies: OrderedDict[str, int] = OrderedDict()  # their bytes, ordered as `by_user`
        self.by_user: OrderedDict[str, Profile] = OrderedDict()  # the least recent first
        self.times: dict[str, float] = {}  # when each last changed, where a service has said

    def put(self, user_id: str, profile: Profile) -> None:
        self.by_user[user_id] = profile
        self.by_user.move_to_end(user_id)
        self._tally_room += self._tallies.pop(user_id, 0)
        if profile.tally:
            self._tallies[user_id] = len(profile.tally) + _PROFILE_BYTES
            self._tally_room -= self._tallies[user_id]
        while self._tally_room < 0 and self._tallies:
            self.remove(next(iter(self._tallies)))
        if len(self.by_user) > self.capacity:
            self.remove(next(iter(self.by_user)))

    def get(self, user_id: str | None) -> Profile:
        return self.by_user.get(user_id or "", _NEW_USER)

    def remove(self, user_id: str) -> None:
        self.by_user.pop(user_id, None)
        self.times.pop(user_id, None)
        self._tally_room += self._tallies.pop(user_id, 0)

    def touch(self, user_ids: Iterable[str], now: float) -> None:
        self.times.update((user_id, now) for user_id in user_ids if user_id in self.by_user)

    def expire(self, before: float) -> None:
        """Drop the profiles that have not changed since a time."""
        while self.by_user and self.times.get(first := next(iter(self.by_user)), inf) < before:
            self.remove(first)

    def count(self, user_id: str, tail_clicks: int, clicks: int) -> None:
        """Add clicks to a user's profile. A correction may take some away."""
        before = self.get(user_id)
        clicks = max(before.clicks + clicks, 0)
        tail_clicks = min(max(before.tail_clicks + tail_clicks, 0), clicks)
        self.put(user_id, Profile(tail_clicks, clicks, before.tally))

    def tail_preferences(self, user_ids: Iterable[str | None], default: float) -> Floats:
        """Return P(long tail | user): their clicks' share there, smoothed toward the default."""
        profiles = (self.by_user.get(user_id or "", _NEW_USER) for user_id in user_ids)
        prior = _PSEUDO_CLICKS * default
        return np.array(
            [(tail + prior) / (clicks + _PSEUDO_CLICKS) for tail, clicks, _ in profiles]
        )
