"""The joiner's own topics: forwarded events and the changelog."""

from random import Random

import pytest

from stream.errors import CarouselError
from stream.kafka.topics import JOINERS_OWN
from tests.memory.pipeline import Pipeline, rows


def test_events_on_any_partition_are_forwarded_home_and_counted(tmp_path):
    pipeline, random = Pipeline(tmp_path, partitions=6), Random(0)
    joiners = [pipeline.start("joiner") for _ in range(2)]
    pipeline.start("updater")
    for number in range(60):
        name = f"r{number}"
        pipeline.send("responses", random.randrange(6), request_id=name, items=["x"], user_id="u")
        pipeline.send("impressions", random.randrange(6), request_id=name, items=[f"{name}/1"])
        pipeline.click(name, 1, partition=random.randrange(6))
    pipeline.settle()

    assert pipeline.learned() == rows(**{f"r{number}": "1" for number in range(60)})
    assert (pipeline.store.latest().profiles["u"].clicks, pipeline.reasons()) == (60, [])
    assert sum(j.metric("carousel_misplaced_events_total", input="clicks") for j in joiners) > 30
    assert len(pipeline.messages("clicks")) == 60  # the app's own topics are never written to


def test_joiner_creates_its_own_topics_like_the_observations(tmp_path):
    pipeline = Pipeline(tmp_path, partitions=3)
    for role in JOINERS_OWN:
        del pipeline.cluster.topics[pipeline.topic(role)]
    pipeline.set(topics__partitions=6)

    pipeline.start("joiner")

    assert [len(pipeline.cluster.logs(pipeline.topic(role))) for role in JOINERS_OWN] == [3, 3]


def test_lost_changelog_stops_the_joiner_until_resync(pipeline, joiner):
    pipeline.show("a")
    pipeline.settle()
    pipeline.show("b")
    pipeline.run(3)
    joiner.end()
    pipeline.cluster.create(pipeline.topic("join_state"), 1)

    with pytest.raises(CarouselError, match=r"lost the joiner's state.*--resync"):
        pipeline.start("joiner")
    pipeline.start("joiner", resync=True)
    pipeline.settle()

    assert pipeline.learned() == rows(a="000", b="000")


def cut_changelog(pipeline):
    """Have retention take all that it holds now."""
    (log,) = pipeline.cluster.logs(pipeline.topic("join_state"))
    log.beginning = len(log.entries)


def test_changelog_that_lost_its_start_stops_the_joiner_and_nothing_is_learned_twice(
    pipeline, joiner
):
    stamp = pipeline.cluster.now
    pipeline.show("a", timestamp=stamp)
    pipeline.settle()
    cut_changelog(pipeline)
    pipeline.show("b")
    pipeline.settle()
    joiner.end()

    with pytest.raises(CarouselError, match=r"retention\.bytes.*--resync"):
        pipeline.start("joiner")
    pipeline.start("joiner", resync=True).end()
    pipeline.start("joiner")
    pipeline.show("a", timestamp=stamp)
    pipeline.show("c")
    pipeline.settle()

    assert pipeline.learned() == rows(a="000", b="000", c="000")
    assert pipeline.reasons() == ["late_impression"]


@pytest.mark.parametrize("later", [[], ["b"]])
def test_changelog_that_lost_only_expired_entries_is_whole(tmp_path, later):
    pipeline = Pipeline(tmp_path, join__horizon=200)
    joiner = pipeline.start("joiner")
    pipeline.show("a")
    pipeline.run(400, step=5)
    cut_changelog(pipeline)
    pipeline.run(100, step=5)
    for name in later:
        pipeline.show(name)
    pipeline.settle()
    joiner.end()

    assert pipeline.start("joiner").service.ready
