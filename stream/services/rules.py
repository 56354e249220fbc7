"""The rules topic: an editor's rules for a surface, as JSON, keyed by its name.

They replace the rules of the surface's settings, until a tombstone takes them back.
"""

from contextlib import suppress

from stream import events, limits, rules
from stream.config import Settings
from stream.errors import BadMessage
from stream.kafka import topics
from stream.kafka.transport import Broker, Record, deliver
from stream.rules import Rules
from stream.services.whole_topics import read_whole


def apply(record: Record, edited: dict[str, Rules]) -> None:
    """Bring the edited rules up to date with a record, or raise `BadMessage`."""
    surface = (record.key or b"").decode(errors="replace")
    if record.value is None:
        edited.pop(surface, None)
        return
    try:
        edited[surface] = rules.read(events.parse(record.value))
    except ValueError as error:
        raise BadMessage("invalid", f"the rules of {surface!a}: {error}") from None


def checked(given: object, surface: str, settings: Settings) -> Rules:
    """Return rules that a surface can follow, or raise `BadMessage`."""
    size = settings.ranker_of(surface).rank.size
    try:
        found = rules.read(given)
    except ValueError as error:
        raise BadMessage("invalid", str(error)) from None
    try:
        found.check(settings.rewards, size)
    except ValueError as error:
        raise BadMessage("bad_rules", str(error)) from None
    if len(events.encode(found)) > limits.MESSAGE_BYTES:
        raise BadMessage("oversized", f"they are past the limit of {limits.MESSAGE_BYTES:,} bytes")
    return found


def read_edited(broker: Broker, settings: Settings) -> dict[str, Rules]:
    edited: dict[str, Rules] = {}
    topic = broker.describe([settings.topics.name("rules")])  # which may not exist yet
    for record in read_whole(broker, settings.topics, topic):
        with suppress(BadMessage):
            apply(record, edited)
    return edited


def write(broker: Broker, settings: Settings, surface: str, edited: Rules | None) -> None:
    """Store a surface's rules, or with None go back to those of its settings."""
    topics.create_missing(broker, settings.topics, ["rules"])
    writer, value = broker.writer(), None if edited is None else events.encode(edited)
    writer.send(settings.topics.name("rules"), value, surface.encode())
    deliver(writer)
