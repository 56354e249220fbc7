"""The feedback rules that cut a list at a slot: all before it were seen, and none after."""

import numpy as np

from stream.batch import EMPTY, Bools, Carousels, Ints


def through_last_click(clicks: Bools) -> Ints:
    """Return each list's length through its last click, or 0 with no click."""
    lengths: Ints = (clicks * np.arange(1, clicks.shape[1] + 1)).max(axis=1, initial=0)
    return lengths


def observed_prefix(carousels: Carousels) -> Bools:
    """Mark the slots through the last click, and at least the visible ones."""
    return _first(np.maximum(through_last_click(carousels.clicks), carousels.visible), carousels)


def through_first_click(carousels: Carousels) -> Bools:
    """Mark the slots through the first click, or the visible ones if there is none."""
    clicks = carousels.clicks
    first = (clicks.cumsum(axis=1) == 0).sum(axis=1) + 1
    return _first(np.where(clicks.any(axis=1), first, carousels.visible), carousels)


def whole_list(carousels: Carousels) -> Bools:
    shown: Bools = carousels.items != EMPTY
    return shown


def _first(lengths: Ints, carousels: Carousels) -> Bools:
    return (np.arange(carousels.items.shape[1]) < lengths[:, None]) & whole_list(carousels)
