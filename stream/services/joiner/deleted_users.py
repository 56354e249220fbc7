"""Strips a deleted user from the events of a request id. Its items and clicks stay."""

from typing import Any

from stream.core.deletions import Deletions
from stream.core.join import Events, Held
from stream.core.user_context import strip
from stream.events import encode
from stream.services.dead_letters import Origin


def user_ids(events: Events[Origin]) -> list[str]:
    return sorted({held.event.user_id for held in _with_a_user(events) if held.event.user_id})


def is_covered(events: Events[Origin], deletions: Deletions) -> bool:
    """Return whether any of the events is of a user who was deleted after it."""
    return bool(deletions) and any(
        deletions.covers(held.event.user_id, held.time) for held in _with_a_user(events)
    )


def strip_events(events: Events[Origin]) -> None:
    for held in _with_a_user(events):
        strip(held.event)
        held.features = None
    for click in events.clicks:  # whose own bytes may name the user in a field of the app's
        if click.origin:
            click.origin.value = encode(click.event)


def _with_a_user(events: Events[Origin]) -> list[Held[Any, Origin]]:
    return [*events.impressions, *events.responses]
