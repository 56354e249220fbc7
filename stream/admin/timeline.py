"""Every interaction and merge that Kafka holds: on their own topic, or by now only in histories."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby

import msgspec

from stream.core.deletions import Deletions
from stream.core.histories import Entry
from stream.core.histories.histories import user_of
from stream.core.histories.history import unpack
from stream.errors import BadMessage, CarouselError
from stream.events import Interaction, Merge, seconds
from stream.files.disksort import disk_sort
from stream.kafka.interactions import read_interaction
from stream.kafka.transport import Record
from stream.wire import histories

Timed = tuple[float, Interaction | Merge]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[str, bytes | None]).decode


def from_histories(records: Iterable[Record], deletions: Deletions) -> Iterator[Timed]:
    """Yield what would rebuild the histories, but for clicks, which belong to their carousels."""
    for key, value in _compacted(records):
        with suppress(CarouselError):  # which the services pass over too
            user_id, history = user_of(key), unpack(histories.decode(value))
            for entry in history.entries:
                ids = user_id, entry.visitor
                if not entry.request_id and not _covers(deletions, ids, entry.time):
                    yield entry.time, _interaction(entry.visitor or user_id, entry)
            for time, visitor in history.merged_from:
                if user_id and not _covers(deletions, (user_id, visitor), time):
                    yield time, Merge(user_id, visitor)


def from_topic(
    records: Iterable[Record], deletions: Deletions, on_bad: Callable[[Record, BadMessage], None]
) -> Iterator[Timed]:
    """Yield the messages as a history would have them, so that one in both places is the same."""
    for record in records:
        try:
            message = read_interaction(record.value)
        except BadMessage as error:
            on_bad(record, error)
            continue
        if isinstance(message, Merge):
            time = record.time if message.timestamp is None else seconds(message.timestamp)
            time = min(time, record.time)
            ids: Iterable[str | None] = message.user_id, message.visitor
        else:
            entry = Entry.of(message, record.time)
            time, message, ids = entry.time, _interaction(message.user_id, entry), [message.user_id]
        # A stamp may be ahead, but nothing happened after its record was sent.
        if not _covers(deletions, ids, min(time, record.time)):
            yield time, message


def _compacted(records: Iterable[Record]) -> Iterator[tuple[str, bytes]]:
    """Yield each key's last history, as Kafka compacts only now and then."""
    with disk_sort() as rows:
        keyed = (((record.key or b"").decode(errors="replace"), record.value) for record in records)
        rows.extend((pair[0], 0, 0, _encode(pair)) for pair in keyed)
        for key, versions in groupby(map(_decode, rows), lambda pair: pair[0]):
            ((_, value),) = deque(versions, 1)
            if value and key != histories.POSITION_KEY:
                yield key, value


def _interaction(user_id: str | None, entry: Entry) -> Interaction:
    return Interaction(
        entry.item_id, user_id or None, entry.kind, entry.value, None, entry.event_id
    )


def _covers(deletions: Deletions, user_ids: Iterable[str | None], time: float) -> bool:
    return any(deletions.covers(user_id, time) for user_id in user_ids)
