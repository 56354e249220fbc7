"""Measures what a ranker serves, at a cost that does not grow with the request rate."""

from collections.abc import Sequence
from math import inf

import numpy as np

from stream.batch import EMPTY, Ints
from stream.core.rank import Ranked, Ranker, RequestBatch
from stream.kafka.transport import Record
from stream.services.metrics import RankerMetrics

_COVERAGE_S = 300  # an item counts as shown for this long
_REGRET_EVERY_S = 0.1
_REGRET_SAMPLE = 8
_MOST_PENDING = 2_000  # batches; HTTP goes on while the loop that reports waits for Kafka
_LATENCY_EVERY = 16  # requests


class Monitor:
    """Counts served lists, and samples their latency and estimated regret."""

    def __init__(self, metrics: RankerMetrics) -> None:
        self._metrics = metrics
        self._answered = metrics.requests.labels("ok")
        self._pending: list[Ints] = []  # lists of `_ranker`, not yet counted
        self._ranker: Ranker | None = None
        self._shown_at: dict[str, float] = {}
        self._sampled_at = -inf
        self._skip = 0
        metrics.requests.labels("error")

    def count(self, ranker: Ranker, asks: RequestBatch, ranked: Ranked, now: float) -> None:
        if ranker is not self._ranker or len(self._pending) >= _MOST_PENDING:
            self.report(now)
            self._ranker = ranker
        self._pending.append(ranked.items.ravel())
        self._answered.inc(len(ranked.items))
        # With no model there is no estimate, and a 0 would flatter the worst lists of all.
        if ranker.scorer and abs(now - self._sampled_at) >= _REGRET_EVERY_S:
            self._sampled_at = now
            regrets = ranker.estimated_regret(
                asks, ranked, range(len(ranked.items))[:_REGRET_SAMPLE]
            )
            self._metrics.regret.inc(float(regrets.sum()))
            self._metrics.regret_samples.inc(len(regrets))

    def time(self, requests: Sequence[Record], now: float) -> None:
        for record in requests[self._skip :: _LATENCY_EVERY]:
            self._metrics.latency.observe(max(0, now - record.time))
        self._skip = (self._skip - len(requests)) % _LATENCY_EVERY

    def report(self, now: float) -> None:
        if not (ranker := self._ranker):
            return
        items = np.concatenate([np.zeros(0, int), *self._pending])
        self._pending = []
        counts = np.bincount(items[items != EMPTY], minlength=len(ranker.item_ids))
        self._metrics.slots.labels("head").inc(int(counts[~ranker.tail].sum()))
        self._metrics.slots.labels("tail").inc(int(counts[ranker.tail].sum()))
        self._shown_at.update((ranker.item_ids[item], now) for item in np.flatnonzero(counts))
        self._shown_at = {i: at for i, at in self._shown_at.items() if at > now - _COVERAGE_S}
        self._metrics.weight.set(ranker.budget.weight)
        self._metrics.cost.set(ranker.budget.cost)
        tail = [ranker.item_ids[item] for item in np.flatnonzero(ranker.tail & ranker.active)]
        shown = sum(item_id in self._shown_at for item_id in tail)
        self._metrics.coverage.set(shown / max(len(tail), 1))
