"""Strips a deleted user from the events of a request id. Its items and clicks stay."""

from stream.core.deletions import Deletions
from stream.core.join.held import Events, Origin
from stream.core.user_context import strip


def user_ids(found: Events[Origin]) -> list[str]:
    named = [held.event.user_id for held in found.impressions]
    named += [held.event.user_id for held in found.responses]
    named += [seen.user_id for seen in found.inherited]
    return sorted(set(filter(None, named)))


def is_covered(found: Events[Origin], deletions: Deletions) -> bool:
    """Whether any of the events is of a user who was deleted after it."""
    return bool(deletions) and (
        any(deletions.covers(held.event.user_id, held.time) for held in found.impressions)
        or any(deletions.covers(held.event.user_id, held.time) for held in found.responses)
        or any(deletions.covers(seen.user_id, seen.time) for seen in found.inherited)
    )


def strip_events(found: Events[Origin]) -> None:
    for shown in found.impressions:
        strip(shown.event)
        shown.features = None
    for answer in found.responses:
        strip(answer.event)
        answer.features = None
    for seen in found.inherited:
        strip(seen)
