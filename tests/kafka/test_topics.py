"""Creating topics, and noticing those that are set up wrongly."""

import pytest
from confluent_kafka import KafkaError

from stream.config.services import TopicSettings
from stream.kafka import topics
from stream.kafka.transport import Topic, TopicLayout
from tests.broker.deployment import Deployment
from tests.waiting import wait_for

WEEK = {"cleanup.policy": "delete", "retention.ms": "604800000"}


@pytest.mark.parametrize(
    ("role", "config", "flaw"),
    [
        ("items", WEEK, "deletes what has not changed for 7 days"),
        ("snapshots", WEEK | {"cleanup.policy": "compact,delete"}, "cleanup.policy to compact"),
        ("clicks", {"cleanup.policy": "compact"}, "is compacted"),
        ("join_state", WEEK | {"retention.ms": "3600000"}, "keeps less than join.horizon"),
        ("join_state", WEEK | {"retention.bytes": "1000000000"}, "retention.bytes to -1"),
        ("items", WEEK | {"retention.ms": "-1", "retention.bytes": "9"}, "retention.bytes to -1"),
        ("observations", WEEK | {"max.message.bytes": "262144"}, "Raise max.message.bytes"),
        ("join_state", WEEK | {"retention.bytes": "-1", "max.message.bytes": "1048588"}, None),
        ("items", {"cleanup.policy": "compact", "retention.bytes": "9"}, None),
        ("items", WEEK | {"retention.ms": "-1"}, None),
        ("clicks", WEEK, None),
        ("items", {}, None),
    ],
)
def test_a_topic_that_would_lose_data_is_named(role, config, flaw):
    names = TopicSettings()

    found = list(topics.flaws({names.name(role): TopicLayout(1, 1, config)}, names, 86400))

    assert [flaw in each for each in found] == ([True] if flaw else [])


def test_init_and_the_services_warn_of_an_items_topic_that_another_made(kafka, tmp_path):
    with Deployment(kafka, tmp_path) as deployment:
        deployment.broker.create({deployment.topic("items"): TopicLayout(1, 0, WEEK)})

        result = deployment.json("init")
        updater = deployment.start("updater")

        (warning,) = (each for each in result["warnings"] if "replica" not in each)
        assert warning.startswith(f"{deployment.topic('items')} deletes")
        assert result["replicas"][deployment.topic("clicks")] >= 1
        wait_for(lambda: warning in updater.log, "the updater's warning")


def test_topics_are_created_without_segment_settings_where_those_are_refused(kafka, tmp_path):
    with Deployment(kafka, tmp_path) as deployment:
        ask, refusal = deployment.broker._create, KafkaError(KafkaError.POLICY_VIOLATION)

        def managed(plans):
            refused = {name: refusal for name in plans if "segment.ms" in plans[name].config}
            return refused | ask({name: plans[name] for name in plans.keys() - refused})

        deployment.broker._create = managed
        items = deployment.init().topic("items")

        assert deployment.broker.layouts([items])[items].config["cleanup.policy"] == "compact"


def test_a_topic_that_gains_an_id_when_its_broker_is_upgraded_is_the_same_topic():
    none, first, second = (Topic(id_, 6) for id_ in ("AAAAAAAAAAAAAAAAAAAAAA", "first", "second"))

    assert not first.differs_from(none)
    assert second.differs_from(first) and Topic("first", 7).differs_from(first)
