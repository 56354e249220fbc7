"""The second copy of a response, sent where its request's `reply_to` says."""

from concurrent.futures import Future
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from stream.errors import BadMessage, CarouselError
from stream.events import ReplyTo
from stream.kafka import topics
from stream.kafka.transport import Headers, Unreachable
from stream.services.loop import Context

_REMEMBER_S = 10
_MOST_TOPICS = 1000


class _Known(NamedTuple):
    """What the broker said of a topic, and when."""

    partitions: int | None  # None if it did not answer, which is no fault of a request's
    time: float


class Replies:
    """Sends replies by a producer of their own, so that a lost topic holds up no one else."""

    def __init__(self, context: Context) -> None:
        names = context.settings.topics
        self._context = context
        self._allowed = (names.name("replies"), *context.settings.rank.reply_topics)
        self._own = topics.plan(names).keys() - {names.name("replies")}
        self._partitions: dict[str, _Known] = {}  # by topic
        self._asking: dict[str, Future[int | None]] = {}
        self.writer = context.broker.writer(best_effort=True)

    def _look_up(self, topic: str, now: float) -> None:
        """Ask for the topic's partitions on another thread, and note the answers that have come."""
        if topic not in self._asking and len(self._asking) < _MOST_TOPICS:
            self._asking[topic] = self._context.background.submit(self._count_partitions, topic)
        while self._asking and self._asking[first := next(iter(self._asking))].done():
            if len(self._partitions) >= _MOST_TOPICS:
                self._partitions.clear()
            self._partitions[first] = _Known(self._asking.pop(first).result(), now)

    def check(self, reply_to: ReplyTo, now: float) -> bool:
        """Raise `BadMessage` if no reply may go there. Return False while that is not known."""
        topic, partition = reply_to.topic, reply_to.partition or 0
        known = self._partitions.get(topic)
        if known and known.partitions and partition < known.partitions:
            return True
        if topic in self._own or not any(fnmatchcase(topic, name) for name in self._allowed):
            raise BadMessage("bad_reply_to", f"rank.reply_topics does not allow {topic!r}")
        if not known or now - known.time > _REMEMBER_S:
            self._partitions.pop(topic, None)
            self._look_up(topic, now)
            if not (known := self._partitions.get(topic)):
                return False
        if known.partitions is not None and partition >= known.partitions:
            raise BadMessage("bad_reply_to", f"there is no partition {partition} of {topic!r}")
        return True

    def _count_partitions(self, topic: str) -> int | None:
        try:
            found = self._context.broker.describe([topic]).get(topic)
        except Unreachable:
            return None
        except CarouselError:
            return 0
        return found.partitions if found else 0

    def send(self, to: ReplyTo, value: bytes, key: bytes | None, headers: Headers | None) -> None:
        self.writer.send(
            to.topic, value, key, -1 if to.partition is None else to.partition, headers
        )

    def flush(self, timeout: float) -> None:
        with suppress(CarouselError):
            self.writer.flush(timeout)
