"""Producing in transactions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Producer

from stream.errors import CarouselError
from stream.kafka.properties import PRODUCER, create
from stream.kafka.transport import Outgoing, TransactionFailed, Unreachable

_START_S = 5
_COMMIT_S = 20
_PROPERTIES = PRODUCER | {
    "queue.buffering.max.messages": 0,
    "delivery.report.only.error": True,
    "retry.backoff.ms": 20,  # a transaction that follows another at once is asked to try again
}
_ACL = (
    "This user must be allowed to write with the transactional id {name}, and to the joiner's "
    "topics."
)
_ADVICE = {  # for what trying again cannot help
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _ACL,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _ACL,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _ACL,
    KafkaError.INVALID_TRANSACTION_TIMEOUT: (
        "Set kafka.transaction.timeout.ms to at most the brokers' transaction.max.timeout.ms."
    ),
    KafkaError.MSG_SIZE_TOO_LARGE: (
        "Raise max.message.bytes of the joiner's topics, which `carousel status` checks, and "
        "kafka.message.max.bytes if you have lowered it."
    ),
    KafkaError._UNSUPPORTED_FEATURE: "The joiner needs brokers that have transactions.",
}


class KafkaTransactor:
    """A `Transactor` on a librdkafka producer."""

    def __init__(self, properties: Mapping[str, str], name: str) -> None:
        self._name = name
        self._producer = create(Producer, _PROPERTIES | {"transactional.id": name}, properties)
        try:
            self._producer.init_transactions(_START_S)
        except KafkaException as failure:
            raise Unreachable(
                f"Kafka has not started transactions for {name}: {self._cause(failure)}. If that "
                "lasts, the brokers may be fewer than transaction.state.log.replication.factor."
            ) from None

    def write(self, records: Sequence[Outgoing]) -> None:
        try:
            self._producer.begin_transaction()
            for topic, partition, value in records:
                self._producer.produce(topic, value, partition=partition)
            self._producer.commit_transaction(_COMMIT_S)
        except KafkaException as failure:
            raise TransactionFailed(
                f"A transaction of {self._name} failed: {self._cause(failure)}."
            ) from None

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()

    def _cause(self, failure: KafkaException) -> str:
        """Return what went wrong, or raise it if trying again cannot help."""
        error: KafkaError = failure.args[0]
        if advice := _ADVICE.get(error.code()):
            raise CarouselError(
                f"Kafka refused a transaction: {error.str()}. {advice.format(name=self._name)}"
            ) from None
        return error.str()
