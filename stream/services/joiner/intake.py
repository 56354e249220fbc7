"""Reads one partition's records into events that wait, forwarding those that belong elsewhere."""

from collections.abc import Sequence
from math import inf
from typing import Any

from stream import events
from stream.config import Settings
from stream.core.join import Events, Held, hold
from stream.core.join.settling import every
from stream.core.join.waiting import Waiting
from stream.core.join.watermark import Watermarks
from stream.core.observation import Observation
from stream.errors import BadMessage
from stream.kafka.topics import home_partition
from stream.kafka.transport import Record
from stream.services.dead_letters import Origin
from stream.services.joiner import changelog
from stream.services.joiner.changelog import Progress
from stream.services.joiner.outbox import Outbox
from stream.services.metrics import JoinerMetrics
from stream.wire import observations

_KINDS: dict[str, Any] = {
    "impressions": events.Impression,
    "clicks": events.Click,
    "responses": events.Response,
}
_ORIGINAL_BYTES = 4096  # of a click, kept until the horizon in case it must be dead-lettered


class Intake:
    """How far each input has been read, and the events that have not been settled yet."""

    def __init__(
        self,
        number: int,
        settings: Settings,
        progress: Progress,
        outbox: Outbox,
        metrics: JoinerMetrics,
    ) -> None:
        self.positions = dict(progress.settled)  # the next offset to read, by input
        self.watermarks = Watermarks()
        self.waiting: Waiting[Origin] = Waiting(settings.join.wait_s)
        self.inherited: dict[str, Events[Origin]] = {}  # to be settled at once
        self._number, self._partitions = number, progress.topics["impressions"].partitions
        self._settings, self._progress = settings, progress
        self._outbox, self._metrics = outbox, metrics

    def read(self, role: str, records: Sequence[Record], now: float) -> None:
        """Take the next records of one input."""
        read_before, arrival, arrived_before = self._progress.read.get(role, 0), now, 0.0
        for record in records:
            if role not in self.positions:
                return
            self.positions[role] = record.offset + 1
            is_new = record.offset >= read_before
            try:
                if role == "observations":
                    self._inherit(record, now)
                    continue
                if record.offset >= arrived_before:
                    arrival, arrived_before = self.watermarks.arrival(role, record.offset, now)
                if role == "forwarded":
                    self._take_forwarded(record, arrival, is_new)
                else:
                    self._queue(self._hold(role, record, arrival), role, record, arrival, is_new)
            except BadMessage as error:
                if is_new:
                    self._outbox.dead_letter(Origin.of(record), error.reason, error.detail)

    def _hold(self, role: str, record: Record, arrival: float) -> Held[Any, Origin]:
        data = record.value or b""
        event = events.decode(data, _KINDS[role], self._metrics.ignore)
        stamp = record.time if event.timestamp is None else events.seconds(event.timestamp)
        if role == "responses":  # a ranker may know of a surface before its joiners do
            data = b""
        elif role == "impressions" and event.surface is not None:
            try:
                self._settings.surface(event.surface)
            except BadMessage as error:  # its clicks still teach
                self._metrics.ignore("surface", error.detail)
                event.surface = None
        elif role == "clicks":
            data = data if len(data) <= _ORIGINAL_BYTES else events.encode(event)
            if flaw := events.undeclared_kind(event, self._settings.rewards):
                self._metrics.ignore("kind", flaw)
            if self._progress.clicks_lost:  # those before this one
                self.found_clicks(record.time)
        return hold(
            event, stamp, arrival, Origin(record.topic, record.partition, record.offset, data)
        )

    def found_clicks(self, time: float) -> None:
        """Note the time from which no click has been lost to retention."""
        self._progress.forget(-inf, time)
        self._progress.clicks_lost = False

    def _queue(
        self, held: Held[Any, Origin], role: str, record: Record, arrival: float, is_new: bool
    ) -> None:
        home = home_partition(held.event.request_id, self._partitions)
        if home == self._number:
            self.waiting.add(held, role, record.offset, arrival, len(record.value or b""))
        elif is_new:
            if held.origin and len(held.origin.value) > _ORIGINAL_BYTES:  # or it might not fit
                held.origin.value = held.origin.value[:_ORIGINAL_BYTES]
            alone: Events[Origin] = Events()
            alone.add(held)
            self._outbox.forward(alone, home)
            self._metrics.misplaced.labels(role).inc()

    def _take_forwarded(self, record: Record, arrival: float, is_new: bool) -> None:
        forwarded = changelog.decode_forwarded(record.value or b"")
        for held in every(forwarded):
            self._queue(held, "forwarded", record, arrival, is_new)
        for seen in forwarded.inherited if is_new else ():
            self._keep_inherited(seen)

    def _inherit(self, record: Record, now: float) -> None:
        """Take what the first release's joiners emitted, just as the updater took it."""
        stamped, state = observations.decode(record.value or b""), self._progress.inheritance
        if stamped.format > 1 or state is None:  # the fence: the updater ignores any after it
            self._progress.inheritance = None
            del self.positions["observations"]
            return
        recent = record.time >= now - self._settings.join.horizon_s
        for stamp, _, seen, _ in stamped.emissions:
            if stamp > state.highest.get(stamped.source, -1):
                state.highest[stamped.source] = stamp
                if seen and (recent or stamp >= state.unjoined):
                    self._keep_inherited(seen)

    def _keep_inherited(self, seen: Observation) -> None:
        home = home_partition(seen.request_id, self._partitions)
        if home == self._number:
            self.inherited.setdefault(seen.request_id, Events()).inherited.append(seen)
        else:
            self._outbox.forward(Events(inherited=[seen]), home)
