"""A connection to a Kafka cluster."""

import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import (
    AdminClient,
    ClusterMetadata,
    ConfigResource,
    ResourceType,
    TopicDescription,
)
from confluent_kafka.cimpl import NewTopic

from stream.config import Settings
from stream.errors import CarouselError
from stream.kafka.properties import create, redact
from stream.kafka.reader import KafkaReader
from stream.kafka.transactor import KafkaTransactor
from stream.kafka.transport import Topic, TopicLayout, Unreachable, partitions_of
from stream.kafka.writer import KafkaWriter

_TIMEOUT_S = 5
_REFUSED_CONFIG = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)
_OPTIONAL = ("segment.", "retention.bytes", "max.compaction.")


class KafkaBroker:
    """A `Broker` on Kafka. It connects at once, so that a wrong address is one clear error."""

    def __init__(self, settings: Settings) -> None:
        self._properties = settings.kafka
        self._group = settings.topics.group("command")
        self._errors: list[KafkaError] = []
        ours = {"error_cb": self._errors.append, "log_level": 0}  # its errors are told by ours
        self._admin = create(
            AdminClient, ours | {"allow.auto.create.topics": False}, self._properties
        )
        # librdkafka's own small broker has no admin API and no topic ids.
        self.embedded = self._connect(settings.service.connect_timeout).startswith("mockCluster")
        if self.embedded:  # where asking for a topic is the only way to create it
            self._admin = create(AdminClient, ours, self._properties)

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        if self.embedded:
            return {name: Topic("", self._list_embedded(name)) for name in topics}
        found = self._descriptions(topics).items()
        return {name: Topic(str(topic.topic_id), len(topic.partitions)) for name, topic in found}

    def layouts(self, topics: Collection[str]) -> dict[str, TopicLayout]:
        if self.embedded:
            return {name: TopicLayout(self._list_embedded(name), 1, {}) for name in topics}
        found = {}
        for name, topic in self._descriptions(topics).items():
            config = {}
            resource = ConfigResource(ResourceType.TOPIC, name)
            with suppress(KafkaException):  # reading it takes an ACL of its own
                answers = self._admin.describe_configs([resource], request_timeout=_TIMEOUT_S)
                config = {key: entry.value for key, entry in answers[resource].result().items()}
            replicas = min(len(partition.replicas) for partition in topic.partitions)
            found[name] = TopicLayout(len(topic.partitions), replicas, config)
        return found

    def count_brokers(self) -> int:
        return len(self._metadata().brokers)

    def create(self, plans: Mapping[str, TopicLayout]) -> list[str]:
        existing = self.describe(plans)
        missing = {name: plan for name, plan in plans.items() if name not in existing}
        for name, error in self._create(missing).items():
            if error.code() in _REFUSED_CONFIG:  # a managed cluster may keep some to itself
                plan = plans[name]
                config = {k: v for k, v in plan.config.items() if not k.startswith(_OPTIONAL)}
                if not (again := self._create({name: plan._replace(config=config)})):
                    continue
                error = again[name]
            if error.code() == KafkaError._TIMED_OUT or error.retriable():
                raise Unreachable(f"Kafka did not create {name}: {error.str()}")
            wanted = ", ".join(f"{key}={value}" for key, value in plans[name].config.items())
            raise CarouselError(
                f"Kafka did not create {name}: {error.str()} To create it yourself, give it "
                f"{plans[name].partitions} partitions and {wanted}."
            )
        self._wait_until_served(plans)
        return list(missing)

    def transactor(self, name: str) -> KafkaTransactor:
        return KafkaTransactor(self._properties, name)

    def reader(self, group: str, *, strict: bool = False, follower: bool = False) -> KafkaReader:
        return KafkaReader(self._properties, group, strict, follower)

    def writer(self, *, best_effort: bool = False) -> KafkaWriter:
        return KafkaWriter(self._properties, best_effort)

    def _descriptions(self, topics: Collection[str]) -> dict[str, TopicDescription]:
        self._admin.poll(0)
        self._errors.clear()
        # The question goes to the broker that was last named as controller, which may be down.
        with suppress(Unreachable):
            self._metadata(min(topics))
        found = {}
        asked = self._admin.describe_topics(TopicCollection([*topics]), request_timeout=_TIMEOUT_S)
        for name, answer in asked.items():
            try:
                found[name] = answer.result()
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

    def _create(self, plans: Mapping[str, TopicLayout]) -> dict[str, KafkaError]:
        """Ask for these topics, and return why each that is not there was refused."""
        topics = [
            NewTopic(name, plan.partitions, plan.replicas or -1, config=dict(plan.config))
            for name, plan in plans.items()
        ]
        refusals = {}
        for name, answer in self._admin.create_topics(topics).items() if topics else ():
            try:
                answer.result()
            except KafkaException as failure:
                if (error := failure.args[0]).code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    refusals[name] = error
        return refusals

    def _metadata(self, topic: str | None = None) -> ClusterMetadata:
        try:
            return self._admin.list_topics(topic, timeout=_TIMEOUT_S)
        except KafkaException as failure:
            raise Unreachable(f"Kafka did not list topics: {failure.args[0].str()}.") from None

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
        """Wait until new topics are listed and have leaders, each of which takes a moment."""
        deadline = time.monotonic() + 12 * _TIMEOUT_S
        with closing(self.reader(self._group)) as reader:
            while time.monotonic() < deadline:
                with suppress(Unreachable):
                    if len(found := self.describe(names)) == len(names):
                        reader.ends(partitions_of(found))
                        return
                time.sleep(0.05)
        raise Unreachable("Kafka created the topics, but does not serve all of them yet.")

    def _list_embedded(self, name: str) -> int:
        """Return the topic's number of partitions, creating the topic if it is missing."""
        return len(self._metadata(name).topics[name].partitions)
