"""A connection to a Kafka cluster."""

import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from stream.config import Settings
from stream.errors import CarouselError
from stream.kafka.properties import create, redact
from stream.kafka.reader import KafkaReader
from stream.kafka.transport import Topic, Unreachable, partitions_of
from stream.kafka.writer import KafkaWriter

_TIMEOUT_S = 5


class TopicPlan(NamedTuple):
    """How a topic is to be created."""

    partitions: int
    replicas: int  # 0 for the broker's default
    config: Mapping[str, str]


class KafkaBroker:
    """A `Broker` on Kafka. It connects at once, so that a wrong address is one clear error."""

    def __init__(self, settings: Settings) -> None:
        self._properties = settings.kafka
        self._group = settings.topics.group("command")
        self._errors: list[KafkaError] = []
        ours = {"error_cb": self._errors.append, "log_level": 0}  # its errors are told by ours
        self._admin = create(AdminClient, ours, self._properties)
        # librdkafka's own small broker has no admin API and no topic ids.
        self.embedded = self._connect(settings.service.connect_timeout).startswith("mockCluster")

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        self._admin.poll(0)
        self._errors.clear()
        if self.embedded:
            return {name: self._describe_embedded(name) for name in topics}
        found = {}
        asked = self._admin.describe_topics(TopicCollection([*topics]), request_timeout=_TIMEOUT_S)
        for name, answer in asked.items():
            try:
                topic = answer.result()
                found[name] = Topic(str(topic.topic_id), len(topic.partitions))
            except KafkaException as failure:
                error = failure.args[0]
                if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise CarouselError(f"Kafka denies this user the topic {name}.") from None
                if error.code() not in (
                    KafkaError.UNKNOWN_TOPIC_OR_PART,
                    KafkaError.TOPIC_EXCEPTION,
                ):
                    raise Unreachable(f"Kafka did not describe {name}: {error.str()}.") from None
        return found

    def create(self, plans: Mapping[str, TopicPlan]) -> list[str]:
        """Create those of the topics that are missing, wait for them, and return their names."""
        existing = self.describe(plans)
        missing = [name for name in plans if name not in existing]
        topics = [
            NewTopic(name, plan.partitions, plan.replicas or -1, config=dict(plan.config))
            for name, plan in plans.items()
            if name in missing
        ]
        for name, answer in self._admin.create_topics(topics).items() if topics else ():
            try:
                answer.result()
            except KafkaException as failure:
                if (error := failure.args[0]).code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise CarouselError(f"Kafka did not create {name}: {error.str()}") from None
        self._wait_until_served(plans)
        return missing

    def reader(self, group: str, *, strict: bool = False) -> KafkaReader:
        return KafkaReader(self._properties, group, strict)

    def writer(self, *, best_effort: bool = False) -> KafkaWriter:
        return KafkaWriter(self._properties, best_effort)

    def _connect(self, timeout: float) -> str:
        address = self._properties["bootstrap.servers"]
        deadline = time.monotonic() + timeout
        wait = 0.25  # short at first, to notice a refusal; longer later, for a slow link
        while True:
            try:
                return self._admin.list_topics(timeout=wait).cluster_id or ""
            except KafkaException:
                self._admin.poll(0)
                wait = max(0.25, min(2 * wait, deadline - time.monotonic()))
            errors = [e for e in self._errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
            cause = redact(errors[-1].str(), self._properties) if errors else "no answer"
            if errors and errors[-1].code() == KafkaError._AUTHENTICATION:
                raise CarouselError(
                    f"Kafka at {address} refused the login ({cause}). "
                    "Check kafka.sasl.username, kafka.sasl.password and kafka.sasl.mechanism."
                )
            if time.monotonic() > deadline:
                raise Unreachable(
                    f"No Kafka broker answered at {address} within {timeout:g} s ({cause}). "
                    "Check --bootstrap-servers and kafka.security.protocol."
                )

    def _wait_until_served(self, names: Collection[str]) -> None:
        """A new topic is listed a moment after it is made, and led a moment after that."""
        deadline = time.monotonic() + 12 * _TIMEOUT_S
        with closing(self.reader(self._group)) as reader:
            while time.monotonic() < deadline:
                with suppress(Unreachable):
                    if len(found := self.describe(names)) == len(names):
                        reader.ends(partitions_of(found))
                        return
                time.sleep(0.05)
        raise Unreachable("Kafka created the topics, but does not serve all of them yet.")

    def _describe_embedded(self, name: str) -> Topic:
        """Return the topic's partitions, creating the topic if it is missing."""
        try:
            topic = self._admin.list_topics(name, timeout=_TIMEOUT_S).topics[name]
        except KafkaException as failure:
            raise Unreachable(f"Kafka did not describe {name}: {failure.args[0].str()}.") from None
        return Topic("", len(topic.partitions))
