"""A generated site whose users have tastes, for measures of size and speed."""

from collections.abc import Iterator

import numpy as np

from stream.events import Interaction, Item

_GROUP = 200  # items that go together
_WORDS = 5_000
_DAY_S = 86400


def items(count: int) -> list[Item]:
    """Return items with a category, a price and a title that is like those of their group."""
    rng, found = np.random.default_rng(0), []
    for n in range(count):
        words = [*(n // _GROUP * 7 + rng.integers(10, size=2)), *rng.zipf(1.3, 3)]
        title = " ".join(f"w{word % _WORDS}" for word in words)
        own = {"title": title, "category": f"c{n // _GROUP % 40}", "price": float(rng.gamma(2, 9))}
        found.append(Item(f"item-{n}", True, own))
    return found


def interactions(users: int, each: int, count: int, now: float) -> Iterator[Interaction]:
    for user_id, times, item_ids in views(users, each, count, now):
        for time, item_id in zip(times, item_ids, strict=True):
            yield Interaction(item_id, user_id, timestamp=time)


def views(users: int, each: int, count: int, now: float) -> Iterator[tuple[str, list, list]]:
    """Yield each user's times and items, over 90 days. Four in five are in one of three groups."""
    rng, ids = np.random.default_rng(1), np.array([f"item-{n}" for n in range(count)], object)
    for first in range(0, users, 1_000):
        shape = min(1_000, users - first), each
        groups = rng.integers(-(-count // _GROUP), size=(shape[0], 3))
        own = np.take_along_axis(groups, rng.integers(3, size=shape), 1) * _GROUP
        own += (_GROUP * rng.random(shape) ** 2).astype(int)
        chosen = np.where(rng.random(shape) < 0.8, own, rng.integers(count, size=shape)) % count
        times = np.sort(now - 90 * _DAY_S * rng.random(shape)).round()
        for user, row in enumerate(zip(times.tolist(), ids[chosen].tolist(), strict=True), first):
            yield f"user-{user}", *row
