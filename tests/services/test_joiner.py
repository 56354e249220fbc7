"""The joiner's rules of time, on the cluster in memory."""

import pytest

from stream.core.observation import pack
from stream.kafka.transport import Partition
from tests.memory.pipeline import WINDOW, Pipeline, rows


@pytest.fixture
def joiner(pipeline):
    pipeline.start("updater")
    return pipeline.start("joiner")


def steady(pipeline, name, count, clicks=(1,), every=0.5):
    """Carousels one after another. Returns the rows that they should give."""
    for number in range(count):
        pipeline.show(f"{name}{number}", clicks, size=1)
        pipeline.run(every, step=every)
    return rows(**{f"{name}{number}": str(len(clicks)) for number in range(count)})


def test_impression_waits_out_its_window_and_no_longer(pipeline, joiner):
    pipeline.show("a")
    pipeline.run(WINDOW - 1)
    pipeline.click("a", 4)
    assert pipeline.observations() == []

    pipeline.run(8)

    assert [seen.clicked for seen in pipeline.observations()] == [[3]]


def test_click_before_its_impression_still_counts(pipeline, joiner):
    pipeline.click("a", 2)
    pipeline.run(WINDOW - 1)
    pipeline.show("a")
    pipeline.settle()

    assert pipeline.learned() == rows(a="010")
    assert pipeline.reasons() == []


def test_clicks_that_cannot_count_are_dead_lettered_with_the_reason(pipeline, joiner):
    shown_at = pipeline.cluster.now
    pipeline.show("a", clicks=[1, 9])
    pipeline.click("nobody", 1)
    pipeline.run(1.6 * WINDOW)
    pipeline.click("a", 1, 2, timestamp=shown_at)  # a harmless repeat, and one that comes too late
    pipeline.click("a", 3)
    pipeline.settle()

    assert pipeline.learned() == rows(a="100")
    assert sorted(pipeline.reasons()) == [
        "item_not_shown",
        "late_click",
        "late_click",
        "no_impression",
    ]


def test_impression_repeated_within_two_windows_counts_once_even_across_a_restart(pipeline, joiner):
    pipeline.show("a")
    pipeline.run(1.8 * WINDOW)
    joiner.kill()
    pipeline.show("a")
    pipeline.settle()
    assert pipeline.learned() == rows(a="000")

    pipeline.show("a", clicks=[1], size=1)
    pipeline.settle()
    assert pipeline.learned()["a/1"] == (2, 1)


def test_impression_of_ids_alone_takes_the_rest_from_its_response(pipeline, joiner):
    served = {"user_id": "u", "features": [1, 2], "policy": "p", "propensities": [0.5, 0.25]}
    for name in "abc":
        pipeline.send("responses", request_id=name, items=["x", "y"], segment=7, **served)
    pipeline.send("impressions", request_id="a", items=["x"])
    pipeline.send("impressions", request_id="b", items=["y", "x"])
    pipeline.send("impressions", request_id="c", items=["x", "y"], features=[3, 4])
    pipeline.settle()

    prefix, reordered, own = pipeline.observations()
    assert (prefix.user_id, prefix.features, prefix.segment) == ("u", pack([1, 2]), "7")
    assert (prefix.policy, prefix.propensities) == ("p", [0.5])
    assert (reordered.features, reordered.policy, reordered.propensities) == (
        pack([1, 2]),
        None,
        None,
    )
    assert own.features == pack([3, 4])


@pytest.mark.parametrize("trouble", ["unread clicks", "no broker"])
def test_no_window_closes_while_its_clicks_cannot_be_read(pipeline, joiner, trouble):
    cluster = pipeline.cluster
    pipeline.show("a")
    pipeline.run(3)
    cluster.lagging = {Partition(pipeline.topic("clicks"), 0)}
    cluster.down = trouble == "no broker"
    pipeline.click("a", 2)
    pipeline.run(20 * WINDOW)
    cluster.lagging, cluster.down = set(), False
    pipeline.settle()

    assert pipeline.learned() == rows(a="010")


@pytest.mark.parametrize("role", ["impressions", "clicks"])
@pytest.mark.parametrize("place", [0, 1, 30])
@pytest.mark.parametrize("ahead", [3600, 1e9])
def test_future_stamp_in_a_backfill_neither_closes_windows_nor_blocks(
    pipeline, joiner, role, place, ahead
):
    yesterday = pipeline.cluster.now - 86400

    def stamp(of, number):
        return yesterday + number + ahead * (of == role and number == place)

    for number in range(60):
        name = f"r{number}"
        pipeline.send(
            "impressions",
            request_id=name,
            items=[f"{name}/1"],
            timestamp=stamp("impressions", number),
        )
    pipeline.run(1)
    for number in range(60):
        pipeline.click(f"r{number}", 1, timestamp=stamp("clicks", number))
        pipeline.run(0.1, step=0.1)
    pipeline.settle()

    assert pipeline.learned() == rows(**{f"r{number}": "1" for number in range(60)})


def test_backfill_of_a_day_is_learned_in_moments_and_in_little_memory(pipeline, monkeypatch):
    monkeypatch.setattr("stream.core.join.windows._MOST_WAITING", 100)
    pipeline.set(join__window=600)
    yesterday, expected = pipeline.cluster.now - 90_000, {}
    for number in range(8640):
        pipeline.show(f"r{number}", [1][: number % 2], size=1, timestamp=yesterday + 10 * number)
        expected |= rows(**{f"r{number}": str(number % 2)})
    pipeline.start("updater")
    joiner, most_waiting = pipeline.start("joiner"), 0

    for _ in range(200):
        pipeline.run(0.25, step=0.25)
        most_waiting = max(most_waiting, joiner.metric("carousel_waiting_impressions"))

    assert len(pipeline.observations()) > 8640 - 100  # all but about the last window
    assert most_waiting <= 100 + 1000  # the cap, and one fetch
    pipeline.run(1400, step=2)
    assert pipeline.learned() == expected


def test_backfill_behind_live_events_is_refused_and_never_learned_as_skips(pipeline, joiner):
    live = steady(pipeline, "live", 20)
    yesterday = pipeline.cluster.now - 86400
    pipeline.show("old", timestamp=yesterday)
    pipeline.run(3 * WINDOW)
    pipeline.click("old", 1, timestamp=yesterday)
    pipeline.settle()

    assert pipeline.learned() == live
    assert pipeline.reasons() == ["late_impression", "no_impression"]


def test_whole_pipeline_late_by_an_hour_loses_nothing(pipeline, joiner):
    expected = steady(pipeline, "before", 20)
    stopped_at = pipeline.cluster.now
    pipeline.run(3600, step=2)
    for number in range(50):
        pipeline.show(f"r{number}", size=1, timestamp=stopped_at + number)
    pipeline.run(2)
    for number in range(50):
        pipeline.click(f"r{number}", 1, timestamp=stopped_at + number)
    pipeline.settle()

    assert pipeline.learned() == expected | rows(**{f"r{number}": "1" for number in range(50)})


def test_backlogs_that_producers_send_one_after_another_after_an_outage_all_join(pipeline, joiner):
    expected = steady(pipeline, "before", 20)
    began, pipeline.cluster.down = pipeline.cluster.now, True
    pipeline.run(600)
    pipeline.cluster.down = False

    # Each web worker kept its own impressions, and the clicks on the other's.
    for worker in (0, 1):
        for number in range(600):
            if number % 2 == worker:
                pipeline.show(f"r{number}", size=1, timestamp=began + number)
            else:
                pipeline.click(f"r{number}", 1, timestamp=began + number)
        pipeline.run(3)
    pipeline.settle()

    assert pipeline.learned() == expected | rows(**{f"r{number}": "1" for number in range(600)})
    assert pipeline.reasons() == []


def test_impressions_late_by_an_hour_are_not_learned_without_their_clicks(pipeline, joiner):
    expected = steady(pipeline, "before", 20)
    stopped_at = pipeline.cluster.now
    pipeline.click("a", 1)
    pipeline.run(3600, step=2)
    pipeline.show("a", timestamp=stopped_at)
    pipeline.settle()

    assert pipeline.learned() == expected
    assert pipeline.reasons() == ["no_impression", "late_impression"]


class TestClickProducerDownForAnHour:
    """A carousel every two seconds, each one clicked, under the default window of ten minutes."""

    @pytest.fixture
    def pipeline(self, tmp_path):
        return Pipeline(tmp_path, join__window=600, update__interval=600, join__flush_interval=20)

    def outage(self, pipeline):
        pipeline.start("updater")
        self.joiner = pipeline.start("joiner")
        self.before = steady(pipeline, "before", 100, every=2)
        self.began = pipeline.cluster.now
        steady(pipeline, "during", 900, clicks=(), every=2)
        self.joiner.kill()
        steady(pipeline, "later", 900, clicks=(), every=2)
        self.unreported = [f"{name}{n}" for name in ("during", "later") for n in range(900)]

    def test_impressions_are_held_until_their_clicks_come(self, pipeline):
        self.outage(pipeline)
        assert self.joiner.metric("carousel_click_stall_seconds") > 1500

        for number, name in enumerate(self.unreported):
            pipeline.click(name, 1, timestamp=self.began + 2 * number)
        pipeline.run(1500, step=2)

        assert pipeline.learned() == self.before | rows(**dict.fromkeys(self.unreported, "1"))
        assert self.joiner.metric("carousel_click_stall_seconds") == 0

    def test_impressions_are_dropped_if_clicks_go_on_without_theirs(self, pipeline):
        self.outage(pipeline)

        after = steady(pipeline, "after", 100, every=2)
        pipeline.run(1500, step=2)

        assert pipeline.learned() == self.before | after
        assert pipeline.reasons() == ["clicks_silent"] * 1800

    def test_impressions_are_dropped_after_max_stall(self, pipeline):
        pipeline.set(join__max_stall=300)
        self.outage(pipeline)

        pipeline.run(4000, step=2)

        assert pipeline.learned() == self.before
        assert pipeline.reasons() == ["clicks_silent"] * 1800


def test_click_that_another_partitioner_misplaced_is_reported_as_such(tmp_path):
    pipeline = Pipeline(tmp_path, partitions=6)
    pipeline.start("joiner")
    home = 3  # Java's murmur2 of "abc", modulo 6
    pipeline.send("impressions", partition=home, request_id="abc", items=["x"])
    pipeline.send("clicks", partition=home + 1, request_id="abc", item_id="x")
    pipeline.settle()

    (letter,) = pipeline.messages("dead_letters")
    assert letter["reason"] == "misplaced"
    assert "murmur2_random" in letter["detail"]
