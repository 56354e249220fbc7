"""The joiner's rules of time, on the cluster in memory. The window and the wait are 10 s."""

import base64
import json

import pytest

from stream.core.user_context import pack
from stream.errors import CarouselError
from stream.kafka.transport import Partition
from tests.memory.pipeline import WINDOW, Pipeline, rows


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


def test_backfill_behind_live_events_is_learned(pipeline):
    with_horizon(pipeline, 5 * WINDOW)
    pipeline.show("live")
    pipeline.run(10 * WINDOW)

    pipeline.show("old", clicks=[2], timestamp=pipeline.cluster.now - 86400)
    pipeline.settle()

    assert pipeline.learned() == rows(live="000", old="010")


def test_horizon_below_the_window_is_refused(pipeline):
    with pytest.raises(CarouselError, match=r"join\.horizon cannot be 5 s.*join\.window"):
        pipeline.set(join__horizon=5)
