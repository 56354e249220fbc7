"""What a joiner writes for other joiners: its changelog, and the events that it forwards."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from stream import limits
from stream.core.join import Held
from stream.core.join.settling import JoinEntry
from stream.kafka.transport import Topic
from stream.services.dead_letters import Origin
from stream.services.joiner.index import Stored
from stream.services.joiner.upgrade import Inheritance, StoredEvents
from stream.wire.frame import Format

FORMAT = Format(b"CSjs", 1, "record of the joiner's state")
FORWARDED_FORMAT = Format(b"CSfw", 1, "forwarded event")

ENTRY_BYTES = limits.RECORD_BYTES - 100_000  # the most that one request id's events may take


class Span(NamedTuple):
    """A span of time, which is empty by default."""

    start: float = inf
    end: float = -inf

    def widened(self, start: float, end: float) -> "Span":
        return Span(min(self.start, start), max(self.end, end))


class JoinProgress(Struct):
    """All of a partition's state but its entries. It ends every transaction."""

    source: str  # names this run of stamps
    topics: dict[str, Topic]  # by input
    settled: dict[str, int]  # by input: all before this offset is in the entries
    read: dict[str, int] = field(default_factory=dict)  # all before was forwarded or dead-lettered
    next_stamp: int = 0
    expired_until: float = -inf  # the time of the last entry that expired
    # An impression stamped in the gap may have had clicks that are gone.
    gap: Span = field(default=Span(), name="forgotten")
    clicks_lost: bool = False  # by retention, and the gap does not cover them yet
    inheritance: Inheritance | None = None
    oldest: float | None = None  # the time of the first entry that has not expired


class Change(Struct, omit_defaults=True):
    """One record of the changelog: entries that were settled at one time, or the progress."""

    time: float
    entries: Sequence[Stored] = ()
    progress: JoinProgress | None = None


class _StoredEntry(JoinEntry[Origin]):
    """An entry as its bytes have it."""

    events: StoredEvents


_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(_StoredEntry).decode


def decode_entry(value: bytes) -> JoinEntry[Origin]:
    entry = _decode_entry(value)
    events = entry.events.converted() if entry.events.inherited else entry.events
    return JoinEntry(events, entry.settings, entry.stamps, entry.user_deleted)


def encode_entry(entry: JoinEntry[Origin]) -> bytes:
    """Return an entry's bytes. Only clicks keep their origin, as only they can still be refused."""
    events = entry.events
    bare = StoredEvents(
        [Held(h.event, h.stamp, h.arrival, None, h.features) for h in events.impressions],
        events.clicks,
        [Held(h.event, h.stamp, h.arrival, None, h.features) for h in events.responses],
    )
    return _encode(JoinEntry(bare, entry.settings, entry.stamps, entry.user_deleted))


def encode_entries(entries: Sequence[Stored], time: float) -> Iterator[bytes]:
    """Return as few records as a broker's limit on their size allows."""
    start = size = 0
    for at, entry in enumerate(entries):
        weight = len(entry.value) + 4 * sum(map(len, (entry.request_id, *entry.user_ids))) + 64
        if size and size + weight > limits.RECORD_BYTES:
            yield FORMAT.seal(Change(time, entries[start:at]))
            start, size = at, 0
        size += weight
    if size:
        yield FORMAT.seal(Change(time, entries[start:]))


def encode_progress(progress: JoinProgress, time: float) -> bytes:
    return FORMAT.seal(Change(time, progress=progress))


def decode(record: bytes) -> Change:
    return FORMAT.unseal(record, Change)


def encode_forwarded(events: StoredEvents) -> bytes:
    return FORWARDED_FORMAT.seal(events)


def decode_forwarded(record: bytes) -> StoredEvents:
    return FORWARDED_FORMAT.unseal(record, StoredEvents)
