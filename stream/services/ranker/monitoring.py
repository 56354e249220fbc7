"""Measures what a ranker serves, at a cost that does not grow with the request rate."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

import numpy as np

from stream.batch import EMPTY, Ints
from stream.core.rank import Answers, Router
from stream.core.rank.router import Route
from stream.kafka.transport import Record
from stream.services.metrics import RankerMetrics, series

_COVERAGE_S = 300  # an item counts as shown for this long
_REGRET_EVERY_S = 0.1
_REGRET_SAMPLE = 8
# HTTP goes on while the loop that reports waits for Kafka.
_MOST_BATCHES, _MOST_SLOTS = 2_000, 2_000_000
_LATENCY_EVERY = 16  # requests


class Monitor:
    """Counts served lists, and samples their latency and estimated regret."""

    def __init__(self, metrics: RankerMetrics, surfaces: Sequence[str] = ()) -> None:
        self._metrics = metrics
        self._answered = {
            s: metrics.requests.labels("ok", *metrics.on(s)) for s in (None, *surfaces)
        }
        self.refused = metrics.requests.labels("error", *metrics.on(None))
        self._pending: dict[Route, list[Ints]] = defaultdict(list)  # lists of `_router`, to count
        self._batches = self._slots = 0  # of those
        self._router: Router | None = None
        self._shown_at: dict[str, float] = {}
        self._sampled_at = -inf
        self._skip = 0

    def count(self, router: Router, parts: dict[Route, Answers], now: float) -> None:
        full = self._batches >= _MOST_BATCHES or self._slots >= _MOST_SLOTS
        if router is not self._router or full:
            self.report(now)
            self._router = router
        metrics, sampling = self._metrics, abs(now - self._sampled_at) >= _REGRET_EVERY_S
        self._sampled_at = now if sampling else self._sampled_at
        requests = sum(len(part.responses) for part in parts.values())
        for route, (responses, batch, ranked, with_history) in parts.items():
            metrics.with_history.inc(with_history)
            self._pending[route].append(ranked.items.ravel())
            self._batches, self._slots = self._batches + 1, self._slots + ranked.items.size
            self._answered[route.surface].inc(len(responses))
            # With no model there is no estimate, and a 0 would flatter the worst lists of all.
            if sampling and (ranker := router.responders[route].ranker).scorer:
                rows = range(len(responses))[: -(-_REGRET_SAMPLE * len(responses) // requests)]
                regrets = ranker.estimated_regret(batch, ranked, rows)
                on = metrics.on(route.surface)
                series(metrics.regret, on).inc(float(regrets.sum()))
                series(metrics.regret_samples, on).inc(len(regrets))

    def time(self, requests: Sequence[Record], now: float) -> None:
        for record in requests[self._skip :: _LATENCY_EVERY]:
            self._metrics.latency.observe(max(0, now - record.time))
        self._skip = (self._skip - len(requests)) % _LATENCY_EVERY

    def report(self, now: float) -> None:
        if not (router := self._router):
            return
        metrics, pending, self._pending = self._metrics, self._pending, defaultdict(list)
        self._batches = self._slots = 0
        for route, lists in pending.items():
            ranker, on = router.responders[route].ranker, metrics.on(route.surface)
            items = np.concatenate(lists)
            counts = np.bincount(items[items != EMPTY], minlength=len(ranker.item_ids))
            metrics.slots.labels("head", *on).inc(int(counts[~ranker.tail].sum()))
            metrics.slots.labels("tail", *on).inc(int(counts[ranker.tail].sum()))
            self._shown_at.update((ranker.item_ids[item], now) for item in np.flatnonzero(counts))
            by = (*on, route.arm) if on else ()
            series(metrics.weight, by).set(ranker.budget.weight)
            series(metrics.cost, by).set(ranker.budget.cost)
        self._shown_at = {i: at for i, at in self._shown_at.items() if at > now - _COVERAGE_S}
        ranker = router.default.ranker
        tail, numbers = ranker.tail & ranker.active, ranker.numbers
        shown = tail[[numbers[item_id] for item_id in self._shown_at if item_id in numbers]]
        metrics.coverage.set(shown.sum() / max(tail.sum(), 1))
