"""A joiner takes over from one of the first release, whose records and commits are made here."""

import json
from pathlib import Path

import pytest

from stream.core.observation import Observation
from stream.kafka.topics import home_partition
from stream.kafka.transport import Commit, Partition, Topic
from stream.services.joiner.recovery import APPS_INPUTS
from stream.wire import observations
from stream.wire.frame import NewerFormat
from stream.wire.observations import Emission
from tests.memory.pipeline import Pipeline, rows

GOLDEN = Path(__file__).parents[1] / "wire" / "format-1"


def old_joiner_emits(pipeline, monkeypatch, offset, name, clicked=(), partition=0):
    items = [f"{name}/{slot}" for slot in range(1, 5)]
    seen = Observation(name, pipeline.cluster.now, items, list(clicked), 3)
    with monkeypatch.context() as patch:
        patch.setattr(observations, "FORMAT", observations.FORMAT._replace(version=1))
        (record,) = observations.encode("impressions", partition, [Emission(offset, None, seen)])
    pipeline.cluster.append(pipeline.topic("observations"), partition, record)


def old_joiner_commits(pipeline, metadata, offset=0, partition=0):
    commits = pipeline.cluster.groups["carousel.joiner"].commits
    for role in APPS_INPUTS:
        commits[Partition(pipeline.topic(role), partition)] = Commit(offset, metadata)


def bookmark(pipeline, **marks):
    found = {role: pipeline.cluster.topics[pipeline.topic(role)] for role in APPS_INPUTS}
    topics = {role: Topic(id_, len(logs)) for role, (id_, logs) in found.items()}
    return json.dumps({"format": 1, "topics": topics, "marks": marks})


@pytest.mark.parametrize("seed", range(5))
def test_new_joiner_goes_on_where_the_old_one_really_was(tmp_path, monkeypatch, seed):
    pipeline = Pipeline(tmp_path, seed)
    pipeline.start("updater")
    began = pipeline.cluster.now
    for name in ("committed", "emitted", "waiting", "zombies"):
        pipeline.show(name, clicks=[1])
    old_joiner_emits(pipeline, monkeypatch, 0, "committed", [0])
    old_joiner_commits(pipeline, bookmark(pipeline, closed=0))
    old_joiner_emits(pipeline, monkeypatch, 1, "emitted")  # its click came too late for it
    old_joiner_emits(pipeline, monkeypatch, 1, "emitted", [0])  # a repeat, which was not learned

    pipeline.cluster.crash_chance = 0.02
    pipeline.start("joiner")
    pipeline.settle()
    pipeline.cluster.crash_chance = 0
    pipeline.settle()
    old_joiner_emits(pipeline, monkeypatch, 3, "zombies", [0])
    pipeline.click("committed", 4, timestamp=began)
    pipeline.settle()

    assert pipeline.learned() == rows(committed="1001", emitted="100", waiting="100", zombies="100")
    assert pipeline.reasons() == []


def test_carousel_that_the_old_joiner_had_on_another_partition_is_corrected(tmp_path, monkeypatch):
    pipeline, away = Pipeline(tmp_path, partitions=6), 4  # Java's murmur2 puts "abc" on 3
    pipeline.show("abc", partition=away)
    old_joiner_emits(pipeline, monkeypatch, 0, "abc", partition=away)
    pipeline.click("abc", 2, partition=away)
    marks = bookmark(pipeline, closed=0, read={"impressions": 1, "clicks": 1})
    old_joiner_commits(pipeline, marks, partition=away)

    pipeline.start("updater")
    pipeline.start("joiner")
    pipeline.settle()

    assert pipeline.learned() == rows(abc="010")


def test_the_stored_commit_of_format_1_is_resumed_from(tmp_path):
    """It has closed impression 21, and may have dropped clicks from before 1,700,000,000."""
    pipeline = Pipeline(tmp_path, partitions=2)
    for role in APPS_INPUTS:
        pipeline.cluster.topics[pipeline.topic(role)] = (
            f"{role}-id",
            pipeline.cluster.logs(pipeline.topic(role)),
        )
    pipeline.cluster.now += 100
    names = [name for n in range(99) if home_partition(name := f"r{n}", 2) == 0][:24]
    for number, name in enumerate(names):
        stamp = pipeline.cluster.now - 95 * (number == 23)
        pipeline.show(name, size=1, timestamp=stamp)
    old_joiner_commits(pipeline, (GOLDEN / "commit.json").read_text())

    pipeline.start("updater")
    pipeline.start("joiner")
    pipeline.settle()

    assert (pipeline.learned(), pipeline.reasons()) == (
        {f"{names[22]}/1": (1, 0)},
        ["late_impression"],
    )


def test_a_commit_of_a_later_format_is_refused(pipeline):
    old_joiner_commits(pipeline, '{"format": 2}')

    with pytest.raises(NewerFormat, match=r"format 2.*Upgrade"):
        pipeline.start("joiner")
