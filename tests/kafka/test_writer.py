"""What a writer says of records that real Kafka refuses."""

import os
from contextlib import suppress

import pytest

from stream.errors import CarouselError
from stream.kafka.transactor import KafkaTransactor
from stream.kafka.transport import Outgoing, TopicLayout, Unreachable, deliver
from stream.kafka.writer import KafkaWriter
from tests.broker.deployment import Deployment
from tests.waiting import wait_for


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"max.message.bytes": "1000"}, "size too large"),
        ({"cleanup.policy": "compact"}, "failed to validate record"),  # as it has no key
    ],
)
@pytest.mark.parametrize("records", [1, 30])
def test_a_refused_record_is_an_error_that_names_the_topic_and_the_cause(
    kafka, tmp_path, config, cause, records
):
    with Deployment(kafka, tmp_path) as deployment:
        topic = deployment.topic("snapshots")
        deployment.broker.create({topic: TopicLayout(1, 0, config)})

        with pytest.raises(CarouselError, match=f"{topic}.*{cause}"):
            for _ in range(records):
                deployment.writer.send(topic, os.urandom(500_000))
            deliver(deployment.writer)
        with pytest.raises(CarouselError, match=cause):  # so that no later flush passes for whole
            deliver(deployment.writer)


def test_transaction_that_is_refused_for_its_size_or_its_timeout_names_that_setting(
    kafka, tmp_path
):
    with Deployment(kafka, tmp_path) as deployment:
        topic = deployment.topic("join_state")
        deployment.broker.create({topic: TopicLayout(1, 0, {"max.message.bytes": "1000"})})
        patient = {**deployment.settings.kafka, "transaction.timeout.ms": "3600000"}

        def write(properties):
            with suppress(Unreachable):  # a new broker is slow to start its first transaction
                KafkaTransactor(properties, topic).write([Outgoing(topic, 0, os.urandom(5000))])

        with pytest.raises(CarouselError, match=r"Raise max\.message\.bytes"):
            wait_for(lambda: write(deployment.settings.kafka), "a refusal")
        with pytest.raises(CarouselError, match=r"Set kafka\.transaction\.timeout\.ms"):
            wait_for(lambda: write(patient), "a refusal")


@pytest.mark.parametrize("reported", [[], ["A record for t was not delivered: too large."]])
def test_a_fatal_error_that_the_library_loses_is_still_a_plain_error(reported, monkeypatch):
    class Losing:
        def flush(self, timeout):
            writer._failures += reported
            raise SystemError("returned NULL without setting an exception")

    monkeypatch.setattr("stream.kafka.writer.create", lambda *_: Losing())
    writer = KafkaWriter({}, best_effort=False)

    with pytest.raises(CarouselError, match=[*reported, "The producer failed."][0]):
        writer.flush(1)
