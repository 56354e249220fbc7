"""Sets aside what cannot be used: on a topic, in a counter and, sparingly, in the log."""

import logging

from stream import events, limits
from stream.kafka.transport import Record
from stream.log_throttle import LogThrottle
from stream.services.loop import Context
from stream.services.metrics import ServiceMetrics

log = logging.getLogger(__name__)

_MOST_DETAIL = 1000


class DeadLetters:
    """Writes the records that a service cannot use to the dead-letters topic."""

    def __init__(self, context: Context, metrics: ServiceMetrics) -> None:
        self._writer = context.writer
        self._topic = context.settings.topics.name("dead_letters")
        self._metrics = metrics
        self._throttle = LogThrottle()

    def send(self, record: Record, reason: str, detail: str) -> None:
        original, detail = record.value or b"", detail[:_MOST_DETAIL]
        if len(original) > limits.MESSAGE_BYTES:  # whole, in base64, it might not be accepted
            original = original[: limits.MESSAGE_BYTES]
            detail += " (only its start is kept here)"
        place = (record.topic, record.partition, record.offset)
        self._writer.send(
            self._topic, events.encode(events.DeadLetter(reason, detail, *place, original))
        )
        self._metrics.dead_letters.labels(reason).inc()
        if count := self._throttle.due(reason):
            log.warning("Dead letter %d for %s, %s[%d] at %d: %s", count, reason, *place, detail)
