"""The three services on a real broker. Each is timed on a backlog, while the others wait."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

import numpy as np

from benchmarks.speed.process import Watched
from benchmarks.speed.workload import ROWS
from stream import events
from stream.batch import Carousels, Floats
from stream.core.profiles import Profile
from stream.events import Click, Impression, Request, Response
from stream.feedback import observed_prefix
from stream.kafka.transport import Reader, deliver, partitions_of
from stream.services.items import write_items
from stream.services.updater.publisher import read_snapshots
from stream.wire import profiles, snapshots
from stream.world import World
from tests.broker.deployment import Deployment

_WINDOW_S = 1
SETTINGS = {
    "kafka.session.timeout.ms": 290_000,  # a frozen service must stay in its group
    "join.window": _WINDOW_S,
    "update.rows": ROWS,
    "update.interval": 2,
    "service.connect_timeout": 60,
}
_SWAP_EVERY_S = 1
_SWAP_LASTS_S = 0.25  # from sending a snapshot until the ranker serves it, and some more
_DISTINCT_REQUESTS = 4096


class Pipeline:
    def __init__(self, deployment: Deployment, reader: Reader, world: World) -> None:
        self._world, self._reader = world, reader
        self._writer, self._topic = deployment.writer, deployment.topic
        self._responses = partitions_of(deployment.broker.describe([self._topic("responses")]))
        self._ids = map(str, count())
        self.ranker_rates: list[float] = []  # requests a second of wall time, in each `rank`
        stock = [(item_id, True) for item_id in world.item_ids]
        write_items(deployment.broker, deployment.settings.topics, stock)
        for user_id in world.user_ids:
            profile = profiles.encode(Profile(tail_clicks=1, clicks=5))
            self._writer.send(self._topic("profiles"), profile, user_id.encode())
        deliver(self._writer)
        started = [deployment.start(name) for name in ("joiner", "updater", "ranker")]
        self.joiner, self.updater, self.ranker = (Watched(each.ready()) for each in started)
        rows = np.linspace(0, len(world.users) - 1, _DISTINCT_REQUESTS, dtype=int)
        self._requests = [  # each cut in two where its id goes
            events.encode(Request("@", world.user_ids[row], features)).split(b"@")
            for row, features in zip(rows, _as_sent(world.users.features[rows]), strict=True)
        ]

    def snapshot(self) -> snapshots.Snapshot:
        return read_snapshots(self._reader, self._topic("snapshots")).newest

    def join_and_learn(self, batches: Sequence[Carousels]) -> tuple[float, float]:
        """The joiner's events, and the updater's rows, per CPU-second."""
        joiner, updater = self.joiner, self.updater
        carousels = sum(map(len, batches))
        rows = sum(int(observed_prefix(batch).sum()) for batch in batches)
        with self.ranker.frozen():
            with updater.frozen():
                with joiner.frozen():
                    sent = self._report(batches, time.time())
                    joiner_start, updater_start = joiner.cpu_seconds(), updater.cpu_seconds()
                joiner.wait_until(
                    lambda: joiner.metric("carousel_carousels_total") >= carousels, 0.3
                )
                joiner_spent = joiner.cpu_seconds() - joiner_start
            updater.wait_until(lambda: updater.metric("carousel_rows_learned_total") >= rows, 0.2)
            version = updater.metric("carousel_fit_duration_seconds_count")
            updater.wait_until(lambda: updater.metric("carousel_published_version") >= version, 0.2)
            updater_spent = updater.cpu_seconds() - updater_start
        self._await_version(version)
        return sent / joiner_spent, rows / updater_spent

    def freshness(self, batch: Carousels) -> float:
        """Seconds from the close of these carousels' window until their clicks are served."""
        version, now = self.ranker.metric("carousel_snapshot_version"), time.time()
        self._report([batch], now)
        self._await_version(version + 1)
        return time.time() - now - _WINDOW_S

    def rank(self, requests: int) -> float:
        """Requests per CPU-second of the ranker's process."""
        expected = self._answered() + requests
        with self.ranker.frozen():
            self._ask(requests)
            deliver(self._writer)
            start, cpu_start = time.monotonic(), self.ranker.cpu_seconds()
        self.ranker.wait_until(lambda: self._answered() >= expected, 0.02)
        self.ranker_rates.append(requests / (time.monotonic() - start))
        return requests / (self.ranker.cpu_seconds() - cpu_start)

    def latencies(self, rate: float, seconds: float) -> tuple[Floats, Floats]:
        """Milliseconds until the response is read: of requests between swaps, and during them.

        They count from when a request was due, so that a stall here cannot hide one there.
        """
        swaps = iter([*self._newer_snapshots(int(seconds / _SWAP_EVERY_S))])
        self._reader.assign(self._reader.ends(self._responses))
        due = np.arange(-int(rate), int(rate * seconds)) / rate  # with a second to settle in
        answered = np.zeros(len(due))
        first, sent, received = int(next(self._ids)) + 1, 0, 0
        start, swap_at = time.monotonic() + 1, 0.0
        while received < len(due):
            now = time.monotonic() - start
            if now > seconds + 60:
                raise RuntimeError(f"{len(due) - received:,} requests were not answered.")
            if now >= swap_at:
                for key, chunk in next(swaps, []):
                    self._writer.send(self._topic("snapshots"), chunk, key, partition=0)
                swap_at += _SWAP_EVERY_S
            sent += self._ask(int(np.searchsorted(due, now)) - sent)
            records = self._reader.poll(0.001)
            answered[[int(record.key) - first for record in records]] = time.monotonic() - start
            received += len(records)
        waits, swapping = 1000 * (answered - due)[due >= 0], due[due >= 0] % _SWAP_EVERY_S
        return waits[swapping >= _SWAP_LASTS_S], waits[swapping < _SWAP_LASTS_S]

    def _newer_snapshots(self, wanted: int) -> Iterator[list[tuple[bytes, bytes]]]:
        newest = self.snapshot()
        for version in range(newest.version + 1, newest.version + 1 + wanted):
            yield list(snapshots.encode(replace(newest, version=version), version % 2))

    def _await_version(self, version: float) -> None:
        self.updater.wait_until(
            lambda: self.ranker.metric("carousel_snapshot_version") >= version, 0.05
        )

    def _answered(self) -> int:
        return sum(self._reader.ends(self._responses).values())

    def _ask(self, requests: int) -> int:
        topic = self._topic("requests")
        for request_id in islice(self._ids, requests):
            key = request_id.encode()
            self._writer.send(topic, key.join(self._requests[int(key) % _DISTINCT_REQUESTS]), key)
        return requests

    def _report(self, batches: Sequence[Carousels], now: float) -> int:
        """Send the events of these carousels, the impressions by ids alone. Returns how many."""
        sent, stamp = 0, events.moment(now)
        for batch in batches:
            columns = batch.user_ids, _as_sent(batch.users.features), batch.items, batch.clicks
            for user_id, features, numbers, clicks in zip(*columns, strict=True):
                name, items = next(self._ids), [self._world.item_ids[n] for n in numbers.tolist()]
                messages = [
                    (
                        "responses",
                        Response(name, user_id, items, "logistic-ts", 1, stamp, features),
                    ),
                    *(("clicks", Click(name, items[slot], stamp)) for slot in clicks.nonzero()[0]),
                    ("impressions", Impression(name, items, timestamp=stamp)),
                ]
                for role, message in messages:
                    self._writer.send(self._topic(role), events.encode(message), name.encode())
                sent += len(messages)
        deliver(self._writer)
        return sent


def _as_sent(features: Floats) -> list[list[float]]:
    return features.astype(float).round(6).tolist()
