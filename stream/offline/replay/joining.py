"""Drives the join from logs, in memory that does not grow with them.

Events are sorted on disk by request id, so that the join holds one carousel at a time however many
lie within a window. Its observations are sorted again, by time, to be learned from.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from math import inf

import msgspec

from stream import events
from stream.config.services import JoinSettings
from stream.core.join import Held, Join
from stream.core.learn.catalogue import Catalogue
from stream.core.observation import Observation
from stream.errors import BadMessage
from stream.files.logs.entry import Click, Entry, Impression, Response, SlotRows
from stream.files.text import BadLine
from stream.offline.replay.rejects import Rejects

Origin = tuple[int, int]  # the file's number and the line
SortRow = tuple[str | float, str | float, str | float, bytes]

HOLE = ""  # in place of an item, where a table has no row for a slot

_EVENTS_PER_REQUEST = 2_000  # far past any real carousel, as when every id is "unknown"
_ORDER = {Impression: 0, SlotRows: 0, Response: 1, Click: 2}

_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode
decode_observation = msgspec.msgpack.Decoder(Observation).decode


class LogJoin:
    """Joins a log's events into observations."""

    def __init__(
        self, settings: JoinSettings, rejects: Rejects, place: Callable[[int, int], str]
    ) -> None:
        self.catalogue = Catalogue()
        self.repeats = 0
        self.untimed = 0  # carousels of which no event has a timestamp
        self.span = inf, -inf  # the first and last times of the others
        self._join: Join[Origin] = Join(settings.window, settings.visible)
        self._rejects = rejects
        self._place = place

    def by_request(self, entries: Iterable[Entry]) -> Iterator[SortRow]:
        """The records to sort for `by_time`."""
        for entry in entries:
            event, time = entry.event, inf if entry.time is None else entry.time
            try:
                yield event.request_id, _ORDER[type(event)], time, _encode(entry)
            except (UnicodeEncodeError, OverflowError) as error:
                self._reject("invalid", ascii(str(error))[1:-1], (entry.file, entry.line))

    def by_time(self, sorted_entries: Iterable[bytes]) -> Iterator[SortRow]:
        """Observations as records to sort. Those with no time come first, in the files' order."""
        entries = map(_decode_entry, sorted_entries)
        for request_id, group in groupby(entries, lambda entry: entry.event.request_id):
            held: list[Entry] = []
            for entry in group:
                if len(held) < _EVENTS_PER_REQUEST:
                    held.append(entry)
                else:
                    detail = f"{request_id!r} has more than {_EVENTS_PER_REQUEST:,} events"
                    self._reject("too_many_events", detail, (entry.file, entry.line))
            # An event with no timestamp is taken to be as old as its carousel.
            time = next((entry.time for entry in held if entry.time is not None), None)
            for seen, (file, line) in self._observe(held, time or 0.0):
                if time is None:
                    self.untimed += 1
                    yield -1, file, line, _encode(seen)
                else:
                    self.span = min(self.span[0], seen.time), max(self.span[1], seen.time)
                    yield seen.time, request_id, 0, _encode(seen)

    def _observe(self, entries: list[Entry], default: float) -> list[tuple[Observation, Origin]]:
        join = self._join
        impressions: list[Held[events.Impression, Origin]] = []
        rows: list[list[Entry]] = []  # a table's, by carousel
        for entry in entries:
            event, origin = entry.event, (entry.file, entry.line)
            time = entry.time = default if entry.time is None else entry.time
            if isinstance(event, Impression):
                impressions.append(Held(event, time, origin, entry.features))
            elif isinstance(event, Click):
                join.add_click(Held(event, time, origin))
            elif isinstance(event, Response):
                join.add_response(Held(event, time, origin, entry.features))
            elif rows and abs(time - (rows[-1][-1].time or 0)) <= 2 * join.window:
                rows[-1].append(entry)
            else:
                rows.append([entry])
        impressions += map(self._assemble, rows)
        observed = []
        for impression in sorted(impressions, key=lambda held: held.time):
            seen = join.close(impression)
            if seen is None:
                self.repeats += 1
            elif self._number_items(seen, impression.origin):
                observed.append((seen, impression.origin))
        join.expire(inf)
        join.forget(inf)
        while join.rejects:
            self._reject(*join.rejects.pop())
        return observed

    def _assemble(self, entries: list[Entry]) -> Held[events.Impression, Origin]:
        """The impression that a table's rows make. Their clicks go to the join."""
        first, time = entries[0], entries[0].time or 0.0
        shown = events.Impression(first.event.request_id, [])
        items: dict[int, str] = {}
        chances: dict[int, float | None] = {}
        features, repeated = None, False
        for entry in entries:
            rows = entry.event
            assert isinstance(rows, SlotRows)
            features = features or entry.features
            shown.user_id = shown.user_id or rows.user_id
            shown.segment = shown.segment or rows.segment
            shown.variant = shown.variant or rows.variant
            shown.visible = shown.visible or rows.visible
            shown.context_items = shown.context_items or rows.context_items
            if cells := {k: v for k, v in (rows.attributes or {}).items() if v is not None}:
                shown.attributes = cells | (shown.attributes or {})
            for slot in rows.slots:
                origin, known = (entry.file, slot.line), slot.position in items
                if items.setdefault(slot.position, slot.item_id) != slot.item_id:
                    detail = f"position {slot.position} of {rows.request_id!r} holds another item"
                    self._reject("conflicting_slot", detail, origin)
                    continue
                repeated |= known and not slot.clicked
                chances[slot.position] = chances.get(slot.position) or slot.propensity
                if slot.clicked:
                    click = events.Click(rows.request_id, slot.item_id)
                    self._join.add_click(Held(click, time, origin))
        self.repeats += repeated
        positions = range(1, max(items) + 1)
        shown.items = [items.get(position, HOLE) for position in positions]
        if any(chances.values()):
            given = [chances.get(position, 1.0) or 0.0 for position in positions]
            shown.propensities = given[: given.index(0)] if 0 in given else given
        return Held(shown, time, (first.file, first.line), features)

    def _number_items(self, seen: Observation, origin: Origin) -> bool:
        try:
            for item_id in seen.items:
                if item_id not in self.catalogue.numbers and item_id != HOLE:
                    self.catalogue.number(item_id)
        except BadMessage as error:
            self._reject(error.reason, error.detail, origin)
            return False
        return True

    def _reject(self, reason: str, detail: str, origin: Origin) -> None:
        self._rejects.add(BadLine(self._place(*origin), reason, detail), origin)
