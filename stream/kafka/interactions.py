"""A record of the interactions topic."""

from stream import events
from stream.errors import BadMessage
from stream.events import Interaction, Merge


def read_interaction(value: bytes | None) -> Interaction | Merge:
    """Return what a record of the topic holds, or raise `BadMessage`."""
    try:
        return events.decode(value or b"", Interaction)
    except BadMessage as error:
        if error.reason == "invalid" and "merge_from" in events.parse(value or b""):
            return events.decode(value or b"", Merge)
        raise
