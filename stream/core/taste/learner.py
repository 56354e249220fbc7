"""Keeps the histories, and builds taste from them anew when they or the catalogue have changed."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf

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
from stream.core.taste.builder import Builder, Built
from stream.core.taste.scoring import TasteScorer
from stream.core.taste.taste import Taste
from stream.events import Interaction, Merge

_AT_A_TIME = 1_000  # carousels
# `refresh` waits for these shares of new entries: of single users' interactions, or of any kind.
_STALE_INTERACTIONS, _STALE = 0.005, 0.1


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
            rows = sorted(table.items())
            built = self.builder.build(lambda: rows, catalogue, changes)
            self.take(built)
            self._catalogue, self._interactions = catalogue, 0
            self._changes, self._entries = changes, built.entries

    def take(self, built: Built) -> None:
        self.taste = built.taste
        for key in built.expired:
            self.histories.expire(key, built.expired_until)

    def restore(self, table: Mapping[str, bytes]) -> None:
        """Unite saved histories with these, but for what has been deleted."""
        for key, packed in table.items():
            since = self.deletions.time_of(user_of(key))
            self.histories.join(key, unpack(packed).between(start=since))
