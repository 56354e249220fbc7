"""Simulated users, who reach the services as an app does: through messages alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from uuid import uuid4

import numpy as np

from stream import events
from stream.batch import EMPTY, Bools, Floats
from stream.demo.statistics import TrafficStatistics
from stream.diversity import long_tail
from stream.errors import BadMessage
from stream.events import Click, Impression, Request, Response
from stream.kafka import topics
from stream.kafka.transport import partitions_of
from stream.services.items import write_items
from stream.services.loop import Context
from stream.services.metrics import TrafficMetrics
from stream.world import Browsing, World, browse, value

_MOST_UNANSWERED = 1000
_GIVE_UP_S = 60  # on a request
_LAST_ANSWERS_S = 15


@dataclass(frozen=True)
class Load:
    """How much traffic to send, and how its users browse."""

    rate: float  # requests a second, at most
    duration: float | None
    browsing: Browsing
    seed: int


class Traffic:
    """Sends requests, browses the answers, and reports impressions and clicks."""

    def __init__(self, context: Context, world: World, load: Load) -> None:
        self.statistics = TrafficStatistics()
        self.metrics = TrafficMetrics()
        self.model_version = 0
        self._context = context
        self._world = world
        self._load = load
        self._names = names = context.settings.topics
        self._topics = topics.require(context.broker, names, topics.CO_PARTITIONED[:4])
        self._rng = np.random.default_rng(load.seed)
        self._run = uuid4().hex[:8]
        self._numbers = {item_id: number for number, item_id in enumerate(world.item_ids)}
        self._segments = np.unique(world.users.segments, return_inverse=True)[1]
        self._clicks = np.zeros(len(world.item_ids), int)
        self._unanswered: dict[str, tuple[int, float]] = {}  # the user's row, and when it was sent

    def stock(self) -> None:
        """Put the world's items in the catalogue."""
        write_items(self._context.broker, self._names, [(i, True) for i in self._world.item_ids])

    def run(self, room: Callable[[], float] = lambda: inf) -> Iterator[None]:
        """Yields after each round of sending and browsing. `room` caps the next requests."""
        context, load, name = self._context, self._load, self._names.name("responses")
        reader = context.broker.reader(self._names.group("traffic"))
        partitions = partitions_of({name: self._topics[name]})
        try:
            reader.assign(reader.ends(partitions))
            started = before = time.monotonic()
            ends, owed = started + (load.duration or inf), 0.0
            while (now := time.monotonic()) < ends + _LAST_ANSWERS_S * bool(self._unanswered):
                if context.stopping.is_set():
                    ends = min(ends, now - _LAST_ANSWERS_S + 1)
                if now < ends:
                    owed = min(owed + (now - before) * load.rate, 1 + load.rate / 4)
                    owed -= self._ask(int(min(owed, room())), now)
                before = now
                time.sleep(0.01)  # so that answers come in batches, which are cheaper to browse
                self._browse([record.value or b"" for record in reader.poll(0.01)])
                self.statistics.note(
                    min(now, max(ends, started + self.statistics.total.seconds)) - started
                )
                yield
            context.deliver()
        finally:
            reader.close()

    def _ask(self, wanted: int, now: float) -> int:
        while self._unanswered and next(iter(self._unanswered.values()))[1] < now - _GIVE_UP_S:
            del self._unanswered[next(iter(self._unanswered))]
        count = max(0, min(wanted, _MOST_UNANSWERED - len(self._unanswered)))
        world, total, topic = self._world, self.statistics.total, self._names.name("requests")
        rows = self._rng.integers(len(world.users), size=count)
        for row, features in zip(rows.tolist(), _short(world.users.features[rows]), strict=True):
            request_id = f"{self._run}-{total.requests}"
            segment, size = str(self._segments[row]), self._context.settings.rank.size
            request = Request(request_id, world.user_ids[row], features or None, segment, size)
            self._context.writer.send(topic, events.encode(request), request_id.encode())
            self._unanswered[request_id] = row, now
            total.requests += 1
        self.metrics.requests.inc(count)
        return count

    def _browse(self, messages: list[bytes]) -> None:
        responses, users = [], []
        for message in messages:
            with suppress(BadMessage):
                response = events.decode(message, Response)
                if asked := self._unanswered.pop(response.request_id, None):
                    responses.append(response)
                    users.append(asked[0])
        if not responses:
            return
        settings, rows = self._context.settings, np.array(users)
        items = np.full((len(rows), settings.rank.size), EMPTY)
        for row, response in enumerate(responses):
            shown = [self._numbers.get(item_id, EMPTY) for item_id in response.items or ()]
            items[row, : len(shown)] = shown
        chances = self._world.chances(rows, items)
        clicks = browse(self._load.browsing, chances, settings.join.visible, self._rng)
        self._report(responses, clicks)

        best = self._world.best(rows, settings.rank.size, "any-click")
        regret = max(0.0, float((best - value(chances, "any-click")).sum()))
        clicked, served = int(clicks.any(axis=1).sum()), items[items != EMPTY]
        np.add.at(self._clicks, items[clicks], 1)
        total = self.statistics.total
        total.responses += len(responses)
        total.errors += sum(response.error is not None for response in responses)
        total.clicked += clicked
        total.regret += regret
        total.slots += len(served)
        total.tail_slots += int(long_tail(self._clicks, settings.xquad)[served].sum())
        self.metrics.carousels.inc(sum(bool(response.items) for response in responses))
        self.metrics.clicked.inc(clicked)
        self.metrics.regret.inc(regret)
        self.model_version = max(self.model_version, *(r.model_version or 0 for r in responses))

    def _report(self, responses: list[Response], clicks: Bools) -> None:
        """As a front end does: by ids alone."""
        send, visible = self._context.writer.send, self._context.settings.join.visible
        impressions_topic, clicks_topic = (
            self._names.name("impressions"),
            self._names.name("clicks"),
        )
        for response in responses:
            if response.items:
                impression = Impression(response.request_id, response.items, visible=visible)
                send(impressions_topic, events.encode(impression), response.request_id.encode())
        for row, slot in np.argwhere(clicks).tolist():
            click = Click(responses[row].request_id, (responses[row].items or [])[slot])
            send(clicks_topic, events.encode(click), click.request_id.encode())


def _short(features: Floats) -> list[list[float]]:
    """Rounded to about the six digits that float32 holds, which halves their JSON."""
    exact = features.astype(float)
    scale = 10.0 ** (5 - np.floor(np.log10(np.abs(exact).clip(1e-15))))
    rounded: list[list[float]] = (np.rint(exact * scale) / scale).tolist()
    return rounded
