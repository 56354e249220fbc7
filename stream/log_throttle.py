"""Rate limiting for log lines, so that an outage or a bad producer floods no log."""

from collections import Counter
from collections.abc import Callable
from math import inf
from time import monotonic

_INTERVAL_S = 10


class LogThrottle:
    """Lets through the first line of each kind, and then one every ten seconds."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._counts: Counter[str] = Counter()
        self._logged_at: dict[str, float] = {}

    def due(self, kind: str = "") -> int:
        """Count one occurrence. Return how many there have been if it is to be logged, else 0."""
        self._counts[kind] += 1
        if (now := self._clock()) < self._logged_at.get(kind, -inf) + _INTERVAL_S:
            return 0
        self._logged_at[kind] = now
        return self._counts[kind]
