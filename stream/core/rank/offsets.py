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
    shared: Floats  # (items,): α, plus the popular part times its β
    beta: float  # of the personal part

    @classmethod
    def of(cls, users: Users, tastes: Tastes, shared: Floats, beta: float) -> Self:
        arrays = users.features, users.known, users.segments
        return cls(*arrays, tastes=tastes, shared=shared, beta=beta)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        plain = Users(self.features[rows], self.known[rows], self.segments[rows])
        return self.of(plain, self.tastes.of(rows), self.shared, self.beta)


@dataclass(frozen=True)
class WithTaste:
    """A policy's scorer of some of a ranker's items."""

    scorer: Scorer
    items: Ints

    def score(self, users: Users, rng: np.random.Generator) -> Scores:
        scores = self.scorer.score(users, rng)
        if not isinstance(users, KnownUsers):
            return scores
        return Scores(self.added(scores.mean, users), scores.variance, scores.logits)

    def expect(self, users: Users) -> Floats:
        chances = self.scorer.expect(users)
        if isinstance(users, KnownUsers):
            chances = expit(self.added(logit(chances), users))
        return chances

    def subset(self, items: Ints) -> "WithTaste":
        return WithTaste(subset(self.scorer, items), self.items[items])

    def added(self, logits: Floats, users: KnownUsers) -> Floats:
        out = np.empty(logits.shape, np.float32)
        if out.size:
            first, places, own = self._places
            _add(
                out, as_float32(logits), users.shared[own], users.tastes, users.beta, first, places
            )
        return out

    @cached_property
    def _places(self) -> tuple[int, Ints, slice | Ints]:
        """The lowest number, the place of each from there on, and the quickest index of all."""
        first, end = int(self.items.min()), int(self.items.max()) + 1
        places = np.full(end - first, EMPTY, np.int32)
        places[self.items - first] = np.arange(len(self.items))
        is_run = np.array_equal(self.items, np.arange(first, end))
        return first, places, slice(first, end) if is_run else self.items


@compiled
def _add(
    out: Floats,
    logits: Floats,
    shared: Floats,
    tastes: Tastes,
    beta: float,
    first: int,
    places: Ints,
) -> None:
    for user in range(len(out)):
        own, given, shift = out[user], logits[user], np.float32(beta * tastes.shifts[user])
        for place in range(len(own)):
            own[place] = given[place] + shared[place] + shift
        start, end = tastes.starts[user], tastes.ends[user]
        for at in range(start + np.searchsorted(tastes.items[start:end], first), end):
            number = np.uint32(tastes.items[np.uint64(at)] - first)
            if number >= len(places):
                break
            if places[number] != EMPTY:
                own[np.uint32(places[number])] += beta * tastes.lifts[np.uint64(at)]
