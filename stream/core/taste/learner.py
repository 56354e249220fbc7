"""Keeps the histories, and builds taste from them anew when they or the catalogue have changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from stream import events
from stream.batch import Floats
from stream.config.named import Source
from stream.config.schema import LearnerSettings
from stream.core.catalogue import Catalogue
from stream.core.deletions import Deletions
from stream.core.histories import Entry, Histories
from stream.core.histories.histories import user_of
from stream.core.histories.history import entries_of, unpack
from stream.core.observation import Observation, slot_arrays
from stream.core.taste.building import Counted, Fitted
from stream.core.taste.likeness import alike
from stream.core.taste.log import DAY_S, KIND_CODES, Log
from stream.core.taste.neighbours import Neighbours
from stream.core.taste.scoring import TasteScorer
from stream.core.taste.taste import Taste
from stream.core.taste.weights import START
from stream.events import Interaction, Merge

_AT_A_TIME = 1_000  # carousels
_REFIT = 0.05  # the weights are fitted again when this share of the entries is new
# `refresh` waits for these shares of new entries: of single users' interactions, or of any kind.
_STALE_INTERACTIONS, _STALE = 0.005, 0.1


class Built(NamedTuple):
    """A taste, and what was found on the way."""

    taste: Taste
    users: int
    entries: int
    expired: dict[str, float]  # by key, the time up to which a history is past `taste.keep`


@dataclass
class Builder:
    """Builds taste, and keeps from one time to the next what is slow to find and slow to change."""

    settings: LearnerSettings
    _alike: tuple[Catalogue, Neighbours] | None = None
    _fitted: tuple[int, object, Fitted] | None = None  # with the changes and the `shape` then
    _kinds: dict[str, int] = field(default_factory=dict)

    def build(
        self, table: Iterable[tuple[str, bytes]], catalogue: Catalogue, changes: int
    ) -> Built:
        """Read all histories, in the order of their keys. `changes` is that of `Histories`."""
        losses = [kind for kind, reward in self.settings.rewards.items() if reward.weight < 0]
        kinds = self._kinds = self._kinds or {k: n for n, k in enumerate(["", *losses])}
        numbers, keys = dict(catalogue.numbers), list[str]()

        def histories() -> Iterable[Sequence[Entry]]:
            for key, packed in table:
                keys.append(key)
                yield unpack(packed).entries

        log = Log.numbering(histories(), numbers, kinds)
        named = np.fromiter((user_of(key) is not None for key in keys), bool, len(keys))
        active = np.array([i in catalogue.active or not catalogue.active for i in numbers], bool)
        weights = np.ones(KIND_CODES, np.float32)
        weights[2 : 2 + 2 * len(losses)] = 0
        keep_days = self.settings.taste.keep / DAY_S
        counted = Counted(log, named, weights, active, keep_days)
        likeness = self._likeness(catalogue, len(numbers))
        then, shape_then, fitted = self._fitted or (0, None, None)
        sizes = int(active.sum()), len(likeness.items)  # which must double or halve, about
        shape = counted.has_interactions, *(size.bit_length() for size in sizes)
        if not fitted or changes - then > _REFIT * len(log.times) or shape != shape_then:
            self._fitted = changes, shape, (fitted := counted.fit(likeness))
        popularity = counted.popularity()
        taste = Taste(
            item_ids=list(numbers),
            active=active,
            kinds=list(kinds),
            tables=counted.tables(likeness, popularity, fitted.for_you.kinds),
            popular=popularity.signals(),
            counts=popularity.counts[-1],
            weights=START | {"for_you": fitted.for_you.weights, "together": fitted.together},
            gain=fitted.for_you.gain,
        )
        old = np.flatnonzero(counted.ages > keep_days)
        owners = np.searchsorted(log.starts, old, "right") - 1
        expired = zip(map(keys.__getitem__, owners), log.times[old].tolist(), strict=True)
        return Built(
            taste, int((named & (np.diff(log.starts) > 0)).sum()), len(log.times), dict(expired)
        )

    def _likeness(self, catalogue: Catalogue, items: int) -> Neighbours:
        """Return what is alike, with an empty row for each item past those of the catalogue."""
        if not self._alike or self._alike[0] != catalogue:
            ids, active = catalogue.ids, catalogue.active
            described = [*map(catalogue.attributes.get, ids)], [*map(catalogue.embeddings.get, ids)]
            is_active = np.array([item_id in active for item_id in ids], bool)
            self._alike = catalogue, alike(*described, is_active, self.settings.taste.text)
        found = self._alike[1]
        return found._replace(starts=np.pad(found.starts, (0, items - len(catalogue.ids)), "edge"))


class TasteLearner:
    """Takes in interactions, merges and clicks for all the models, and holds their one taste.

    A history changes at once. Taste changes with `refresh`, or with `take` after a `build`.
    """

    def __init__(self, settings: LearnerSettings, histories: Histories | None = None) -> None:
        self.histories = histories or Histories()
        self.deletions = Deletions("")
        self.builder = Builder(settings)
        self.taste: Taste | None = None
        self._keeps = settings.taste.histories
        self._catalogue: Catalogue | None = None  # that the taste was built with
        self._changes = self._entries = 0  # of the histories, then
        self._interactions: float = 0  # since

    def add(self, messages: Iterable[tuple[Interaction | Merge, float]]) -> None:
        """Take messages, each with the time of its arrival. A deleted user's are passed over."""
        entries, merges, covers = [], [], self.deletions.covers
        for message, arrival in messages:
            if isinstance(message, Merge):
                given = arrival if message.timestamp is None else events.seconds(message.timestamp)
                merges.append((min(given, arrival), message.user_id, message.visitor))
            elif not covers(message.user_id, (entry := Entry.of(message, arrival)).time):
                entries.append((message.user_id if self._keeps else None, entry))
        before = self.histories.changes
        self.histories.add(entries)
        new, users = self.histories.changes - before, {user_id for user_id, _ in entries}
        self._interactions += inf if new and (len(users) > 1 or not all(users)) else new
        for time, user_id, visitor in sorted(merges) if self._keeps else ():
            if not covers(visitor, time):
                self.histories.merge(user_id, visitor, time)

    def add_clicks(self, observations: Iterable[Observation]) -> None:
        if self._keeps:
            done = (s for s in observations if (s.clicked or s.outcomes) and not s.unverified)
            self.histories.add((s.user_id, e) for s in done if s.user_id for e in entries_of(s))

    def recompute(self, observations: Sequence[Observation], source: Source) -> Floats:
        """Return the taste of each slot of these carousels, by the history before its time."""
        shown = list({item: None for seen in observations for item in seen.items})
        items, _ = slot_arrays(observations, {item: n for n, item in enumerate(shown)})
        found = np.zeros((*items.shape, 2), np.float32)
        if self.taste:
            scorer, before = TasteScorer(self.taste, source, shown), self.histories.before
            for first in range(0, len(items), _AT_A_TIME):
                rows = slice(first, first + _AT_A_TIME)
                entries = [scorer.entries(before(s), s.context_items) for s in observations[rows]]
                found[rows] = scorer.score(entries).at(items[rows])
        return found

    def refresh(self, catalogue: Catalogue) -> None:
        """Build the taste again, unless little has changed that could move other users' rows."""
        table, changes = self.histories.table, self.histories.changes
        if (
            catalogue != self._catalogue
            or self._interactions > _STALE_INTERACTIONS * self._entries
            or changes - self._changes > _STALE * self._entries
        ):
            self.take(built := self.builder.build(sorted(table.items()), catalogue, changes))
            self._catalogue, self._interactions = catalogue, 0
            self._changes, self._entries = changes, built.entries

    def take(self, built: Built) -> None:
        self.taste = built.taste
        for key, time in built.expired.items():
            self.histories.expire(key, time)

    def restore(self, table: Mapping[str, bytes]) -> None:
        """Unite saved histories with these, but for what has been deleted."""
        for key, packed in table.items():
            since = self.deletions.time_of(user_of(key))
            self.histories.join(key, unpack(packed).between(start=since))
