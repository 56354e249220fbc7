"""Adds new events to what is known of a request id, and says what the updater must be told."""

from itertools import zip_longest
from typing import Any, Generic, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stream.core.join.held import Events, Held, Origin
from stream.core.join.matching import MatchSettings, Reject, match
from stream.core.observation import Correction, Observation


class Entry(Struct, Generic[Origin], array_like=True, gc=False):
    """What is known of one request id. What was emitted for it is `match(events, settings)`."""

    events: Events[Origin]
    settings: MatchSettings
    stamps: tuple[int, int] | None = None  # of its first and its latest emission
    forgotten: bool = False  # its user is, so that later events are stripped too


class Settled(NamedTuple, Generic[Origin]):
    """An entry with its new events, what they changed, and its clicks that count for nothing."""

    entry: Entry[Origin]
    corrections: list[Correction]
    unmatched: list[Reject[Origin]]


def settle(
    known: Entry[Origin] | None, new: Events[Origin], settings: MatchSettings
) -> Settled[Origin]:
    """Merge the events, leaving `known` as it is. An event that comes twice changes nothing."""
    if known is None:
        events, before = new, new.inherited
    else:
        old = known.events
        inherited = [seen for seen in new.inherited if seen not in old.inherited]
        events = Events(
            [*old.impressions], [*old.clicks], [*old.responses], old.inherited + inherited
        )
        for held in every(new):
            if not events.has(held):
                events.add(held)
        before = match(old, known.settings).observations + inherited
    after, unmatched = match(events, settings)
    entry = replace(known, events=events, settings=settings) if known else Entry(events, settings)
    return Settled(entry, _corrections(before, after), unmatched)


def every(events: Events[Origin]) -> list[Held[Any, Origin]]:
    return [*events.impressions, *events.clicks, *events.responses]


def _corrections(before: list[Observation], after: list[Observation]) -> list[Correction]:
    if not before:
        return [Correction(None, seen) for seen in after]
    gone, new = [*before], []
    for seen in after:
        # An earlier copy of an impression moves its time, which is no change worth telling.
        same = [old for old in gone if replace(old, time=seen.time) == seen]
        if same:
            gone.remove(min(same, key=lambda old: abs(old.time - seen.time)))
        else:
            new.append(seen)
    return [Correction(old, seen) for old, seen in zip_longest(gone, new)]
