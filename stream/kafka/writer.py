"""Producing, with every delivery verified."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from stream.errors import CarouselError
from stream.kafka.properties import FOLLOW_LEADERS, PRODUCER, create, log
from stream.kafka.transport import Headers

_ALWAYS = {
    **PRODUCER,
    **FOLLOW_LEADERS,
    "linger.ms": 1,
    "queue.buffering.max.kbytes": 256 * 1024,
    "delivery.report.only.error": True,
    "enable.idempotence": True,
}
_GAPLESS = {"enable.gapless.guarantee": True, "message.timeout.ms": 0}
_BEST_EFFORT = {"message.timeout.ms": 10_000}


class KafkaWriter:
    """A `Writer` on a librdkafka producer."""

    def __init__(self, properties: Mapping[str, str], best_effort: bool) -> None:
        self._best_effort = best_effort
        self._failures: list[str] = []
        ours: dict[str, Any] = _ALWAYS | (_BEST_EFFORT if best_effort else _GAPLESS)
        self._producer = create(Producer, ours | {"on_delivery": self._failed}, properties)

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int = -1,
        headers: Headers | None = None,
    ) -> None:
        while True:
            try:
                if headers:
                    self._producer.produce(topic, value, key, partition, headers=[*headers])
                else:
                    self._producer.produce(topic, value, key, partition)
                return
            except BufferError:
                if self._best_effort:
                    self._fail(topic, "too many records are waiting for the broker")
                    return
                self.flush(0.1)
            except KafkaException as error:
                if error.args[0].code() == KafkaError._FATAL:
                    self.flush(1)  # which raises the cause
                self._fail(topic, error.args[0].str())
                self._raise_failure()
                return

    def flush(self, timeout: float) -> bool:
        self._raise_failure()
        waiting = 0
        try:
            waiting = self._producer.flush(timeout)
        except (KafkaException, SystemError) as error:
            # A delivery report that follows a fatal error wraps that in a SystemError, or loses it.
            fatal = (error.__cause__ or error).args[0]
            if isinstance(fatal, KafkaError):  # which is why the other records were given up
                self._failures.insert(0, f"The producer failed: {fatal.str()}.")
            else:
                self._failures.append("The producer failed.")
        self._raise_failure()
        return waiting == 0

    def _failed(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._fail(message.topic() or "", error.str())

    def _fail(self, topic: str, why: str) -> None:
        failure = f"A record for {topic} was not delivered: {why}."
        if self._best_effort:
            log.warning(failure)
        else:
            self._failures.append(failure)

    def _raise_failure(self) -> None:
        if self._failures:
            raise CarouselError(self._failures[0])
