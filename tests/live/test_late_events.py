"""Ordinary traffic that is late, bursty or misplaced loses no click, on real Kafka.

Each kind of traffic has topics and a joiner of its own. They run side by side, as they mostly wait.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

from confluent_kafka import Producer

from tests.broker.deployment import QUICK, Deployment
from tests.waiting import wait_for

WINDOW = 2
CAROUSELS = 500  # over three windows
ITEMS = [f"i{n}" for n in range(8)]


def one_server_of_three_is_late(n, carousel, random):
    carousel["shown_after"] = carousel["clicked_after"] = 1.5 * (n % 3 == 0)


def half_are_phones_that_upload_late(n, carousel, random):
    carousel["shown_after"] = carousel["clicked_after"] = random.uniform(0.1, 3) * (n % 2)


def one_click_producer_of_three_is_down(n, carousel, random):
    carousel["clicked_after"] = max(2.5 - carousel["at"], 0) * (n % 3 == 0 and carousel["at"] > 0.5)


def all_clicks_pause_at_a_low_rate(n, carousel, random):
    carousel["slot"] = 1 if n % 50 == 0 else None
    carousel["clicked_after"] = max(2.5 - carousel["at"], 0) * (carousel["at"] > 0.5)


def clicks_are_keyed_by_user_or_not_at_all(n, carousel, random):
    carousel["click_key"] = random.choice([None, f"user-{n}"])


def impression_is_sent_again_after_a_swipe(n, carousel, random):
    carousel["slot"], carousel["swiped_after"] = 6, random.uniform(0, 0.9)


def carousel_is_viewed_long_after_its_response(n, carousel, random):
    carousel["at"] += 1.5
    carousel["answered_before"] = 1.5


def click_rate_collapses(n, carousel, random):
    carousel["slot"] = 1 if n % (4 if n < 100 else 333) == 0 else None


def first_impression_has_gos_zero_time(n, carousel, random):
    if n == 0:  # unclicked, as a stalled machine could part a click from its arrival
        carousel["shown_stamp"], carousel["slot"] = "0001-01-01T00:00:00Z", None


def upstream_transaction_stays_open(n, carousel, random):
    """Ahead of all clicks, until every impression has been emitted without its own."""


KINDS = [
    one_server_of_three_is_late,
    half_are_phones_that_upload_late,
    one_click_producer_of_three_is_down,
    all_clicks_pause_at_a_low_rate,
    clicks_are_keyed_by_user_or_not_at_all,
    impression_is_sent_again_after_a_swipe,
    carousel_is_viewed_long_after_its_response,
    click_rate_collapses,
    first_impression_has_gos_zero_time,
    upstream_transaction_stays_open,
]


def script(kind, began):
    """The events as (windows until sent, topic, key, message), and each carousel's clicks."""
    random, events, expected = Random(0), [], {}
    for n in range(CAROUSELS):
        name, plan = f"r{n}", {"at": 3 * n / CAROUSELS, "slot": random.choice([None, 0, 4])}
        kind(n, plan, random)
        at, slot = plan["at"], plan["slot"]
        stamp = {"request_id": name, "timestamp": began + WINDOW * at}
        answered = at - plan.get("answered_before", 0)
        response = {"items": ITEMS, "features": [n], "timestamp": began + WINDOW * answered}
        events.append((answered, "responses", name, stamp | response))
        shown = stamp | {"items": ITEMS, "timestamp": plan.get("shown_stamp", stamp["timestamp"])}
        if "swiped_after" in plan:
            events.append((at + plan["swiped_after"], "impressions", name, shown))
            shown = shown | {"items": ITEMS[:3]}
        events.append((at + plan.get("shown_after", 0), "impressions", name, shown))
        if slot is not None:
            sent, key = at + plan.get("clicked_after", 0), plan.get("click_key", name)
            events.append((sent, "clicks", key, stamp | {"item_id": ITEMS[slot]}))
        expected[name] = ([] if slot is None else [slot], True)
    return sorted(events, key=lambda event: event[0]), expected


def differences(deployment, kind):
    """Play one kind of traffic. Return the carousels that came out wrong, and the dead letters."""
    client = {"bootstrap.servers": deployment.address, "partitioner": "murmur2_random"}
    producer, upstream = Producer(client), None
    if kind is upstream_transaction_stays_open:
        upstream = Producer(client | {"transactional.id": deployment.topic("clicks")})
        upstream.init_transactions(120)
    deployment.start("joiner").ready()
    if upstream:
        upstream.begin_transaction()
        for partition in range(deployment.settings.topics.partitions):
            upstream.produce(deployment.topic("clicks"), b"aborted", partition=partition)
        upstream.flush()
    began = time.time()
    events, expected = script(kind, began)
    for windows, role, key, message in events:
        time.sleep(max(0, began + WINDOW * windows - time.time()))
        producer.produce(deployment.topic(role), json.dumps(message), key)
    producer.flush()
    if upstream:
        deployment.observations(at_least=CAROUSELS)
        upstream.abort_transaction(120)

    def wrong():
        found = {s.request_id: (s.clicked, bool(s.features)) for s in deployment.observations()}
        return [name for name in expected if found.get(name) != expected[name]]

    with suppress(AssertionError):
        wait_for(lambda: time.sleep(0.5) or not wrong(), "every click")
    # If a busy machine delays a swipe by three windows, its click is reported, yet learned.
    excused = "item_not_shown" if kind is impression_is_sent_again_after_a_swipe else None
    return wrong(), [e for e in deployment.messages("dead_letters") if e["reason"] != excused]


def test_every_click_within_its_window_counts_and_no_impression_is_dropped(kafka, tmp_path):
    def play(kind):
        (folder := tmp_path / kind.__name__).mkdir()
        with Deployment(kafka, folder, QUICK | {"join.window": WINDOW}) as deployment:
            return kind.__name__, differences(deployment.init(), kind)

    with ThreadPoolExecutor(len(KINDS)) as pool:
        found = dict(pool.map(play, KINDS))

    assert found == {kind.__name__: ([], []) for kind in KINDS}
