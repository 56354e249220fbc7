"""Adds taste to a policy's logits. Each user carries their own, so any stage can score any rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from stream.batch import EMPTY, Bools, Floats, Ints, Users
from stream.compiling import compiled
from stream.core.rank.pool import subset
from stream.core.rank.top_k import as_float32
from stream.core.taste.scoring import Tastes
from stream.policies.protocol import Scorer, Scores


@dataclass(frozen=True, slots=True, kw_only=True)
class KnownUsers(Users):
    """Users with their taste, and how much it counts."""

    tastes: Tastes
    blend: Floats  # α, and the β of each part

    @classmethod
    def of(cls, users: Users, tastes: Tastes, blend: Floats) -> Self:
        return cls(users.features, users.known, users.segments, tastes=tastes, blend=blend)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        plain = Users(self.features[rows], self.known[rows], self.segments[rows])
        return self.of(plain, self.tastes.of(rows), self.blend)


@dataclass(frozen=True)
class WithTaste:
    """A policy's scorer of some of a ranker's items."""

    scorer: Scorer
    items: Ints

    def score(self, users: Users, rng: np.random.Generator) -> Scores:
        scores = self.scorer.score(users, rng)
        if not isinstance(users, KnownUsers):
            return scores
        return Scores(self._added(scores.mean, users), scores.variance, scores.logits)

    def expect(self, users: Users) -> Floats:
        chances = self.scorer.expect(users)
        if isinstance(users, KnownUsers):
            chances = expit(self._added(logit(chances), users))
        return chances

    def subset(self, items: Ints) -> "WithTaste":
        return WithTaste(subset(self.scorer, items), self.items[items])

    @cached_property
    def _places(self) -> Ints:
        """The place of each number from the first item's to the last's."""
        places = np.full(self.items.max() - self.items.min() + 1, EMPTY, np.int32)
        places[self.items - self.items.min()] = np.arange(len(self.items))
        return places

    def _added(self, logits: Floats, users: KnownUsers) -> Floats:
        return add_offsets(logits, users, self.items, self._places) if logits.size else logits


def add_offsets(logits: Floats, users: KnownUsers, items: Ints, places: Ints) -> Floats:
    out = np.empty(logits.shape, np.float32)
    _add(out, as_float32(logits), users.tastes, users.blend, items, places)
    return out


@compiled
def _add(
    out: Floats, logits: Floats, tastes: Tastes, blend: Floats, items: Ints, places: Ints
) -> None:
    shared, first = blend[0] + blend[1] * tastes.popular[items], items.min()
    for user in range(len(out)):
        own, given, shift = out[user], logits[user], blend[2] * tastes.shifts[user]
        for place in range(len(own)):
            own[place] = given[place] + shared[place] + shift
        start, end = tastes.starts[user], tastes.ends[user]
        for at in range(start + np.searchsorted(tastes.items[start:end], first), end):
            number = np.uint32(tastes.items[np.uint64(at)] - first)
            if number >= len(places):
                break
            if places[number] != EMPTY:
                own[np.uint32(places[number])] += blend[2] * tastes.lifts[np.uint64(at)]
