"""A client's connection to Kafka: events out, requests out, and its own replies back.

Whatever may wait for a broker happens on the connection's thread, so no caller ever does.
"""

import logging
import secrets
from collections.abc import Callable
from concurrent.futures import Future
from threading import Event, Lock, Thread

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from stream.config import Settings
from stream.errors import CarouselError
from stream.events import ReplyTo
from stream.kafka import topics
from stream.kafka.broker import KafkaBroker
from stream.kafka.properties import PRODUCER, create, redact
from stream.kafka.reader import ask
from stream.kafka.transport import Unreachable

log = logging.getLogger("stream.client")

_RETRY_S = 1
_POLL_S = 0.1
_PROBE_S = 1
# Events wait out any outage. The joiner counts a repeat once, so they need no idempotence.
_EVENTS = PRODUCER | {"acks": "all", "message.timeout.ms": 0, "queue.buffering.max.messages": 0}
# A request is worthless once its page has gone out, so it is neither kept nor replicated first.
_REQUESTS = PRODUCER | {"acks": 1, "message.timeout.ms": 5000, "linger.ms": 0}
_REPLIES = {
    "enable.auto.commit": False,
    "group.protocol": "classic",
    "auto.offset.reset": "latest",
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 50,
    "socket.nagle.disable": True,
}
_GONE = {
    KafkaError._FATAL,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}


def check_properties(settings: Settings) -> None:
    """Refuse wrong `kafka.*` settings now, without a connection and without leaving a thread."""
    create(Producer, {}, {**settings.kafka, "bootstrap.servers": ""})


class Connection:
    """Sends requests and events, and reads this process's replies on a thread."""

    def __init__(
        self,
        settings: Settings,
        queue_size: int,
        on_reply: Callable[[bytes, bytes], None],
        on_drop: Callable[[str, str], None],
    ) -> None:
        """Start connecting. `on_reply` gets a key and a value; `on_drop` a role and a cause."""
        self.tried: Future[None] = Future()  # done once the first attempt to connect has ended
        self.state: ReplyTo | CarouselError | None = None  # where replies are read, or why not
        self._settings = settings
        self._queue_size = queue_size
        self._on_reply, self._on_drop = on_reply, on_drop
        self._roles = {settings.topics.name(role): role for role in topics.ROLES}
        self._closing = Event()
        self._lost: KafkaError | None = None
        self._queued = 0  # events; the producer's own length also counts its errors
        self._lock = Lock()
        self._events = create(Producer, {**_EVENTS, "on_delivery": self._done}, settings.kafka)
        self._requests = create(Producer, _REQUESTS, settings.kafka)
        self._thread = Thread(target=self._run, name="carousel-client", daemon=True)
        self._thread.start()

    def request(self, key: bytes, value: bytes) -> bool:
        """Queue a request, and return whether there was room for it."""
        try:
            self._requests.produce(self._settings.topics.name("requests"), value, key)
        except (BufferError, KafkaException):
            return False
        return True

    def report(self, role: str, key: bytes, value: bytes) -> None:
        # Half of the queue is kept for clicks: a lost click would be learned as a skip.
        room = self._queue_size * (2 if role == "clicks" else 1)
        try:
            with self._lock:
                if self._queued >= room:
                    raise BufferError
                self._events.produce(self._settings.topics.name(role), value, key)
                self._queued += 1
        except BufferError:
            self._on_drop(role, "too many events are waiting for Kafka")
        except KafkaException as error:
            self._on_drop(role, error.args[0].str())

    def flush(self, timeout: float) -> bool:
        self._events.flush(timeout)
        return self._queued == 0

    def close(self, timeout: float) -> None:
        self._closing.set()
        if not self.flush(timeout):
            self._events.purge()
            self._events.flush(1)  # which reports each purged event as dropped
        self._requests.purge()
        self._thread.join(1)

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._listen()
            except KafkaException as error:
                self._fail(self._unreachable(error.args[0]))
            except CarouselError as error:
                self._fail(error)
        self._enter(CarouselError("The client is closed."))

    def _listen(self) -> None:
        """Read one partition of the replies, chosen at random, until closed or cut off."""
        names, name = self._settings.topics, self._settings.topics.name("replies")
        roles = ["requests", "impressions", "clicks", "replies"]
        found = topics.require(KafkaBroker(self._settings), names, roles)
        number = secrets.randbelow(found[name].partitions)
        self._requests.list_topics(names.name("requests"), timeout=5)  # or the first would wait
        ours = _REPLIES | {"group.id": names.group("client"), "error_cb": self._note}
        consumer = create(Consumer, ours, self._settings.kafka)
        try:
            # The offset is fixed before any request goes out, so that no reply can come before it.
            (end,) = ask(
                consumer, consumer.offsets_for_times, [TopicPartition(name, number, OFFSET_END)]
            )
            consumer.assign([TopicPartition(name, number, end.offset)])
            self._lost = None
            self._enter(ReplyTo(name, number))
            while not self._closing.is_set():
                self._receive(consumer)
        except KafkaException as error:
            self._enter(self._unreachable(error.args[0]))  # now, as closing can take a while
            raise
        finally:
            consumer.close()

    def _receive(self, consumer: Consumer) -> None:
        if (first := consumer.poll(_POLL_S)) is not None:
            for message in (first, *consumer.consume(1000, 0)):
                if error := message.error():
                    self._note(error)
                else:
                    self._on_reply(message.key() or b"", message.value() or b"")
        self._serve_reports()
        lost, self._lost = self._lost, None
        if lost is not None and not (
            lost.code() == KafkaError._ALL_BROKERS_DOWN and self._answers(consumer)
        ):
            raise KafkaException(lost)

    def _answers(self, consumer: Consumer) -> bool:
        """Return whether a broker answers. One refusing address is reported as all being down."""
        try:
            consumer.list_topics(self._settings.topics.name("replies"), timeout=_PROBE_S)
        except KafkaException:
            return False
        return True

    def _serve_reports(self) -> None:
        self._events.poll(0)
        self._requests.poll(0)

    def _note(self, error: KafkaError) -> None:
        if error.code() in _GONE:
            self._lost = error

    def _unreachable(self, error: KafkaError) -> Unreachable:
        kafka = self._settings.kafka
        return Unreachable(
            f"Kafka at {kafka['bootstrap.servers']} is out of reach: {redact(error.str(), kafka)}."
        )

    def _fail(self, error: CarouselError) -> None:
        self._enter(error.with_traceback(None))  # whose frames hold connections open
        self._serve_reports()
        self._closing.wait(_RETRY_S)

    def _enter(self, state: ReplyTo | CarouselError) -> None:
        if type(state) is not type(self.state) and not self._closing.is_set():
            if isinstance(state, CarouselError):
                log.warning("%s Carousels fall back and events wait until that is mended.", state)
            else:
                log.info("Connected; replies come on partition %s.", state.partition)
        self.state = state
        if not self.tried.done():
            self.tried.set_result(None)

    def _done(self, error: KafkaError | None, message: Message) -> None:
        with self._lock:
            self._queued -= 1
        if error is not None:
            self._on_drop(self._roles[message.topic() or ""], error.str())
