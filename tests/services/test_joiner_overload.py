"""The joiner under a backlog, a flood, or clicks that stop."""

import pytest

from tests.memory.pipeline import WINDOW, rows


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
