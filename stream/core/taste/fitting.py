"""Fits the signals' weights, and those of the kinds of event, to the latest visits of a log.

Each of those visits is predicted from neighbours and counts of an earlier time. The loss is a
softmax over the items that the starting weights rank best, as only the top of a list is seen.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from stream.batch import Bools, Floats, Ints
from stream.core.taste.log import KIND_CODES, Log
from stream.core.taste.signals import Tables, Touched, touch
from stream.core.taste.weights import NAMES, PERSONAL, POPULAR

_CANDIDATES = 100
_PRECISION = 10  # of a weight's prior, in visits
_MOST_HITS = 10  # that one visit counts for
_STEPS = 12
_TOP = 10  # items, by which the gain is measured
_KINDS, _KIND_STEP, _KIND_STEPS = 5, 3.0, 2  # the most frequent are weighed, up or down by factors
_LEAST_GAIN = 3  # nats, for a step of a kind's weight
_NO_ITEMS = np.zeros(0, np.int32)


class Example(NamedTuple):
    """Some entries of a log, and the items that came next."""

    start: int
    end: int
    wanted: Ints
    popular: Floats  # (signals, items), as they were before


class Fit(NamedTuple):
    """What the examples have taught."""

    weights: Floats
    kinds: Floats
    gain: float  # the log of how many times as often as chance the top items were wanted


class Fitter:
    """Holds the examples that have a wanted item among their candidates."""

    def __init__(
        self,
        log: Log,
        examples: Sequence[Example],
        tables: Tables,
        active: Bools,
        start: Floats,
        leaves_out_own: bool = False,
    ) -> None:
        self._log, self._tables, self._start = log, tables, start
        self._out = Touched.room(len(active))
        self._by_chance = sum(len(e.wanted) for e in examples) / max(active.sum(), 1)
        self._examples: list[Example] = []
        self._candidates: list[Ints] = []
        for example, best in zip(examples, _most_popular(examples, active, start), strict=True):
            own = log.items[example.start : example.end] if leaves_out_own else _NO_ITEMS
            items = self._choose(example, best, active, own)
            if among(items, example.wanted).any():
                self._examples.append(example)
                self._candidates.append(items)

    def fit(self, weighs_kinds: bool = True) -> Fit:
        kinds, weights = self._tables.kinds, self._start
        if not self._examples:
            return Fit(weights, kinds, 0)
        # Each example's wanted items, by their weight; and 0, or −∞ past its last candidate.
        shape = len(self._examples), max(map(len, self._candidates))
        hits, self._padding = np.zeros(shape), np.full(shape, -np.inf)
        for row, (example, items) in enumerate(zip(self._examples, self._candidates, strict=True)):
            hits[row, : len(items)] = among(items, example.wanted)
            self._padding[row, : len(items)] = 0
        self._hits = hits / np.maximum(hits.sum(axis=1, keepdims=True) / _MOST_HITS, 1)
        self._hits /= max(self._hits.sum(axis=1).mean(), 1)  # so that a visit counts for one
        weights = self._newton(signals := self._signals(kinds))
        if weighs_kinds and (weighed := self._weigh_kinds(signals, weights)) is not kinds:
            kinds, weights = weighed, self._newton(signals := self._signals(weighed))
        top = np.argsort(-(signals @ weights + self._padding))[:, :_TOP]
        gain = np.log((np.take_along_axis(hits, top, 1).sum() + 1) / (_TOP * self._by_chance + 1))
        return Fit(weights, kinds, max(float(gain), 0))

    def _choose(self, example: Example, popular: Ints, active: Bools, left_out: Ints) -> Ints:
        out, start = self._out, self._start
        count = touch(self._log, example.start, example.end, self._tables, popular, out)
        items = out.items[:count]
        scores = (
            start[PERSONAL] @ out.signals[:, :count] + start[POPULAR] @ example.popular[:, items]
        )
        allowed = active[items] & ~among(items, left_out)
        return items[allowed][_best(scores[allowed])]

    def _signals(self, kinds: Floats) -> Floats:
        """Return the signals under these weights of the kinds: (examples, candidates, signals)."""
        found = np.zeros((*self._hits.shape, len(NAMES)), np.float32)
        tables = self._tables._replace(kinds=kinds)
        for own, example, items in zip(found, self._examples, self._candidates, strict=True):
            touch(self._log, example.start, example.end, tables, items, self._out)
            own[: len(items), POPULAR] = example.popular[:, items].T
            own[: len(items), PERSONAL] = self._out.signals[:, : len(items)].T
        return found

    def _loss(self, signals: Floats, weights: Floats) -> float:
        scores = signals @ weights
        totals = logsumexp(scores + self._padding, axis=1, keepdims=True)
        prior = _PRECISION / 2 * np.sum((weights - self._start) ** 2)
        return float(np.vdot(self._hits, totals - scores) + prior)

    def _newton(self, signals: Floats) -> Floats:
        weights, flat = self._start, signals.reshape(-1, len(NAMES))
        totals, loss = self._hits.sum(axis=1, keepdims=True), self._loss(signals, self._start)
        for _ in range(_STEPS):
            chances = softmax(signals @ weights + self._padding, axis=1).astype(np.float32)
            centred = signals - chances[:, None] @ signals
            slope = (self._hits - totals * chances).ravel().astype(np.float32) @ flat
            slope -= _PRECISION * (weights - self._start)
            centred *= np.sqrt(totals * chances).astype(np.float32)[..., None]
            rows = centred.reshape(flat.shape)
            step = np.linalg.solve(rows.T @ rows + _PRECISION * np.eye(len(NAMES)), slope)
            if slope @ step < 0.1:
                break
            while (tried := self._loss(signals, moved := (weights + step).astype("f4"))) > loss:
                step /= 2
            weights, loss = moved, tried
        return weights

    def _weigh_kinds(self, signals: Floats, weights: Floats) -> Floats:
        """Move the weight of each kind but the most frequent, for as long as the loss falls."""
        kinds, loss = self._tables.kinds, self._loss(signals, weights)
        codes = np.concatenate([self._log.kinds[e.start : e.end] for e in self._examples])
        counts = np.bincount(codes, minlength=KIND_CODES) * (kinds > 0)
        for code in np.argsort(-counts, kind="stable")[1 : min(_KINDS, np.count_nonzero(counts))]:
            for factor in (_KIND_STEP, 1 / _KIND_STEP):
                for _ in range(_KIND_STEPS):
                    (moved := kinds.copy())[code] *= factor
                    if (tried := self._loss(self._signals(moved), weights)) > loss - _LEAST_GAIN:
                        break
                    kinds, loss = moved, tried
                if kinds[code] != 1:
                    break
        return kinds


def _most_popular(examples: Sequence[Example], active: Bools, weights: Floats) -> Iterator[Ints]:
    """Yield the most popular active items at each example's time."""
    items, popular = np.flatnonzero(active).astype(np.int32), None
    for example in examples:
        if example.popular is not popular:
            popular = example.popular
            best = items[_best(weights[POPULAR] @ popular[:, items])]
        yield best


def among(items: Ints, few: Ints) -> Bools:
    """Do as `np.isin`, which takes far longer to start."""
    found: Bools = (items == few[:, None]).any(axis=0)
    return found


def _best(scores: Floats) -> Ints:
    many = len(scores) > _CANDIDATES
    return np.argpartition(-scores, _CANDIDATES)[:_CANDIDATES] if many else np.arange(len(scores))
