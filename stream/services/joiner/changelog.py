"""What a joiner writes for other joiners: its changelog, and the events that it forwards."""

from collections.abc import Iterator, Sequence
from math import inf

import msgspec
from msgspec import Struct, field

from stream import limits
from stream.core.join import Events, Held
from stream.core.join.settling import Entry
from stream.kafka.transport import Topic
from stream.services.dead_letters import Origin
from stream.services.joiner.index import Stored
from stream.wire.frame import Format

FORMAT = Format(b"CSjs", 1, "record of the joiner's state")
FORWARDED_FORMAT = Format(b"CSfw", 1, "forwarded event")

ENTRY_BYTES = limits.RECORD_BYTES - 100_000  # the most that one request id's events may take


class Inheritance(Struct):
    """How far the observations of the first release's joiners have been taken over."""

    unjoined: int  # the offset of the first impression that they had not committed as joined
    highest: dict[str, int] = field(default_factory=dict)  # the highest stamp read, by source


class Progress(Struct):
    """All of a partition's state but its entries. It ends every transaction."""

    source: str  # names this run of stamps
    topics: dict[str, Topic]  # by input
    settled: dict[str, int]  # by input: all before this offset is in the entries
    read: dict[str, int] = field(default_factory=dict)  # all before was forwarded or dead-lettered
    next_stamp: int = 0
    expired_until: float = -inf  # the time of the last entry that expired
    # An impression stamped in this span may have had clicks that are gone.
    forgotten: tuple[float, float] = (inf, -inf)
    clicks_lost: bool = False  # by retention, and the span does not cover them yet
    inheritance: Inheritance | None = None
    oldest: float | None = None  # the time of the first entry that has not expired

    def forget(self, start: float, end: float) -> None:
        self.forgotten = min(self.forgotten[0], start), max(self.forgotten[1], end)


class Change(Struct, omit_defaults=True):
    """One record of the changelog: entries that were settled at one time, or the progress."""

    time: float
    entries: Sequence[Stored] = ()
    progress: Progress | None = None


_encode = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(Entry[Origin]).decode


def encode_entry(entry: Entry[Origin]) -> bytes:
    """Return an entry's bytes. Only clicks keep their origin, as only they can still be refused."""
    events = entry.events
    bare: Events[Origin] = Events(
        [Held(h.event, h.stamp, h.arrival, None, h.features) for h in events.impressions],
        events.clicks,
        [Held(h.event, h.stamp, h.arrival, None, h.features) for h in events.responses],
        events.inherited,
    )
    return _encode(Entry(bare, entry.settings, entry.stamps, entry.forgotten))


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


def encode_progress(progress: Progress, time: float) -> bytes:
    return FORMAT.seal(Change(time, progress=progress))


def decode(record: bytes) -> Change:
    return FORMAT.unseal(record, Change)


def encode_forwarded(events: Events[Origin]) -> bytes:
    return FORWARDED_FORMAT.seal(events)


def decode_forwarded(record: bytes) -> Events[Origin]:
    return FORWARDED_FORMAT.unseal(record, Events[Origin])
