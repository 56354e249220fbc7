"""From whole lists to the rows of each item."""

from collections.abc import Iterator

import numpy as np

from stream.batch import Bools, Floats, Ints
from stream.policies.protocol import Rows

_BLOCK = 256  # lists at a time, so that their items' weights stay in cache


def by_item(
    items: Ints, weights: Floats, *columns: Floats | Bools
) -> Iterator[tuple[int, Ints, list[Floats]]]:
    """Each item that was seen, the lists in which it was, and each column's values there."""
    cells = np.flatnonzero(weights)
    cells = cells[np.argsort(items.take(cells), kind="stable")]
    shown, lists = items.take(cells), cells // max(items.shape[1], 1)
    values = [column.take(cells).astype(float) for column in columns]
    edges = [*np.flatnonzero(np.diff(shown, prepend=-1)).tolist(), len(shown)]
    for rows in map(slice, edges, edges[1:]):
        yield int(shown[rows.start]), lists[rows], [column[rows] for column in values]


def logits_of(x: Floats, means: Floats, items: Ints) -> Floats:
    """x·mean for each slot: (lists, slots), from x (lists, size) and means (items, size)."""
    logits, means = np.empty(items.shape), means.astype(x.dtype)
    for start in range(0, len(items), _BLOCK):
        block = slice(start, start + _BLOCK)
        logits[block] = (means[items[block]] @ x[block, :, None])[..., 0]
    return logits


def changes(before: Rows, after: Rows) -> tuple[Floats, Floats]:
    """Return how much each slot's weight, and its weighted click, have risen."""
    clicks = after.weights * after.clicks - before.weights * before.clicks
    return after.weights - before.weights, clicks
