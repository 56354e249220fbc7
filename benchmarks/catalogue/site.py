"""A synthetic site whose users have three attributes of ten values, and whose items have two."""

import numpy as np
from scipy.special import expit

from stream.batch import Floats, Ints
from stream.events import Attributes, Item

NAMES, VALUES, CATEGORIES = ("country", "device", "age"), 10, 20
LOOKS = np.array([1, 0.7, 0.5])  # the chance that each of the visible slots is looked at


class Site:
    """An item's logit is its own appeal, and each of the user's values' liking for its category."""

    def __init__(self, items: int, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self._categories = self.rng.integers(CATEGORIES, size=items)
        self._prices = self.rng.lognormal(3, 1, items).round(2)
        self._appeal = self.rng.normal(-4.5, 0.6, items)
        self._appeal += self.rng.normal(0, 0.5, CATEGORIES)[self._categories]
        self._liking = self.rng.normal(0, 0.3, (len(NAMES), VALUES, CATEGORIES))

    def item(self, number: int) -> Item:
        category, price = f"c{self._categories[number]}", float(self._prices[number])
        return Item(str(number), True, {"category": category, "price": price})

    def users(self, count: int, named: int = len(NAMES)) -> tuple[Ints, list[Attributes]]:
        """Draw users: their values, (users, names), and the first `named` as attributes."""
        values = self.rng.integers(VALUES, size=(count, len(NAMES)))
        return values, [
            {name: f"v{row[at]}" for at, name in enumerate(NAMES[:named])} for row in values
        ]

    def chances(self, users: Ints, items: Ints) -> Floats:
        """Return the chance of a click in each visible slot of these lists."""
        items = items[:, : len(LOOKS)]
        liking = self._liking[np.arange(len(NAMES)), users].sum(axis=1)
        logits = self._appeal[items] + np.take_along_axis(liking, self._categories[items], axis=1)
        return expit(logits) * LOOKS
