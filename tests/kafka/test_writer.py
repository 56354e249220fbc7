"""What a writer says of records that real Kafka refuses."""

import os

import pytest

from stream.errors import CarouselError
from stream.kafka.transport import TopicPlan, deliver
from tests.broker.deployment import Deployment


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
        deployment.broker.create({topic: TopicPlan(1, 0, config)})

        with pytest.raises(CarouselError, match=f"{topic}.*{cause}"):
            for _ in range(records):
                deployment.writer.send(topic, os.urandom(500_000))
            deliver(deployment.writer)
        with pytest.raises(CarouselError, match=cause):  # so that no later flush passes for whole
            deliver(deployment.writer)
