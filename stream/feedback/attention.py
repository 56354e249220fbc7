"""The rule that weighs each skip by the chance that its slot was looked at.

A slot's attention is its clicks over those that the policy expected, relative to the first slot.
It is fitted apart for lists with no earlier click, with one in view and with one past the visible
slots, since a click may end a visit or show a swipe. Later clicks are never looked at, so no slot
is flattered by them.
"""

import numpy as np

from stream import limits
from stream.batch import Arrays, Bools, Carousels, Floats, Ints
from stream.feedback.cuts import whole_list

_SHAPE = (3, 2, limits.SLOTS)  # earlier clicks; visible or hidden; the place within that part
_MEMORY = 3_000  # clicks in the first slot
# Until clicks say otherwise, the first hidden slot has this attention, and any other slot this
# share of the one before. Those guesses count for so many clicks.
_FIRST_HIDDEN, _NEXT_SLOT, _GUESS_CLICKS = 0.2, 0.8, 10


class Attention:
    """Fits how much each slot is looked at."""

    def __init__(self) -> None:
        self.clicks: Floats = np.zeros(_SHAPE)
        self.expected: Floats = np.zeros(_SHAPE)  # had every slot been looked at
        self.usual: Ints = np.zeros(2, int)  # the visible slots and the length of a recent list

    def weights(self, carousels: Carousels, chances: Floats) -> Floats:
        """Refit with these lists too, and return what `seen` does."""
        shown, cells = whole_list(carousels), _cells(carousels)
        first = carousels.clicks[:, 0].sum(where=shown[:, 0])
        if not self.expected.any():  # a policy that has learned nothing expects no true rate
            chances = chances * (first + 0.5) / (chances[:, 0].sum(where=shown[:, 0]) + 0.5)
        keep = np.exp(-first / _MEMORY)
        self.clicks = keep * self.clicks + _totals(cells, carousels.clicks & shown)
        self.expected = keep * self.expected + _totals(cells, chances * shown)
        self.usual = np.median([carousels.visible, shown.sum(axis=1)], axis=1).astype(int)
        return self._seen(carousels, chances, cells)

    def correct(self, before: Carousels, after: Carousels, chances: Floats) -> None:
        """Refit with these lists as they are now, in place of what they were."""
        clicks, expected = self.clicks, self.expected
        for sign, lists in ((-1, before), (1, after)):
            shown, cells = whole_list(lists), _cells(lists)
            clicks = clicks + sign * _totals(cells, lists.clicks & shown)
            expected = expected + sign * _totals(cells, chances * shown)
        keep = np.exp(-max(clicks[0, 0, 0] - self.clicks[0, 0, 0], 0) / _MEMORY)
        self.clicks, self.expected = keep * np.maximum(clicks, 0), keep * np.maximum(expected, 0)

    def seen(self, carousels: Carousels, chances: Floats) -> Floats:
        """Return P(looked at | the clicks up to it) for each slot, by the fit as it stands."""
        return self._seen(carousels, chances, _cells(carousels))

    def by_slot(self) -> Floats:
        """Return the attention of each slot of a usual list, while nothing has been clicked."""
        visible, slots = self.usual.tolist()
        in_view, hidden = self._fit(slots)[0]
        return np.append(in_view[:visible], hidden)[:slots]

    def state(self) -> Arrays:
        return dict(vars(self)) if self.expected.any() else {}

    def restore(self, state: Arrays) -> None:
        if state:
            self.clicks, self.expected = state["clicks"], state["expected"]
            self.usual = state["usual"]

    def _seen(self, carousels: Carousels, chances: Floats, cells: Ints) -> Floats:
        looks = self._fit(cells.shape[1]).take(cells)
        chances = np.minimum(chances, 0.99)
        skipped = looks * (1 - chances) / (1 - looks * chances)
        seen: Floats = np.where(carousels.clicks, 1, skipped) * whole_list(carousels)
        return seen

    def _fit(self, slots: int) -> Floats:
        """Return the attention of each cell of `_SHAPE` that a list of so many slots can have."""
        clicks, looks = self.clicks, np.ones(_SHAPE)
        expected = self.expected * (clicks[0, 0, 0] + 0.5) / (self.expected[0, 0, 0] + 0.5)
        for hidden, guess in enumerate((_NEXT_SLOT, _FIRST_HIDDEN)):
            for place in range(1 - hidden, slots):
                cell = 0, hidden, place
                looks[cell] = min(float(_shrunk(clicks[cell], expected[cell], guess)), 1)
                guess = _NEXT_SLOT * looks[cell]
        # What an earlier click does to all visible, or all hidden, slots is the guess for each.
        change = _shrunk(clicks[1:].sum(axis=2), (expected[1:] * looks[0]).sum(axis=2), 1)
        looks[1:] = np.minimum(_shrunk(clicks[1:], expected[1:], change[..., None] * looks[0]), 1)
        return looks


def _shrunk(clicks: Floats, expected: Floats, guess: Floats | float) -> Floats:
    """Return clicks over expected clicks, under a gamma prior whose mean is the guess."""
    return guess * (clicks + _GUESS_CLICKS) / (expected * guess + _GUESS_CLICKS)


def _cells(carousels: Carousels) -> Ints:
    """Return each slot's cell of `_SHAPE`, as a flat index."""
    slots, visible = np.arange(carousels.items.shape[1]), carousels.visible[:, None]
    hidden = slots >= visible
    cells: Ints = slots + hidden * (limits.SLOTS - visible)
    lists = np.flatnonzero(carousels.clicks.any(axis=1))
    earlier = np.maximum.accumulate(carousels.clicks[lists] * (1 + hidden[lists]), axis=1)
    cells[lists, 1:] += 2 * limits.SLOTS * earlier[:, :-1]
    return cells


def _totals(cells: Ints, values: Floats | Bools) -> Floats:
    totals = np.bincount(cells.ravel(), values.ravel(), np.prod(_SHAPE))
    return totals.reshape(_SHAPE).astype(float)
