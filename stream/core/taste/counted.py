"""Derives popularity, neighbours and weights from all the histories."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream.batch import EMPTY, Bools, Floats, Ints
from stream.core.taste import clock
from stream.core.taste.fitting import Example, Fit, Fitter
from stream.core.taste.log import Log, totals, weigh
from stream.core.taste.neighbours import Neighbours, pairs
from stream.core.taste.popularity import Popularity
from stream.core.taste.signals import Tables
from stream.core.taste.weights import POPULAR, START

_HELD_OUT, _MOST_HELD_OUT = 0.1, 5_000  # of the visits, the latest
_LEAST_VISITS = 200  # under which nothing is fitted
_OF_ONE_USER = 10  # visits that may be held out
_SLICES = 10  # of the held-out time, each with the popularity at its start
_BASKET_PARTS = (1, 2, 3, 8)  # items, from which the rest of a basket is predicted


class Fitted(NamedTuple):
    """The weights of the two sources that are fitted."""

    for_you: Fit
    together: Floats


class Counted:
    """A log, with the age and the weight of each entry.

    `named` marks the histories that are users'. An entry counts unless it is past `keep_days`,
    has no age, or is of a kind with no weight.
    Clicks on carousels count in pairs, but not toward popularity.
    """

    def __init__(
        self, log: Log, named: Bools, kinds: Floats, active: Bools, keep_days: float
    ) -> None:
        self.log, self.ages = log, clock.ages(log)
        self._named, self._kinds, self._active = named, kinds, active
        counted = (self.ages <= keep_days) & (log.items != EMPTY) & (kinds > 0)[log.kinds]
        on_site = counted & (log.kinds % 2 == 0)
        self.has_interactions = bool(on_site.any())
        # With clicks alone, their popularity is fitted but not served. Other signals would take it.
        self._targets = on_site if self.has_interactions else counted
        self._popular, self._again, crowded = weigh(log, self._targets, named, len(active))
        self._targets = self._targets & ~crowded
        self._paired = weigh(
            log, counted & np.repeat(named, np.diff(log.starts)), named, len(active)
        )[0]

    def popularity(self) -> Popularity:
        found = Popularity(len(self._active))
        if self.has_interactions:
            self._count(found, 0, self._popular > 0)
        return found

    def tables(
        self, alike: Neighbours, popularity: Popularity, kinds: Floats, before: float = np.inf
    ) -> Tables:
        weights, items = self._paired * (self.log.times < before), len(self._active)
        counts = totals(self.log.items, weights, items) + 1
        return Tables(
            Neighbours.stacked([*pairs(self.log, weights, self._active), alike]),
            (counts * items / max(counts.sum(), 1)).astype(np.float32),
            popularity.signals()[-1].copy(),
            kinds,
        )

    def fit(self, alike: Neighbours) -> Fitted:
        starts, ends = self._held_out()
        if not len(starts):
            return Fitted(Fit(START["for_you"], self._kinds, 0), START["together"])
        log, active, popularity = self.log, self._active, Popularity(len(self._active))
        examples: list[Example] = []
        rest, tables = np.arange(len(log.times), dtype=np.int32)[self._popular > 0], None
        for part in np.array_split(np.arange(len(starts)), _SLICES):
            earlier = log.times[rest] < (time := log.times[starts[part[0]]])
            self._count(popularity, self.ages[starts[part[0]]], rest[earlier])
            rest, popular = rest[~earlier], popularity.signals()
            tables = tables or self.tables(alike, popularity, self._kinds, before=time)
            examples += self._examples(starts[part], ends[part], popular)
        assert tables is not None
        fit = Fitter(log, examples, tables, active, START["for_you"]).fit()
        baskets = Fitter(*_split_baskets(examples), tables, active, START["together"], True)
        fitted = Fitted(fit, baskets.fit(weighs_kinds=False).weights)
        if self.has_interactions:
            return fitted
        (weights := fit.weights.copy())[POPULAR] = 0
        return fitted._replace(for_you=Fit(weights, fit.kinds, 0))

    def _count(self, popularity: Popularity, age: float, entries: Ints | Bools) -> None:
        items, ages = self.log.items[entries], self.ages[entries]
        popularity.advance(age, items, ages, self._popular[entries], self._again[entries])

    def _held_out(self) -> tuple[Ints, Ints]:
        """Return where the latest visits start and end, the earliest first."""
        log = self.log
        edges = np.flatnonzero(np.append(log.firsts(log.times), True))
        wanted = np.flatnonzero(np.logical_or.reduceat(self._targets, edges[:-1]))
        users = np.searchsorted(log.starts, edges[wanted], "right") - 1
        is_late = np.append(users[_OF_ONE_USER:], [-1] * _OF_ONE_USER)[: len(users)] != users
        count = min(int(_HELD_OUT * (visits := self._named[users].sum())), _MOST_HELD_OUT)
        wanted = wanted[is_late & self._named[users] & (visits >= _LEAST_VISITS)]
        latest = wanted[np.argsort(log.times[edges[wanted]], kind="stable")[-count:]]
        latest = latest if len(latest) >= _SLICES else latest[:0]
        return edges[latest], edges[latest + 1]

    def _examples(self, starts: Ints, ends: Ints, popular: Floats) -> Iterator[Example]:
        log = self.log
        firsts = log.starts[np.searchsorted(log.starts, starts, "right") - 1]
        for first, start, end in zip(firsts.tolist(), starts.tolist(), ends.tolist(), strict=True):
            wanted = np.unique(log.items[start:end][self._targets[start:end]])
            # A click on a carousel leads to its item's page, and predicting that is worth nothing.
            while (
                self.has_interactions
                and start > first
                and log.kinds[start - 1] % 2
                and log.items[start - 1] in wanted
            ):
                start -= 1
            yield Example(first, start, wanted, popular)


def _split_baskets(examples: list[Example]) -> tuple[Log, list[Example]]:
    """Return a log of a part of each visit, and the examples that ask for its other items."""
    parts, split, start = [np.zeros(0, np.int32)], [], 0
    for example in examples:
        if len(example.wanted) > 1:
            rng = np.random.default_rng(example.wanted)  # so that no other visit changes the split
            size = min(rng.choice(_BASKET_PARTS), len(example.wanted) // 2)
            given, wanted = np.split(rng.permutation(example.wanted), [size])
            split.append(example._replace(start=start, end=start + size, wanted=wanted))
            parts.append(given)
            start += size
    items = np.concatenate(parts)
    return Log(np.array([0, start]), np.zeros(start), items, np.zeros(start, np.uint8)), split
