"""Ratings as MovieLens and Epinions publish them, and their split into folds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from stream.batch import Bools, Floats, Ints
from stream.errors import CarouselError
from stream.files.cells import ID, between
from stream.files.table import Table

_COLUMNS = {"user_id": ID, "item_id": ID, "rating": between(1e-9, 1e9, "a rating above 0")}
_ALIASES = {"user_id": ["user"], "item_id": ["item", "movie_id"]}


@dataclass(frozen=True)
class Ratings:
    users: Ints
    items: Ints
    values: Floats
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Bools) -> "Ratings":
        return Ratings(self.users[rows], self.items[rows], self.values[rows], self.shape)

    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.values, (self.users, self.items)), self.shape)

    def folds(self, count: int) -> list[tuple["Ratings", "Ratings"]]:
        """Training and test ratings, such that each rating is tested once."""
        fold = np.random.default_rng(0).permutation(len(self)) % count
        return [(self[fold != number], self[fold == number]) for number in range(count)]


def read_ratings(path: Path, least: int) -> Ratings:
    """The ratings by users who gave at least `least`, of the items that have as many from them."""
    table = Table(path, _COLUMNS, aliases=_ALIASES, headless=list(_COLUMNS))
    latest = {
        (user, item): rating
        for batch in table.batches(_COLUMNS)
        for user, item, rating in zip(*(batch[name] for name in _COLUMNS), strict=True)
    }
    pairs, values = np.array(list(latest)).reshape(-1, 2), np.array(list(latest.values()))
    for side in (0, 1):
        _, numbers, counts = np.unique(pairs[:, side], return_inverse=True, return_counts=True)
        pairs, values = pairs[counts[numbers] >= least], values[counts[numbers] >= least]
    if not len(values):
        raise CarouselError(f"{path} has no item with {least} ratings by users with {least} each.")
    users, items = (np.unique(ids, return_inverse=True)[1] for ids in pairs.T)
    return Ratings(users, items, values, (users.max() + 1, items.max() + 1))
