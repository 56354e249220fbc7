"""Adds new events to what is known of a request id, and says what the updater must be told."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Generic, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stream.core.join.held import Events, Origin
from stream.core.join.matching import MatchSettings, Reject, match
from stream.core.observation import Correction, Observation


class JoinEntry(Struct, Generic[Origin], array_like=True, gc=False):
    """What is known of one request id. What was emitted for it is `match(events, settings)`."""

    events: Events[Origin]
    settings: MatchSettings
    stamps: tuple[int, int] | None = None  # of its first and its latest emission
    user_deleted: bool = False  # so that later events are stripped too


class Settled(NamedTuple, Generic[Origin]):
    """An entry with its new events, what they changed, and its clicks that count for nothing."""

    entry: JoinEntry[Origin]
    corrections: list[Correction]
    unmatched: list[Reject[Origin]]


def settle(
    known: JoinEntry[Origin] | None,
    new: Events[Origin],
    settings: MatchSettings,
    emitted: Sequence[Observation] = (),
) -> Settled[Origin]:
    """Merge the events, leaving `known` as it is. An event that comes twice changes nothing.

    `emitted` is what the updater has been told of the new events by someone else.
    """
    if known is None:
        entry, before = JoinEntry(new, settings), emitted
    else:
        old = known.events
        events = Events([*old.impressions], [*old.clicks], [*old.responses])
        for held in new.every():
            if not events.has(held):
                events.add(held)
        entry = replace(known, events=events, settings=settings)
        before = match(old, known.settings).observations
        if len(events) > len(old):
            before += emitted
    after, unmatched = match(entry.events, settings)
    return Settled(entry, _corrections(before, after), unmatched)


def _corrections(before: Sequence[Observation], after: list[Observation]) -> list[Correction]:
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
