"""Holds events in memory for `join.wait`, so that most carousels are emitted whole, and once."""

from collections import deque
from collections.abc import Mapping
from math import inf
from typing import Any, Generic

from msgspec import Struct

from stream.core.join.held import Events, Held, Origin
from stream.events import Impression, Response

_OVERHEAD = 1500  # bytes that an event takes in memory beside those of its record
_MOST_TAKEN = 5000  # request ids at a time


class _Queued(Struct, gc=False):
    """An event in its queue. `held` is None once it has left with another of its request id."""

    held: Held[Any, Any] | None
    offset: int
    due: float
    size: int
    is_impression: bool


class Waiting(Generic[Origin]):
    """A queue for each input and kind of event.

    When an impression or a click is due, all that waits of its request id leaves with it. A
    response waits twice as long, so that as a rule it leaves with its impression.
    """

    def __init__(self, wait: float) -> None:
        self.impressions = 0
        self.impression_bytes = self.other_bytes = 0
        self._wait = wait
        self._queues: dict[tuple[str, type], deque[_Queued]] = {}
        self._by_request: dict[str, list[_Queued]] = {}

    def add(
        self, held: Held[Any, Origin], name: str, offset: int, arrival: float, size: int
    ) -> None:
        """Queue an event that was read at an offset of an input."""
        kind = type(held.event)
        due = arrival + self._wait * (2 if kind is Response else 1)
        queued = _Queued(held, offset, due, size + _OVERHEAD, kind is Impression)
        if (queue := self._queues.get((name, kind))) is None:
            queue = self._queues[name, kind] = deque()
        queue.append(queued)
        self._by_request.setdefault(held.event.request_id, []).append(queued)
        self._count(queued, 1)

    def take_due(self, watermark: float, room: float) -> dict[str, Events[Origin]]:
        """Take what is due by the watermark, and the oldest of the rest if memory is short.

        Clicks and responses may take `room` bytes. Impressions, which are better left unread than
        emitted early, may take twice that.
        """
        taken: dict[str, Events[Origin]] = {}
        for (_, kind), queue in sorted(
            self._queues.items(), key=lambda q: q[0][1] is not Impression
        ):
            while queue and len(taken) < _MOST_TAKEN:
                if (held := queue[0].held) is not None:
                    due = queue[0].due <= watermark
                    if kind is Impression:
                        crowded = self.impression_bytes > 2 * room
                    else:
                        crowded = self.other_bytes > room
                    if not due and not crowded:
                        break
                    whole = kind is Impression or (due and kind is not Response)
                    self.take(held.event.request_id, taken, impressions=whole)
                queue.popleft()
        return taken

    def take(self, request_id: str, into: dict[str, Events[Origin]], impressions: bool) -> None:
        """Move the events of a request id, with or without its impressions."""
        if (events := into.get(request_id)) is None:
            events = into[request_id] = Events()
        for queued in self._by_request.pop(request_id, ()):
            if queued.is_impression and not impressions:
                self._by_request.setdefault(request_id, []).append(queued)
            elif queued.held is not None:
                events.add(queued.held)
                queued.held = None
                self._count(queued, -1)

    def settled(self, positions: Mapping[str, int]) -> dict[str, int]:
        """Return, for each input, the offset before which nothing waits or is unread."""
        offsets = dict(positions)
        for (name, _), queue in self._queues.items():
            if first := _first(queue):
                offsets[name] = min(offsets[name], first.offset)
        return offsets

    def next_impression_due(self) -> float:
        firsts = (_first(queue) for (_, kind), queue in self._queues.items() if kind is Impression)
        return min((first.due for first in firsts if first), default=inf)

    def _count(self, queued: _Queued, sign: int) -> None:
        if queued.is_impression:
            self.impressions += sign
            self.impression_bytes += sign * queued.size
        else:
            self.other_bytes += sign * queued.size


def _first(queue: deque[_Queued]) -> _Queued | None:
    while queue and queue[0].held is None:
        queue.popleft()
    return queue[0] if queue else None
