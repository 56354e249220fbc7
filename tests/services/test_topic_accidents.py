"""Topics that are made again, widened or expired stop their readers until `--resync`."""

import pytest

from stream.errors import CarouselError
from stream.kafka.topics import CO_PARTITIONED
from tests.memory.cluster import Log
from tests.memory.pipeline import rows
from tests.services.steps import learn, stop


def expire(pipeline, role):
    """Drop all of a topic's records, as retention would."""
    (log,) = pipeline.cluster.logs(pipeline.topic(role))
    log.beginning = len(log.entries)


@pytest.mark.parametrize(
    ("role", "service"),
    [("observations", "updater"), ("impressions", "joiner"), ("clicks", "joiner")],
)
def test_recreated_topic_stops_its_reader_until_resync(pipeline, updater, role, service):
    pipeline.cluster.create(pipeline.topic(role), 1)
    for _ in range(1 + (role == "observations")):  # the joiner writes there, and stops as well
        with pytest.raises(CarouselError, match="made again"):
            pipeline.settle()
    if service == "updater":
        pipeline.start("joiner")

    with pytest.raises(CarouselError, match=r"deleted and made again.*--resync"):
        pipeline.start(service)
    pipeline.start(service, resync=True)
    pipeline.settle()
    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")


def test_added_partitions_stop_the_services_until_equal_and_resynced(pipeline, updater):
    pipeline.cluster.logs(pipeline.topic("clicks")).append(Log())
    pipeline.show("parted", partition=0)
    pipeline.click("parted", 1, partition=1)
    with pytest.raises(CarouselError, match="more partitions"):
        pipeline.settle()
    updater.end()
    with pytest.raises(CarouselError, match=r"clicks has 2.*until the counts are equal"):
        pipeline.start("joiner")

    for role in set(CO_PARTITIONED) - {"clicks"}:
        pipeline.cluster.logs(pipeline.topic(role)).append(Log())
    for service in ("joiner", "updater"):
        with pytest.raises(CarouselError, match=r"from 1 to 2 partitions.*--resync"):
            pipeline.start(service)
        pipeline.start(service, resync=True)
    pipeline.run(1)
    learn(pipeline, "c", partition=0)
    learn(pipeline, "d", partition=1)

    assert pipeline.learned() == rows(a="1", b="1", c="1", d="1", parted="100")


def test_clicks_lost_to_retention_never_become_skips(pipeline, updater):
    stop(pipeline, "joiner")
    learn(pipeline, "lost")
    expire(pipeline, "clicks")

    with pytest.raises(CarouselError, match=r"retention.*--resync"):
        pipeline.start("joiner")
    pipeline.start("joiner", resync=True)
    pipeline.settle()
    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")
    assert pipeline.reasons() == ["late_impression"]


def test_observations_lost_to_retention_stop_the_updater_until_resync(pipeline, updater):
    updater.end()
    learn(pipeline, "lost")
    expire(pipeline, "observations")

    with pytest.raises(CarouselError, match=r"retention.*--resync"):
        pipeline.start("updater")
    pipeline.start("updater", resync=True)
    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")


def test_retention_of_what_was_already_learned_is_no_accident(pipeline, updater):
    for role in set(CO_PARTITIONED) - {"join_state"}:  # which is kept for longer
        expire(pipeline, role)
    for process in pipeline.processes:
        process.kill()

    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")
