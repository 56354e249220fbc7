"""The second copy of a response, sent where its request's `reply_to` says."""

from contextlib import suppress
from fnmatch import fnmatchcase
from math import inf

from stream.errors import BadMessage, CarouselError
from stream.events import ReplyTo
from stream.kafka import topics
from stream.kafka.transport import Headers, Unreachable
from stream.services.loop import Context

_REMEMBER_S = 10
_MOST_TOPICS = 1000


class Replies:
    """Sends replies by a producer of their own, so that a lost topic holds up no one else."""

    def __init__(self, context: Context) -> None:
        names = context.settings.topics
        self._context = context
        self._allowed = (names.name("replies"), *context.settings.rank.reply_topics)
        self._own = topics.plan(names).keys() - {names.name("replies")}
        self._partitions: dict[str, tuple[int, float]] = {}  # by topic, and when that was learned
        self.writer = context.broker.writer(best_effort=True)

    def check(self, reply_to: ReplyTo, now: float) -> None:
        topic, partition = reply_to.topic, reply_to.partition or 0
        count, learned_at = self._partitions.get(topic, (0, -inf))
        if learned_at == -inf and (
            topic in self._own or not any(fnmatchcase(topic, name) for name in self._allowed)
        ):
            raise BadMessage("bad_reply_to", f"rank.reply_topics does not allow {topic!r}")
        if partition >= count and now - learned_at > _REMEMBER_S:
            try:
                found = self._context.broker.describe([topic]).get(topic)
            except Unreachable:
                return  # no fault of the request's
            except CarouselError:
                found = None
            if len(self._partitions) >= _MOST_TOPICS:
                self._partitions.clear()
            count = found.partitions if found else 0
            self._partitions[topic] = count, now
        if partition >= count:
            raise BadMessage("bad_reply_to", f"there is no partition {partition} of {topic!r}")

    def send(self, to: ReplyTo, value: bytes, key: bytes | None, headers: Headers | None) -> None:
        self.writer.send(
            to.topic, value, key, -1 if to.partition is None else to.partition, headers
        )

    def flush(self, timeout: float) -> None:
        with suppress(CarouselError):
            self.writer.flush(timeout)
