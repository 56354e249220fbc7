"""A record of the interactions topic."""

from stream import events
from stream.config.services import TopicSettings
from stream.errors import BadMessage
from stream.events import Interaction, Merge
from stream.kafka import topics
from stream.kafka.transport import Broker, deliver


def read_interaction(value: bytes | None) -> Interaction | Merge:
    """Return what a record of the topic holds, or raise `BadMessage`."""
    try:
        return events.decode(value or b"", Interaction)
    except BadMessage as error:
        if error.reason == "invalid" and "merge_from" in events.parse(value or b""):
            return events.decode(value or b"", Merge)
        raise


def record_key(message: Interaction | Merge) -> str:
    """Return the key under which a visitor's interactions and their merge stay in order."""
    return message.visitor if isinstance(message, Merge) else message.user_id or message.item_id


def send_merge(broker: Broker, names: TopicSettings, merge: Merge) -> None:
    """Record a merge, and wait until Kafka has it."""
    topics.create_missing(broker, names, ["interactions"])
    writer = broker.writer()
    writer.send(names.name("interactions"), events.encode(merge), record_key(merge).encode())
    deliver(writer)
