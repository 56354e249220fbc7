"""Which items are the short head, and which the long tail."""

import numpy as np

from stream.batch import Bools, Floats, Ints
from stream.config.ranking import XquadSettings


def long_tail(clicks: Floats | Ints, settings: XquadSettings) -> Bools:
    """Return whether each item is in the long tail, from its count of clicks.

    The head is the most clicked `head_share` of the items or, by setting, the fewest items that
    hold all but `head_share` of the clicks. Of items with equal counts the earlier goes first. An
    item that nobody has clicked is never in the head, so with no clicks all are in the tail.
    """
    counts = np.asarray(clicks, np.float64)
    order = np.argsort(-counts, kind="stable")
    if settings.head_by == "items":
        head = max(1, round(settings.head_share * len(counts)))
    else:
        held_before = np.cumsum(counts[order]) - counts[order]
        # Rounded, as 1 - 0.2 of 10 clicks must be 8 and not a hair more.
        head = int(np.sum(held_before < round((1 - settings.head_share) * counts.sum(), 9)))
    tail = counts <= 0
    tail[order[head:]] = True
    return tail
