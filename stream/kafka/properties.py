"""librdkafka's properties: ours, the user's on top, and errors about them that show no secret."""

import logging
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Any, TypeVar

from confluent_kafka import KafkaException

from stream.errors import CarouselError
from stream.log_throttle import LogThrottle

Client = TypeVar("Client")

# The guarantees rest on these, so they cannot be set.
_RESERVED = {
    "acks",
    "auto.offset.reset",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.gapless.guarantee",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.protocol",
    "message.timeout.ms",
    "partition.assignment.strategy",
    "request.required.acks",
    "transactional.id",
}
_USUAL = [
    "bootstrap.servers",
    "client.id",
    "compression.type",
    "fetch.wait.max.ms",
    "heartbeat.interval.ms",
    "linger.ms",
    "max.poll.interval.ms",
    "sasl.mechanism",
    "sasl.password",
    "sasl.username",
    "security.protocol",
    "session.timeout.ms",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
]
_SECRET = re.compile(r"password|secret|passphrase|\.pem$|jaas|oauthbearer\.config")
_DEFAULTS = {"client.id": "carousel-stream", "reconnect.backoff.max.ms": 1000}

# Shared by every producer. The partitioner is Java's, so that a key finds the same partition.
PRODUCER = {
    "partitioner": "murmur2_random",
    "allow.auto.create.topics": False,
    "socket.nagle.disable": True,
}

# For the clients that answers wait on. Left alone, librdkafka asks just once a second who has
# taken over from a dead leader. The age stays as it was; by default it would follow the interval.
FOLLOW_LEADERS = {"topic.metadata.refresh.interval.ms": 250, "metadata.max.age.ms": 900_000}

_throttle = LogThrottle()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Throttle librdkafka's log, which in an outage has every attempt to connect."""
    kind = record.getMessage().partition(" ")[0]
    if kind == "CONFWARN":  # producers and consumers get the same properties, and warn of that
        return False
    return record.levelno <= logging.DEBUG or bool(_throttle.due(kind))


log = logging.getLogger("stream.kafka")
log.addHandler(logging.NullHandler())
log.addFilter(_is_worth_logging)


def create(
    kind: Callable[[dict[str, Any]], Client], ours: Mapping[str, Any], users: Mapping[str, str]
) -> Client:
    """Return a producer, consumer or admin client."""
    if reserved := sorted(_RESERVED & users.keys()):
        raise CarouselError(f"kafka.{reserved[0]} cannot be set: no event may be lost. Remove it.")
    properties = {**_DEFAULTS, "logger": log, **ours, **users}
    if "oauth_cb" in users:
        properties["oauth_cb"] = _token_source(users["oauth_cb"])
    try:
        return kind(properties)
    except (KafkaException, TypeError, ValueError) as error:
        text = error.args[0].str() if isinstance(error, KafkaException) else str(error)
        if unknown := re.search(r'No such configuration property: "(.*)"', text):
            nearest = get_close_matches(unknown[1], _USUAL, n=1, cutoff=0)[0]
            text = f"kafka.{unknown[1]} is not a setting. Did you mean kafka.{nearest}?"
        else:
            text = f"The kafka.* settings were refused: {redact(text, users)}"
        raise CarouselError(text) from None


def _token_source(name: str) -> object:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CarouselError(
            f"kafka.oauth_cb must name a function to import, as module:function: {error}."
        ) from None


def redact(text: str, users: Mapping[str, str]) -> str:
    for name, value in users.items():
        if value and _SECRET.search(name):
            text = text.replace(value, "[hidden]")
    return text
