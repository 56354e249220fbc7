"""Applies a surface's source: the taste that each user gets, and the items that may be served."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream.batch import Floats, Ints, Users
from stream.config.schema import RankerSettings
from stream.core.histories import Entry
from stream.core.model import Model
from stream.core.rank.batches import RequestBatch
from stream.core.rank.offsets import KnownUsers
from stream.core.rank.ranker import Ranker
from stream.core.taste import Taste
from stream.core.taste.scoring import Tastes, TasteScorer

_BEST = 4  # times a list's size: the items of a source among which the policy chooses
_LEAST_BEST = 24


class Source:
    """One surface's source, for one model."""

    def __init__(
        self, settings: RankerSettings, model: Model | None, ranker: Ranker, taste: Taste | None
    ) -> None:
        self._settings, self._ranker = settings, ranker
        self.is_on = model.taste if model else settings.policy.taste
        self._scorer = None
        if taste and self.is_on:
            self._scorer = TasteScorer(taste, settings.source, ranker.item_ids)
        self._blend = model.blend_on(settings.surface) if model else None
        self._has_interactions = bool(taste and taste.has_interactions)

    def apply(
        self,
        batch: RequestBatch,
        histories: Sequence[Sequence[Entry]],
        contexts: Sequence[Sequence[str] | None],
    ) -> RequestBatch:
        """Return the batch with each user's taste, and held to the items of the source."""
        if not self.is_on:
            return batch
        source, tastes = self._settings.source, self._tastes(histories, contexts)
        if source == "again":
            batch = self._again(batch, histories, contexts)
        elif source in ("similar", "together"):
            given = {
                row: [*items, *batch.exclude.get(row, ())]
                for row, items in enumerate(contexts)
                if items
            }
            batch = replace(batch, exclude={**batch.exclude, **given})
        if tastes is None:
            return batch
        if self._blend is not None:
            batch = replace(batch, users=KnownUsers.of(batch.users, tastes, self._blend))
        if source == "again" or (source == "for_you" and self._blend is not None):
            return batch
        # With no interactions, "for you" and "trending" know of no best items.
        return (
            self._best(batch, tastes)
            if self._has_interactions or source in ("similar", "together")
            else batch
        )

    def with_taste(
        self,
        users: Users,
        histories: Sequence[Sequence[Entry]],
        contexts: Sequence[Sequence[str] | None],
    ) -> Users:
        tastes = self._tastes(histories, contexts)
        return (
            KnownUsers.of(users, tastes, self._blend)
            if tastes and self._blend is not None
            else users
        )

    def because(
        self, history: Sequence[Entry], context: Sequence[str] | None, items: Ints
    ) -> list[str | None]:
        if not self._scorer:
            return [None] * len(items)
        return self._scorer.because(self._scorer.entries(history, context), items)

    def _tastes(
        self, histories: Sequence[Sequence[Entry]], contexts: Sequence[Sequence[str] | None]
    ) -> Tastes | None:
        """Return the users' taste, or None where nothing is known and nothing has to be offset."""
        if not (scorer := self._scorer):
            return None
        entries = [*map(scorer.entries, histories, contexts)]
        is_offset = self._blend is not None and self._blend[0]
        return (
            scorer.score(entries) if self._has_interactions or is_offset or any(entries) else None
        )

    def _again(
        self,
        batch: RequestBatch,
        histories: Sequence[Sequence[Entry]],
        contexts: Sequence[Sequence[str] | None],
    ) -> RequestBatch:
        candidates, losses = {}, self._settings.losses
        for row, (history, context) in enumerate(zip(histories, contexts, strict=True)):
            had = {entry.item_id for entry in history if entry.kind not in losses}
            had = had.union(context or (), self._pinned(batch, row))
            candidates[row] = sorted(had.intersection(batch.candidates.get(row, had)))
        return replace(batch, candidates=candidates)

    def _best(self, batch: RequestBatch, tastes: Tastes) -> RequestBatch:
        """Give each request, as its candidates, the best by taste of the items that it may have."""
        ranker, candidates = self._ranker, dict(batch.candidates)
        sizes = np.broadcast_to(batch.size, len(batch.users)).tolist()
        for row, allowed in enumerate(ranker.allowed(batch)):
            scores: Floats = tastes.in_all(row)[allowed]
            if len(allowed) > (most := max(_BEST * sizes[row], _LEAST_BEST)) and np.ptp(scores):
                best = allowed[np.argpartition(scores, -most)[-most:]].tolist()
                pinned = self._pinned(batch, row)
                pinned &= set(batch.candidates.get(row, pinned))
                candidates[row] = sorted(pinned.union(map(ranker.item_ids.__getitem__, best)))
        return replace(batch, candidates=candidates)

    def _pinned(self, batch: RequestBatch, row: int) -> set[str]:
        rules = filter(None, (self._settings.rules, batch.rules.get(row)))
        return {item_id for each in rules for item_id in each.pin.values()}
