"""How a simulated user goes through a carousel.

`first-click` reads the whole list and stops at the first click. `swipe` sees the visible slots,
moves on to each further one with chance 0.8, and may click several. `fading` looks at slot 1, at
slot 2 with chance 0.7 and at each later one with chance 0.5, as far as the user goes: a quarter
swipe past the visible slots, and then move on to each further one with chance 0.7.
"""

from typing import Literal

import numpy as np

from stream.batch import Bools, Floats

Browsing = Literal["first-click", "swipe", "fading"]

_SWIPE_ON = 0.8
_FADING_LOOKS = (1, 0.7, 0.5)
_FADING_SWIPERS = 0.25
_FADING_ON = 0.7


def browse(kind: Browsing, chances: Floats, visible: int, rng: np.random.Generator) -> Bools:
    """Draw the clicks in lists whose items, once seen, have these chances: (lists, slots)."""
    lists, slots = chances.shape
    liked: Bools = rng.random(chances.shape) < chances * (_looks(slots) if kind == "fading" else 1)
    if kind == "first-click":
        first: Bools = liked & (liked.cumsum(axis=1) == 1)
        return first
    if kind == "swipe":
        further = rng.geometric(1 - _SWIPE_ON, lists) - 1
    else:
        further = rng.geometric(1 - _FADING_ON, lists) * (rng.random(lists) < _FADING_SWIPERS)
    reached: Bools = np.arange(slots) < visible + np.reshape(further, (-1, 1))
    return liked & reached


def expected_clicks(kind: Browsing, chances: Floats, visible: int) -> Floats:
    """Return the mean number of clicks that `browse` gives each list."""
    hidden = np.maximum(np.arange(chances.shape[1]) + 1 - visible, 0)
    clicks: Floats
    if kind == "first-click":
        clicks = 1 - (1 - chances).prod(axis=1)
    elif kind == "swipe":
        clicks = chances @ _SWIPE_ON**hidden
    else:
        reached = np.where(hidden, _FADING_SWIPERS * _FADING_ON ** (hidden - 1), 1)
        clicks = chances @ (reached * _looks(len(hidden)))
    return clicks


def _looks(slots: int) -> Floats:
    return np.take(_FADING_LOOKS, np.arange(slots), mode="clip")
