"""The items that some lists are chosen from, so that ranking costs by their number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream.batch import Bools, Floats, Ints, Users
from stream.policies.protocol import Scorer, Scores, Selective

_TILE = 1024  # items
_LEAST_TILED = 8 * _TILE


@dataclass(frozen=True)
class Pool:
    """Some of a ranker's items. All but `items` go by place in the pool."""

    items: Ints  # the ranker's numbers, ascending, so those that the model knows come first
    scorer: Scorer | None  # of those that the model knows
    tail: Bools
    trial: Floats  # (learned,): the chance that a carousel gives this item a visible slot
    tiles: Sequence[Scorer] = ()  # the scorer in runs of items, where that is quicker

    def __len__(self) -> int:
        return len(self.items)

    @property
    def learned(self) -> int:
        return len(self.trial)

    @cached_property
    def trials(self) -> tuple[Ints, Floats]:
        """The items on trial, and the running sum of their chances."""
        on_trial = np.flatnonzero(self.trial)
        return on_trial, np.cumsum(self.trial[on_trial])

    def tiled(self, width: int) -> Self:
        """Return the pool with `tiles`, if it has many items and each has a draw of its own.

        A policy that draws for itself may tie a request's items together, as ε-greedy does.
        """
        if self.learned < _LEAST_TILED or not isinstance(self.scorer, Selective):
            return self
        first, *others = np.split(np.arange(self.learned), range(_TILE, self.learned, _TILE))
        tile, nobody = self.scorer.subset(first), Users.unpack([None], [None], width)
        if tile.score(nobody, np.random.default_rng(0)).variance is None:
            return self
        return replace(self, tiles=[tile, *map(self.scorer.subset, others)])

    def narrowed(self, places: Ints) -> Self:
        """Return the pool of the items at these places, which ascend."""
        if len(places) == len(self):
            return self
        learned, scorer = places[places < self.learned], self.scorer
        if scorer and len(learned) < self.learned:
            scorer = subset(scorer, learned) if len(learned) else None
        return type(self)(self.items[places], scorer, self.tail[places], self.trial[learned])

    def among(self, lists: Sequence[Ints]) -> Self:
        """Return the pool of the items that are in any of these lists."""
        items = np.sort(np.concatenate(lists))
        return self.narrowed(self.places(items[np.diff(items, prepend=-1) > 0]))

    def of(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the pool's part of an array over all of the ranker's items."""
        return values if len(values) == len(self) else values[self.items]

    def places(self, items: Ints) -> Ints:
        """Return the places of those of these items that are in the pool."""
        places = np.searchsorted(self.items, items)
        return places[self.items.take(places, mode="clip") == items] if len(self) else places[:0]


def subset(scorer: Scorer, items: Ints) -> Scorer:
    """Return the scorer of just these items."""
    return scorer.subset(items) if isinstance(scorer, Selective) else _Sliced(scorer, items)


@dataclass(frozen=True, slots=True)
class _Sliced:
    """Some items of a scorer that can only score them all."""

    whole: Scorer
    items: Ints

    def score(self, users: Users, rng: np.random.Generator) -> Scores:
        scores = self.whole.score(users, rng)
        variance = None if scores.variance is None else scores.variance[:, self.items]
        return Scores(scores.mean[:, self.items], variance, scores.logits)

    def expect(self, users: Users) -> Floats:
        return self.whole.expect(users)[:, self.items]
