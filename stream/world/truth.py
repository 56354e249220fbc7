"""Users and items whose true click probabilities are known."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.special import expit

from stream import limits
from stream.batch import EMPTY, Bools, Floats, Ints, Users
from stream.errors import CarouselError
from stream.events import Attributes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Reward = Literal["any-click", "sum"]

_CELLS = 1 << 20  # of a block of work, so that memory does not grow with the users


def value(chances: Floats, reward: Reward) -> Floats:
    """Return what each list is worth: its chance of a click, or its expected clicks."""
    values: Floats = chances.sum(axis=1) if reward == "sum" else 1 - (1 - chances).prod(axis=1)
    return values


class BaseWorld(ABC):
    """What every world has. Attributes and rounds are optional, and set after construction."""

    def __init__(self, users: Users, user_ids: Sequence[str], item_ids: Sequence[str]) -> None:
        self.users = users
        self.user_ids = user_ids
        self.item_ids = item_ids
        self.user_attributes: Sequence[Attributes] | None = None
        self.item_attributes: Sequence[Attributes] | None = None
        # (items, 2): the first and the last round in which each is active, counted from 1.
        self.rounds: Floats = np.tile([-np.inf, np.inf], (len(item_ids), 1))
        self._best: dict[tuple[int, Reward], Floats] = {}
        self._best_among = b""

    @abstractmethod
    def chances(self, rows: Ints, items: Ints) -> Floats:
        """Return the click probabilities of these users' lists: (lists, slots), 0 where EMPTY."""

    @abstractmethod
    def all_chances(self, rows: Ints) -> Floats:
        """Return the click probabilities of every item for these users: (users, items)."""

    def active(self, number: int) -> Bools:
        """Return which items are in the catalogue in this round."""
        active: Bools = (self.rounds[:, 0] <= number) & (number <= self.rounds[:, 1])
        return active

    def best_items(self, rows: Ints, size: int, number: int = 1) -> Ints:
        """Return each user's best items in a round, in no order: (users, at most size)."""
        active = np.flatnonzero(self.active(number))
        size = min(size, len(active))
        best = np.empty((len(rows), size), np.int32)
        step = max(1, _CELLS // len(self.item_ids))
        for start in range(0, len(rows) if size else 0, step):
            chances = self.all_chances(rows[start : start + step]).take(active, axis=1)
            best[start : start + step] = active[np.argpartition(chances, -size)[:, -size:]]
        return best

    def best(self, rows: Ints, size: int, reward: Reward, number: int = 1) -> Floats:
        """Return the value of each of these users' best list in a round."""
        if (among := self.active(number).tobytes()) != self._best_among:
            self._best, self._best_among = {}, among
        if (size, reward) not in self._best:
            self._best[size, reward] = np.full(len(self.users), np.nan)
        known = self._best[size, reward]
        new = np.unique(rows[np.isnan(known[rows])])
        known[new] = value(self.chances(new, self.best_items(new, size, number)), reward)
        return known[rows]


class World(BaseWorld):
    """A world in which a user clicks a seen item with chance σ(features·weights + bias)."""

    def __init__(self, users: Users, user_ids: Sequence[str], weights: Floats) -> None:
        width = users.features.shape[1]
        if weights.shape[1] != width + 1:
            raise CarouselError(
                f"The users have {width} features, so each item needs {width + 1} weights with "
                f"the bias last, but the header in line 1 names {weights.shape[1]}."
            )
        if (huge := np.abs(weights).max(axis=1) > limits.FEATURE_MAGNITUDE).any():
            raise CarouselError(
                f"Item {huge.argmax()} has a weight past the limit of {limits.FEATURE_MAGNITUDE:g}."
            )
        super().__init__(users, user_ids, [str(item) for item in range(len(weights))])
        self.weights = weights.astype(np.float32)  # (items, width + 1), the bias last

    def chances(self, rows: Ints, items: Ints) -> Floats:
        logits = np.empty(items.shape)
        step = max(1, _CELLS // 4 // max(1, items.shape[1] * self.weights.shape[1]))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            weights, features = self.weights[items[block]], self.users.features[rows[block]]
            logits[block] = (weights[..., :-1] @ features[..., None])[..., 0] + weights[..., -1]
        return np.where(items == EMPTY, 0, expit(logits))

    def all_chances(self, rows: Ints) -> Floats:
        logits = self.users.features[rows] @ self.weights[:, :-1].T + self.weights[:, -1]
        chances: Floats = expit(logits)
        return chances


class TableWorld(BaseWorld):
    """A world whose chances are looked up in a table, and are `base` where it has none."""

    def __init__(
        self,
        users: Users,
        user_ids: Sequence[str],
        item_ids: Sequence[str],
        excess: "csr_array[np.float64]",
        base: float = 0,
        tastes: Ints | None = None,
    ) -> None:
        super().__init__(users, user_ids, item_ids)
        self.excess = excess  # (tastes, items): each chance less the base
        self.base = base
        self.tastes = np.arange(len(users)) if tastes is None else tastes  # each user's row

    def chances(self, rows: Ints, items: Ints) -> Floats:
        if not items.size:
            return np.zeros(items.shape)
        listed = self.excess[np.repeat(self.tastes[rows], items.shape[1]), items.ravel()]
        return np.where(items == EMPTY, 0, self.base + np.reshape(listed, items.shape))

    def all_chances(self, rows: Ints) -> Floats:
        chances: Floats = self.base + self.excess[self.tastes[rows]].toarray()
        return chances
