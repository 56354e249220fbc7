"""The items topic: a record for each change to the catalogue, keyed by the item's id."""

from collections.abc import Sequence
from contextlib import closing, suppress

from stream import events, limits
from stream.config.services import TopicSettings
from stream.core.learn.catalogue import ActiveItems, Catalogue
from stream.errors import BadMessage, CarouselError
from stream.kafka import topics
from stream.kafka.transport import Broker, Record, deliver, partitions_of, read_to_end


def apply_item(record: Record, catalogue: ActiveItems | Catalogue) -> None:
    """Make the change that a record of the topic holds, or raise `BadMessage`."""
    if record.value is not None:
        item = events.decode(record.value, events.Item)
    else:
        try:
            item = events.Item((record.key or b"").decode(), active=False)
        except UnicodeDecodeError:
            raise BadMessage("invalid", "a tombstone's key must be an item id in UTF-8") from None
    catalogue.set_active(item.item_id, item.active, item.attributes)


def read_catalogue(broker: Broker, names: TopicSettings) -> set[str]:
    """Return the active items."""
    partitions, active = partitions_of(topics.require(broker, names, ["items"])), ActiveItems()
    with closing(broker.reader(names.group("command"))) as reader:
        for record in read_to_end(reader, reader.beginnings(partitions)):
            with suppress(BadMessage):
                apply_item(record, active)
    return active


def write_items(
    broker: Broker, names: TopicSettings, changes: Sequence[tuple[str, bool]]
) -> tuple[set[str], set[str]]:
    """Make all of the changes or none. Returns the active items before and after."""
    states = dict(changes)
    for item_id in states:
        if not 0 < len(item_id) <= limits.ID_LENGTH:
            raise CarouselError(
                f"{item_id[:40]!r} is no item id: one has 1 to {limits.ID_LENGTH} characters."
            )
    before = read_catalogue(broker, names)
    after = {item_id for item_id in before | states.keys() if states.get(item_id, True)}
    if len(after) > limits.ITEMS:
        raise CarouselError(f"That would make {len(after):,} items; the limit is {limits.ITEMS:,}.")
    writer = broker.writer()
    for item_id, active in states.items():
        writer.send(
            names.name("items"), events.encode(events.Item(item_id, active)), item_id.encode()
        )
    deliver(writer)
    return before, after
