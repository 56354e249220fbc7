"""The rule that weighs each skip by the chance that its slot was looked at.

A slot's attention is its clicks over those that the policy expected, relative to the first slot.
It is fitted apart for lists with no earlier click, with one in view and with one past the visible
slots, since a click may end a visit or show a swipe. Later clicks are never looked at, so no slot
is flattered by them.
"""

import numpy as np

from stream import limits
from stream.batch import Arrays, Bools, Carousels, Floats, Ints
from stream.feedback.rules import whole_list
from stream.policies.gaussian.knobs import K

_SHAPE = (3, 2, limits.SLOTS)  # earlier clicks; visible or hidden; the place within that part


class Attention:
    """Fits how much each slot is looked at."""

    def __init__(self) -> None:
        self.clicks = np.zeros(_SHAPE)
        self.expected = np.zeros(_SHAPE)  # had every slot been looked at

    def weights(self, carousels: Carousels, chances: Floats) -> Floats:
        """Refit with these lists too, and return what `seen` does."""
        shown = whole_list(carousels)
        cells, clicks = _cells(carousels)[shown], carousels.clicks[shown]
        first = carousels.clicks[:, 0].sum(where=shown[:, 0])
        if not self.expected.any():  # a policy that has learned nothing expects no true rate
            chances = chances * (first + 0.5) / (chances[:, 0].sum(where=shown[:, 0]) + 0.5)
        keep = np.exp(-first / K.amem)
        self.clicks = keep * self.clicks + _totals(cells, clicks)
        self.expected = keep * self.expected + _totals(cells, chances[shown])
        return self.seen(carousels, chances)

    def seen(self, carousels: Carousels, chances: Floats) -> Floats:
        """Return P(looked at | the clicks up to it) for each slot, by the fit as it stands."""
        looks = self.by_slot(carousels.items.shape[1]).take(_cells(carousels))
        chances = np.minimum(chances, 0.99)
        skipped = looks * (1 - chances) / (1 - looks * chances)
        seen: Floats = np.where(carousels.clicks, 1, skipped) * whole_list(carousels)
        return seen

    def by_slot(self, slots: int) -> Floats:
        """Return the attention of each cell of `_SHAPE`, for lists of up to so many slots."""
        clicks = self.clicks
        expected = self.expected * (clicks[0, 0, 0] + 0.5) / (self.expected[0, 0, 0] + 0.5)
        looks = np.ones(_SHAPE)
        for hidden, step in enumerate((K.vis, K.hid)):
            guess = K.fold*.5 if hidden else step
            for place in range(1 - hidden, slots):
                cell = 0, hidden, place
                looks[cell] = _shrunk(clicks[cell], expected[cell], guess)
                guess = looks[cell] * step
            if not hidden:
                pass
        pooled = _shrunk(clicks[1:].sum(axis=2), (expected[1:] * looks[0]).sum(axis=2), 1, np.inf)
        looks[1:] = _shrunk(clicks[1:], expected[1:], pooled[..., None] * looks[0])
        return looks

    def state(self) -> Arrays:
        return {"clicks": self.clicks, "expected": self.expected} if self.expected.any() else {}

    def restore(self, state: Arrays) -> None:
        if state:
            self.clicks, self.expected = state["clicks"], state["expected"]


def _shrunk(clicks, expected, guess, most=1):
    return np.minimum(guess * (clicks + K.anu) / (expected * guess + K.anu), most)


def _cells(carousels: Carousels) -> Ints:
    """Each slot's cell of `_SHAPE`, as a flat index."""
    slots, visible = np.arange(carousels.items.shape[1]), carousels.visible[:, None]
    hidden = slots >= visible
    earlier = np.zeros(hidden.shape, int)
    earlier[:, 1:] = np.maximum.accumulate(carousels.clicks * (1 + hidden), axis=1)[:, :-1]
    cells: Ints = (2 * earlier + hidden) * limits.SLOTS + slots - hidden * visible
    return cells


def _totals(cells: Ints, values: Floats | Bools) -> Floats:
    return np.bincount(cells, values, np.prod(_SHAPE)).reshape(_SHAPE).astype(float)
