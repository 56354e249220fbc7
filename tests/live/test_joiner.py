"""The joiner as a process on real Kafka."""

import base64
import json

from confluent_kafka import Producer

from tests.waiting import wait_for

ITEMS = [f"i{n}" for n in range(1, 13)]


def rewards(observation):
    return [int(slot in observation.clicked) for slot in range(observation.prefix)]


def show(deployment, clicks_by_id):
    """Clicks go first, so that no pause of this machine can make them late."""
    stamp = {"timestamp": "2025-03-01T12:00:00Z"}
    clicks = [(name, item) for name, items in clicks_by_id.items() for item in items]
    deployment.send("clicks", *({"request_id": n, "item_id": i, **stamp} for n, i in clicks))
    deployment.send(
        "impressions", *({"request_id": n, "items": ITEMS, **stamp} for n in clicks_by_id)
    )


def test_observed_prefix_runs_through_the_last_click_and_at_least_the_visible_slots(deployment):
    show(deployment, {"none": [], "second": ["i2", "i2"], "two": ["i6", "i2"]})
    joiner = deployment.start("joiner")

    found = {seen.request_id: rewards(seen) for seen in deployment.observations(at_least=3)}

    assert found == {"none": [0, 0, 0], "second": [0, 1, 0], "two": [0, 1, 0, 0, 0, 1]}
    assert joiner.metric("carousel_slots_observed_total") == 12
    assert joiner.metric("carousel_slot_clicks_total", slot="2") == 2


def test_restarted_joiner_loses_and_repeats_nothing(deployment):
    deployment.flags["join.window"] = 3
    show(deployment, {f"a{n}": ["i1"] for n in range(20)})
    joiner = deployment.start("joiner")
    deployment.observations(at_least=20)
    joiner.stop()

    show(deployment, {f"b{n}": ["i4"] for n in range(20)} | {"a0": []})
    joiner = deployment.start("joiner")
    deployment.observations(at_least=40)
    wait_for(lambda: not joiner.metric("carousel_waiting_impressions"), "the last window")
    joiner.stop()

    expected = [(f"a{n}", [1, 0, 0]) for n in range(20)]
    expected += [(f"b{n}", [0, 0, 0, 1]) for n in range(20)]
    found = [(seen.request_id, rewards(seen)) for seen in deployment.observations()]
    assert sorted(found) == sorted(expected)
    assert deployment.messages("dead_letters") == []


def test_bad_messages_are_dead_lettered_and_good_ones_go_on(deployment):
    bad = {
        b"\xff\xfe not json": "malformed",
        b'{"request_id": "x", "items": "i1"}': "invalid",
        b'{"request_id": "x", "items": ["i1"], "x": '
        + b"[" * 100_000
        + b"]" * 100_000
        + b"}": "too_deep",
        json.dumps({"request_id": "x", "items": ["i1"], "x": "." * 900_000}).encode(): "oversized",
    }
    deployment.send("impressions", *bad, partition=0)
    show(deployment, {"good": ["i3"]})
    joiner = deployment.start("joiner")

    letters = deployment.messages("dead_letters", at_least=4)

    assert [(x["reason"], x["partition"], x["offset"]) for x in letters] == [
        (reason, 0, offset) for offset, reason in enumerate(bad.values())
    ]
    assert [base64.b64decode(x["original"]) for x in letters[:3]] == list(bad)[:3]
    assert [rewards(seen) for seen in deployment.observations(at_least=1)] == [[0, 0, 1]]
    assert joiner.metric("carousel_dead_letters_total") == 4


def test_transaction_markers_do_not_keep_a_window_open(deployment):
    producer = Producer(
        {
            "bootstrap.servers": deployment.address,
            "transactional.id": deployment.topic("clicks"),
            "partitioner": "murmur2_random",
        }
    )
    producer.init_transactions(60)
    for item, end in (("i2", producer.commit_transaction), ("i9", producer.abort_transaction)):
        producer.begin_transaction()
        click = {"request_id": "r", "item_id": item, "timestamp": "2025-03-01T12:00:00Z"}
        producer.produce(deployment.topic("clicks"), json.dumps(click), "r")
        producer.flush(60)
        end(60)
    show(deployment, {"r": []})
    deployment.start("joiner")

    assert [rewards(seen) for seen in deployment.observations(at_least=1)] == [[0, 1, 0]]


def test_backfill_larger_than_the_joiner_holds_is_joined_whole_across_a_kill(deployment):
    """So many that the joiner pauses and resumes each input, over and over."""
    deployment.flags["join.window"] = 1
    stamps = {f"r{n}": 1_700_000_000 + n / 100 for n in range(50_000)}
    clicked = {name: ITEMS[n % 12] for n, name in enumerate(stamps) if n % 5}
    deployment.send(
        "clicks",
        *({"request_id": n, "item_id": i, "timestamp": stamps[n]} for n, i in clicked.items()),
    )
    deployment.send(
        "impressions",
        *({"request_id": n, "items": ITEMS, "timestamp": t} for n, t in stamps.items()),
    )
    deployment.flags["kafka.session.timeout.ms"] = 6000
    first = deployment.start("joiner")
    wait_for(lambda: deployment.records("observations"), "the first observations")
    first.kill()
    deployment.start("joiner")

    def joined():
        found = {
            (s.request_id, *(s.items[n] for n in s.clicked)) for s in deployment.observations()
        }
        return len(found) >= len(stamps) and found

    expected = {(name, clicked[name]) if name in clicked else (name,) for name in stamps}
    assert wait_for(joined, "every observation") == expected
