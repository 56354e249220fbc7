"""Finds numbers that stand for a missing value, such as an age of −999.

Clipping cannot deal with a common one, which sets the very range that it would be clipped to.
"""

import numpy as np

from stream.batch import Floats

_MOST = 3  # sentinels in one column
# A sentinel is this many times as far out as any real value. Among a few distinct values such a
# gap may be real, so it must also be the second number over their count.
_GAP, _GAP_AMONG_FEW = 3, 100


def find(values: Floats) -> Floats:
    """Return the repeated values that lie far from all others: (pairs, 2), a column and a value."""
    ordered = np.sort(values.T)
    gaps = np.nan_to_num(np.diff(ordered))
    gapped = gaps.max(axis=1, initial=0) > gaps.sum(axis=1) / 5  # the rest need no closer look
    pairs = [(at, value) for at in np.flatnonzero(gapped) for value in _far_out(ordered[at])]
    return np.array(pairs, float).reshape(-1, 2)


def as_missing(values: Floats, sentinels: Floats) -> Floats:
    """Return the values with NaN for each sentinel."""
    cleaned = values.copy() if len(sentinels) else values
    for column, sentinel in sentinels.tolist():
        own = cleaned[:, int(column)]
        own[own == sentinel] = np.nan
    return cleaned


def _far_out(values: Floats) -> list[float]:
    distinct, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    distances = np.abs(distinct - distinct[len(distinct) // 2])
    order, gap = np.argsort(distances), max(_GAP, _GAP_AMONG_FEW / len(distinct))
    for place in range(max(len(order) - _MOST, 2), len(order)):
        if distances[order[place]] > gap * distances[order[place - 1]]:
            return [distinct[at] for at in order[place:] if counts[at] > 1]
    return []
