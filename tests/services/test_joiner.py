"""The joiner's rules of time, on the cluster in memory. The window and the wait are 10 s."""

import base64
import json
from random import Random

import pytest

from stream.core.observation import pack
from stream.errors import CarouselError
from stream.kafka.topics import JOINERS_OWN
from stream.kafka.transport import Partition
from tests.memory.pipeline import WINDOW, Pipeline, rows


@pytest.fixture
def joiner(pipeline):
    pipeline.start("updater")
    return pipeline.start("joiner")


def with_horizon(pipeline, seconds):
    pipeline.set(join__horizon=seconds)
    pipeline.start("updater")
    return pipeline.start("joiner")


def test_impression_waits_for_its_clicks_and_no_longer(pipeline, joiner):
    pipeline.show("a")
    pipeline.run(WINDOW - 1)
    pipeline.click("a", 4)
    assert pipeline.observations() == []

    pipeline.run(8)

    assert [(each.before, each.after.clicked) for each in pipeline.emissions()] == [(None, [3])]


def test_at_default_settings_a_click_is_served_within_two_minutes(tmp_path):
    pipeline = Pipeline(tmp_path, join__window=600, update__interval=30)
    ranker = [pipeline.start(name) for name in ("joiner", "updater", "ranker")][-1]
    pipeline.show("a", clicks=[1])
    pipeline.run(120)
    assert (pipeline.learned(), ranker.metric("carousel_snapshot_version")) == (rows(a="100"), 1)

    pipeline.run(300)
    pipeline.click("a", 4)
    pipeline.run(120)

    assert (pipeline.learned(), ranker.metric("carousel_snapshot_version")) == (rows(a="1001"), 2)


@pytest.mark.parametrize("apart", [1, 30 * WINDOW])
def test_click_before_its_impression_still_counts(pipeline, joiner, apart):
    happened = pipeline.cluster.now
    pipeline.click("a", 2)
    pipeline.run(apart)
    pipeline.show("a", timestamp=happened)
    pipeline.settle()

    assert (pipeline.learned(), pipeline.reasons()) == (rows(a="010"), [])


@pytest.mark.parametrize("restart", [False, True])
def test_late_click_corrects_the_model_the_profile_and_the_ctr(pipeline, joiner, restart):
    shown_at, by = pipeline.cluster.now, {"policy": "none", "variant": "none"}
    pipeline.show("a", user_id="u")
    pipeline.settle()
    assert pipeline.learned() == rows(a="000")
    if restart:
        joiner.kill()

    pipeline.click("a", 4, 4, timestamp=shown_at + 1)
    pipeline.settle()

    assert pipeline.learned() == rows(a="0001")
    assert pipeline.store.latest().profiles["u"].clicks == 1
    assert joiner.metric("carousel_carousels_total", **by) == (not restart)
    assert joiner.metric("carousel_carousels_clicked_total", **by) == 1
    assert joiner.metric("carousel_slots_observed_total", slot="1", **by) == (not restart)
    assert joiner.metric("carousel_slots_observed_total", slot="4", **by) == 1
    assert joiner.metric("carousel_slot_clicks_total", slot="4", **by) == 1


@pytest.mark.parametrize("after", [1, 1.5 * WINDOW, 20 * WINDOW])
def test_impression_sent_again_after_a_swipe_is_merged(pipeline, joiner, after):
    pipeline.show("a", size=3)
    pipeline.run(after)
    pipeline.click("a", 5)
    pipeline.run(1)
    pipeline.send("impressions", request_id="a", items=[f"a/{n}" for n in range(1, 9)], visible=6)
    pipeline.settle()

    assert (pipeline.learned(), pipeline.reasons()) == (rows(a="000010"), [])


def test_clicks_that_cannot_count_are_dead_lettered_once_with_the_reason(pipeline):
    joiner = with_horizon(pipeline, 10 * WINDOW)
    pipeline.show("a", clicks=[1, 9])
    pipeline.click("nobody", 1)
    pipeline.run(1.6 * WINDOW)
    pipeline.click("a", 3)
    pipeline.settle()
    assert pipeline.reasons() == ["item_not_shown", "late_click"]

    for _ in range(4):
        joiner.kill()
        pipeline.settle()

    assert pipeline.learned() == rows(a="100")
    assert pipeline.reasons() == ["item_not_shown", "late_click", "no_impression"]
    original = base64.b64decode(pipeline.messages("dead_letters")[-1]["original"])
    assert json.loads(original) == {"request_id": "nobody", "item_id": "nobody/1"}


def test_events_after_the_horizon_are_dead_lettered_as_late_and_teach_no_skips(pipeline):
    with_horizon(pipeline, 5 * WINDOW)
    happened = pipeline.cluster.now
    pipeline.show("shown")
    pipeline.click("clicked", 1)
    pipeline.run(10 * WINDOW)

    pipeline.click("shown", 1, timestamp=happened)
    pipeline.show("shown", timestamp=happened)
    pipeline.show("clicked", timestamp=happened)
    pipeline.run(10 * WINDOW)

    assert pipeline.learned() == rows(shown="000")
    assert pipeline.reasons() == ["no_impression", *["late_impression"] * 2, "late_click"]


def test_id_that_is_shown_anew_two_windows_later_is_another_carousel(pipeline, joiner):
    pipeline.show("a")
    pipeline.run(1.8 * WINDOW)
    joiner.kill()
    pipeline.show("a")
    pipeline.settle()
    assert pipeline.learned() == rows(a="000")

    pipeline.show("a", clicks=[1], size=1)
    pipeline.settle()
    assert pipeline.learned()["a/1"] == (2, 1)


@pytest.mark.parametrize("viewed_after", [0, 50 * WINDOW])
def test_impression_of_ids_alone_takes_the_rest_from_its_response(pipeline, joiner, viewed_after):
    served = {"user_id": "u", "features": [1, 2], "policy": "p", "propensities": [0.5, 0.25]}
    for name in "abc":
        pipeline.send("responses", request_id=name, items=["x", "y"], segment=7, **served)
    pipeline.run(viewed_after)
    pipeline.send("impressions", request_id="a", items=["x"])
    pipeline.send("impressions", request_id="b", items=["y", "x"])
    pipeline.send("impressions", request_id="c", items=["x", "y"], features=[3, 4])
    pipeline.settle()

    prefix, reordered, own = pipeline.observations()
    assert (prefix.user_id, prefix.features, prefix.segment) == ("u", pack([1, 2]), "7")
    assert (prefix.policy, prefix.propensities) == ("p", [0.5])
    assert (reordered.features, reordered.policy) == (pack([1, 2]), None)
    assert (reordered.propensities, own.features) == (None, pack([3, 4]))


def test_response_that_comes_after_its_carousel_was_learned_gives_it_its_user(pipeline, joiner):
    pipeline.show("a", clicks=[1], size=1)
    pipeline.settle()
    pipeline.send("responses", request_id="a", items=["a/1"], user_id="u")
    pipeline.settle()

    assert pipeline.learned() == rows(a="1")
    assert pipeline.store.latest().profiles["u"].clicks == 1


@pytest.mark.parametrize("trouble", ["unread clicks", "no broker", "no joiner"])
def test_nothing_is_emitted_or_expires_while_clicks_are_not_read(pipeline, trouble):
    joiner, cluster = with_horizon(pipeline, 5 * WINDOW), pipeline.cluster
    happened = cluster.now
    pipeline.show("learned")
    pipeline.run(2 * WINDOW)
    pipeline.show("waiting")
    pipeline.run(3)
    cluster.lagging = {Partition(pipeline.topic("clicks"), 0)}
    cluster.down = trouble == "no broker"
    if trouble == "no joiner":
        joiner.end()
    pipeline.click("learned", 1, timestamp=happened)
    pipeline.click("waiting", 2)
    pipeline.run(20 * WINDOW)
    assert len(pipeline.emissions()) == 1

    cluster.lagging, cluster.down = set(), False
    pipeline.start("joiner")
    pipeline.settle()

    assert (pipeline.learned(), pipeline.reasons()) == (rows(learned="100", waiting="010"), [])


@pytest.mark.parametrize("role", ["impressions", "clicks"])
@pytest.mark.parametrize("stamp", ["0001-01-01T00:00:00Z", 0, "2099-01-01T00:00:00Z"])
def test_stamp_that_cannot_be_true_gives_way_to_arrival(pipeline, joiner, role, stamp):
    began = pipeline.cluster.now
    for name in "abc":
        odd = {"timestamp": stamp} if name == "a" else {}
        shown, clicked = (odd, {}) if role == "impressions" else ({}, odd)
        pipeline.show(name, size=1, **shown)
        pipeline.click(name, 1, **clicked)
    pipeline.settle()

    assert (pipeline.learned(), pipeline.reasons()) == (rows(a="1", b="1", c="1"), [])
    assert all(0 <= seen.time - began < WINDOW for seen in pipeline.observations())


def test_backlog_is_joined_whole_in_little_memory(pipeline, monkeypatch):
    monkeypatch.setattr("stream.services.joiner.service._ROOM_BYTES", 100_000)
    yesterday, expected = pipeline.cluster.now - 90_000, {}
    for number in range(6000):
        pipeline.show(f"r{number}", [1][: number % 2], size=1, timestamp=yesterday + 10 * number)
        expected |= rows(**{f"r{number}": str(number % 2)})
    pipeline.start("updater")
    joiner, most_waiting = pipeline.start("joiner"), 0

    for _ in range(100):
        pipeline.run(0.5)
        most_waiting = max(most_waiting, joiner.metric("carousel_waiting_impressions"))

    assert 0 < most_waiting <= 200
    assert pipeline.learned() == expected


def test_backfill_behind_live_events_is_learned(pipeline):
    with_horizon(pipeline, 5 * WINDOW)
    pipeline.show("live")
    pipeline.run(10 * WINDOW)

    pipeline.show("old", clicks=[2], timestamp=pipeline.cluster.now - 86400)
    pipeline.settle()

    assert pipeline.learned() == rows(live="000", old="010")


def test_clicks_that_stop_are_reported_and_count_when_they_come(pipeline, joiner):
    stopped_at, names = pipeline.cluster.now, [f"r{number}" for number in range(600)]
    for name in names[:300]:
        pipeline.show(name, clicks=[1], size=1)
    pipeline.run(5)
    for name in names[300:]:
        pipeline.show(name, size=1, timestamp=stopped_at)
    pipeline.run(20 * WINDOW)
    assert joiner.metric("carousel_click_stall_seconds") > 19 * WINDOW

    for name in names[300:]:
        pipeline.click(name, 1, timestamp=stopped_at)
    pipeline.settle()

    assert pipeline.learned() == rows(**dict.fromkeys(names, "1"))
    assert joiner.metric("carousel_click_stall_seconds") == 0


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


@pytest.mark.parametrize(
    "flood",
    [[{"item_id": n} for n in range(2001)], [{"items": [f"{n:250}"] * 500} for n in range(7)]],
)
def test_one_request_id_with_too_many_events_is_refused_and_stops_nothing(pipeline, joiner, flood):
    for fields in flood:
        pipeline.send("clicks" if "item_id" in fields else "impressions", request_id="?", **fields)
    pipeline.show("a")
    pipeline.settle()

    assert pipeline.learned() == rows(a="000")
    assert pipeline.reasons() == ["too_many_events"] * len(flood)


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


def test_horizon_below_the_window_is_refused(pipeline):
    with pytest.raises(CarouselError, match=r"join\.horizon cannot be 5 s.*join\.window"):
        pipeline.set(join__horizon=5)
