"""A record of the items topic."""

from stream import events
from stream.errors import BadMessage
from stream.events import Item
from stream.kafka.transport import Record


def read_item(record: Record, on_ignored: events.OnIgnored | None = None) -> Item:
    """Return the change that a record of the topic holds, or raise `BadMessage`."""
    if record.value is not None:
        return events.decode(record.value, Item, on_ignored)
    try:
        return Item((record.key or b"").decode(), active=False)
    except UnicodeDecodeError:
        raise BadMessage("invalid", "a tombstone's key must be an item id in UTF-8") from None
