"""Each item's neighbours in the histories: what followed it, and what came in the same visit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream.batch import Bools, Floats, Ints
from stream.compiling import compiled
from stream.core.taste.log import Log

FOLLOWS, WITH, ALIKE = range(3)  # the tables, in the order in which they are stacked
KEPT = 100  # neighbours of an item
_VISITS, _STEP, _BACKWARD = 10, 0.7, 0.5  # how far a pair may be apart, and what that costs
_REACH = 50  # entries between the two visits of a pair, which bounds the work on large baskets
_PSEUDO_PAIRS = 1


class Neighbours(NamedTuple):
    """Rows of items with their weights, the heaviest first."""

    starts: Ints  # (rows + 1,)
    items: Ints
    weights: Floats

    @classmethod
    def of(cls, items: Ints, weights: Floats) -> "Neighbours":
        """Make them of two arrays of (rows, places), in which an unused place has no weight."""
        used = weights > 0
        return cls(np.append(0, used.sum(axis=1).cumsum()), items[used], weights[used])

    @classmethod
    def stacked(cls, tables: Sequence["Neighbours"]) -> "Neighbours":
        starts, items, weights = zip(*tables, strict=True)
        lengths = np.concatenate([[0], *map(np.diff, starts)])
        return cls(lengths.cumsum(), np.concatenate(items), np.concatenate(weights))


def pairs(log: Log, weights: Floats, active: Bools) -> tuple[Neighbours, Neighbours]:
    """Return each item's share of pairs with the active ones: in other visits, and in the same.

    A pair weighs as its two entries do, each over the root of the size of its visit.
    """
    items = np.zeros((2, len(active), KEPT), np.int32)
    shares = np.zeros(items.shape, np.float32)
    _count_pairs(log, log.owners(), _damped(log, weights), active, items, shares)
    return Neighbours.of(items[0], shares[0]), Neighbours.of(items[1], shares[1])


@compiled
def _damped(log: Log, weights: Floats) -> Floats:
    damped, first = weights.copy(), 0
    for user in range(len(log.starts) - 1):
        for end in range(log.starts[user] + 1, log.starts[user + 1] + 1):
            if end == log.starts[user + 1] or log.times[end] != log.times[first]:
                damped[first:end] /= np.sqrt(end - first)
                first = end
    return damped


@compiled
def _count_pairs(
    log: Log, owners: Ints, weights: Floats, active: Bools, items: Ints, shares: Floats
) -> None:
    # The entries of each item, as a linked list.
    latest, earlier = np.full(len(active), -1, np.int32), np.empty(len(weights), np.int32)
    for entry in range(len(weights)):
        if weights[entry]:
            earlier[entry], latest[log.items[entry]] = latest[log.items[entry]], entry
    sums, met = np.zeros((2, len(active)), np.float32), np.empty((2, len(active) + 1), np.int32)
    for item in range(len(active)):
        entry, counts = latest[item], np.zeros(2, np.int64)
        while entry >= 0:
            for way in (1, -1):
                end = log.starts[owners[entry] + 1] if way > 0 else log.starts[owners[entry]] - 1
                table, weight, visits, edge = WITH, weights[entry], 0, entry
                for other in range(entry + way, end, way):
                    if log.times[other] != log.times[other - way]:
                        edge = edge if visits else other
                        if visits == _VISITS or abs(other - edge) > _REACH:
                            break
                        weight *= np.float32(_STEP if visits else 1 if way > 0 else _BACKWARD)
                        table, visits = FOLLOWS, visits + 1
                    paired = log.items[other]
                    if weights[other] and paired != item and active[paired]:
                        met[table, counts[table]] = paired
                        counts[table] += sums[table, paired] == 0
                        sums[table, paired] += weight * weights[other]
            entry = earlier[entry]
        for table in range(2):
            own = met[table, : counts[table]]
            total = sums[table][own].sum() + _PSEUDO_PAIRS
            keep_heaviest(sums[table], own, items[table, item], shares[table, item])
            shares[table, item] /= total


@compiled
def keep_heaviest(sums: Floats, met: Ints, items: Ints, weights: Floats) -> None:
    """Fill a row with the heaviest of the items that were met, and set their sums back to 0."""
    size = 0
    for item in met:  # an insertion sort, as few items get past the lightest that is kept
        weight, sums[item] = sums[item], 0
        if size < len(items) or weight > weights[-1]:
            place, size = min(size, len(items) - 1), min(size + 1, len(items))
            while place and weights[place - 1] < weight:
                items[place], weights[place] = items[place - 1], weights[place - 1]
                place -= 1
            items[place], weights[place] = item, weight
