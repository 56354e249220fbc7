"""Sets aside what cannot be used: on a topic, in a counter and, sparingly, in the log."""

import logging

from msgspec import Struct

from stream import events, limits
from stream.kafka.transport import Record
from stream.log_throttle import LogThrottle
from stream.services.loop import Context
from stream.services.metrics import ServiceMetrics

log = logging.getLogger(__name__)

_MOST_DETAIL = 1000


class Origin(Struct, array_like=True, gc=False):
    """Where a message was read, and its bytes."""

    topic: str
    partition: int
    offset: int
    value: bytes

    @classmethod
    def of(cls, record: Record) -> "Origin":
        return cls(record.topic, record.partition, record.offset, record.value or b"")


class DeadLetters:
    """Writes the records that a service cannot use to the dead-letters topic."""

    def __init__(self, context: Context, metrics: ServiceMetrics) -> None:
        self._writer = context.writer
        self._topic = context.settings.topics.name("dead_letters")
        self._metrics = metrics
        self._throttle = LogThrottle()

    def send(self, record: Record, reason: str, detail: str) -> None:
        self._writer.send(self._topic, self.letter(Origin.of(record), reason, detail))

    def letter(self, origin: Origin, reason: str, detail: str) -> bytes:
        """Count and log a dead letter, and return it for the caller to write."""
        original, detail = origin.value, detail[:_MOST_DETAIL]
        if len(original) > limits.MESSAGE_BYTES:  # whole, in base64, it might not be accepted
            original = original[: limits.MESSAGE_BYTES]
            detail += " (only its start is kept here)"
        place = (origin.topic, origin.partition, origin.offset)
        self._metrics.dead_letters.labels(reason).inc()
        if count := self._throttle.due(reason):
            log.warning("Dead letter %d for %s, %s[%d] at %d: %s", count, reason, *place, detail)
        return events.encode(events.DeadLetter(reason, detail, *place, original))
