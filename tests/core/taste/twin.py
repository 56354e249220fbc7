"""Pairs and signals in plain Python, to hold the kernels against."""

from collections import Counter, defaultdict
from itertools import groupby
from math import log, sqrt

import numpy as np

from stream.core.histories import Entry
from stream.core.taste.log import Log
from stream.core.taste.neighbours import Neighbours


def as_log(histories, items):
    """Histories are lists of (time, item number)."""
    entries = [[Entry(time, str(item), "") for time, item in own] for own in histories]
    return Log.of(entries, {str(n): n for n in range(items)}, {})


def visits_of(history):
    return [[item for _, item in visit] for _, visit in groupby(history, lambda pair: pair[0])]


def rows_of(neighbours):
    ends = zip(neighbours.starts, neighbours.starts[1:], strict=False)
    return [
        dict(zip(neighbours.items[a:b].tolist(), neighbours.weights[a:b].tolist(), strict=True))
        for a, b in ends
    ]


def as_neighbours(rows):
    ordered = [pair for row in rows for pair in sorted(row.items(), key=lambda pair: -pair[1])]
    items, weights = np.reshape(ordered, (-1, 2)).T
    return Neighbours(np.cumsum([0, *map(len, rows)]), items.astype("i4"), weights.astype("f4"))


def pairs(histories, items):
    follows, along = ([Counter() for _ in range(items)] for _ in range(2))
    for visits in map(visits_of, histories):
        for at, visit in enumerate(visits):
            for then, other in enumerate(visits):
                apart = abs(then - at)
                weight = (0.7 ** (apart - 1) if apart else 1) * (0.5 if then < at else 1)
                for a, b in ((a, b) for a in visit for b in other if a != b and apart <= 10):
                    (follows if apart else along)[a][b] += weight / sqrt(len(visit) * len(other))
    return [
        [{b: w / (row.total() + 1) for b, w in row.items()} for row in t] for t in (follows, along)
    ]


def signals(history, tables, shares, had_again):
    """Return each touched item's signals, for tables so small that every neighbour is read."""
    visits, (follows, along, alike) = visits_of(history)[::-1], tables
    times, lately, heft = Counter(), Counter(), Counter()
    for back, visit in enumerate(visits):
        for item in set(visit):
            times[item] += 1
            lately[item] += 0.8**back / sum(0.8**n for n in range(len(visits)))
            heft[item] += 0.8**back / sqrt(len(visit))
    whole = {item: weight / heft.total() for item, weight in heft.items()}
    last = dict.fromkeys(visits[0], 1 / len(set(visits[0])))

    def spread(weights, *tables):
        found = defaultdict(float)
        for table in tables:
            for item, weight in weights.items():
                for other, share in table[item].items():
                    found[other] += weight * share
        return found

    after = spread(whole, follows)
    far = spread({item: w / sum(after.values()) for item, w in after.items()}, follows)
    sums = spread(last, follows, along), after, spread(whole, along)
    likes, found = (spread(last, alike), spread(whole, alike)), {}
    for item in set(times).union(far, *sums, *likes):
        nears = far[item] + sum(each[item] for each in sums), *(each[item] for each in sums)
        near, *others = (log(1 + len(shares) * each / shares[item]) for each in nears)
        like, had = sqrt(likes[1][item]), item in times
        own = [1, log(times[item]), log(lately[item] + 0.01), had_again[item]] if had else [0] * 4
        products = near * had, near * like, like * log(shares[item])
        found[item] = [*own, near, *others, sqrt(likes[0][item]), like, *products]
    return found
