"""One input partition of the joiner: how far it has been read, in offsets and in event time."""

from collections import deque
from math import inf
from statistics import median_low
from typing import Protocol

_RECENT = 15  # events whose median stamp is the clock
_NEIGHBOURS = 3  # on each side of an event, against which its stamp is judged
_MOST_IDLE_S = 2.0  # credited for one check: what happened in a longer gap was not watched


class Timed(Protocol):
    """An event with a stamp."""

    time: float


class Watermark:
    """The event time up to which an input partition has been read."""

    def __init__(self, window: float, position: int) -> None:
        self.window = window
        self.position = position  # the next offset to read
        self.end: int | None = None  # as last fetched; None while the broker does not answer
        self.kept_up = False  # at the last check, all that the one before saw had been read
        self.idle_s = 0.0  # time between the last two checks, if it was drained all through
        self.in_order = True  # roughly; if not, a stamp's neighbours say nothing about it
        self.clock = -inf
        self._drifted = -inf
        self._checked_at = 0.0
        self._recent: deque[Timed] = deque(maxlen=_RECENT)

    @property
    def drained(self) -> bool:
        return self.end is not None and self.position >= self.end

    def admit(self, event: Timed, written: float, now: float) -> None:
        """Count an event toward the clock, and pull back a stamp that is far in the future.

        A stamp that is merely ahead of those before it may follow a quiet night, so it is judged
        only when its later neighbours have come.
        """
        written = min(written, now)
        if event.time > (now if self.in_order else written) + self.window:
            event.time = written
        recent = self._recent
        recent.append(event)
        if len(recent) > _NEIGHBOURS and self.in_order:
            suspect = recent[-1 - _NEIGHBOURS]
            if suspect.time > min(event.time, recent[-2].time) + self.window:  # rare, so cheap
                usual = median_low([e.time for e in recent][-1 - 2 * _NEIGHBOURS :])
                if suspect.time > usual + self.window:
                    suspect.time = usual

    def tick(self, now: float) -> None:
        if len(self._recent) >= _NEIGHBOURS:
            self.clock = max(self.clock, min(now, median_low(e.time for e in self._recent)))

    def check(self, end: int | None, now: float) -> None:
        self.kept_up = self.drained
        idle = self.kept_up and end == self.end
        self.idle_s = min(max(now - self._checked_at, 0), _MOST_IDLE_S) if idle else 0
        self.end, self._checked_at = end, now

    def drift(self, since: float) -> None:
        """Let event time pass by the idle wall time, from the stamp of what is waiting on it."""
        if self.idle_s:
            self._drifted = max(self._drifted, self.clock, since) + self.idle_s

    def stop_drifting(self) -> None:
        self._drifted = -inf

    def frontier(self, now: float) -> float:
        """The event time up to which nothing more is expected."""
        return max(self.clock, min(self._drifted, now))
