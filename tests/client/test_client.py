"""The client on real Kafka, with the test in the ranker's place so that it can answer badly."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import UUID

import numpy as np
import pytest

from stream.client import Carousel, CarouselError, Client
from stream.kafka.transport import deliver, partitions_of
from tests.waiting import free_ports, wait_for

PATIENT = 120  # a timeout that a busy machine does not reach


class Desk:
    """Takes the requests, and answers as it is told."""

    def __init__(self, deployment, reader):
        self._reader, self._writer = reader, deployment.writer
        requests = partitions_of(deployment.broker.describe([deployment.topic("requests")]))
        reader.assign(reader.beginnings(requests))
        self._read = []

    def take(self, count=1):
        def enough():
            self._read += [json.loads(record.value) for record in self._reader.poll(0.1)]
            return len(self._read) >= count

        wait_for(enough, f"{count} requests")
        taken, self._read = self._read[:count], self._read[count:]
        return taken

    def answer(self, *requests, **fields):
        for request in requests:
            name, to = request["request_id"], request["reply_to"]
            response = {"request_id": name} | (fields or {"items": [f"for-{request['user_id']}"]})
            value = json.dumps(response).encode()
            self._writer.send(to["topic"], value, name.encode(), to["partition"])
        deliver(self._writer)


@pytest.fixture
def desk(deployment):
    with closing(deployment.broker.reader("desk")) as reader:
        yield Desk(deployment, reader)


@pytest.fixture
def client(deployment):
    with Client(settings=deployment.flags) as made:
        yield made


@pytest.fixture
def pool():
    with ThreadPoolExecutor(16) as threads:
        yield threads


@pytest.fixture
def cut_off():
    """A client whose broker is not there."""
    (port,) = free_ports(1)
    client = Client(f"127.0.0.1:{port}", {"service.connect_timeout": 0.1}, queue_size=10)
    yield client
    client.close(0)


def test_attributes_go_with_a_request_and_with_the_impression_of_its_fallback(
    client, desk, pool, deployment
):
    fields = {"context_items": ["7"], "visible": 1, "attributes": {"age": 41, "tags": ["a"]}}
    attributes = {"age": np.int64(41), "tags": ("a",), "address": {"city": "Bonn"}}
    options = fields | {"context_items": [7], "attributes": attributes}
    call = pool.submit(client.rank, fallback=["x"], timeout=PATIENT, **options)

    (request,) = desk.take()
    desk.answer(request, items=[])
    client.impression(call.result())

    (impression,) = deployment.messages("impressions", at_least=1)
    for message in (request, impression):
        assert {name: message[name] for name in fields} == fields and "user_id" not in message
    assert client.counts()["ignored_fields"] == 1


def test_each_thread_gets_its_own_answer_even_before_the_client_has_connected(client, desk, pool):
    calls = [pool.submit(client.rank, user, timeout=PATIENT) for user in range(16)]

    requests = desk.take(16)
    desk.answer(*reversed(requests))

    assert [call.result().items for call in calls] == [[f"for-{user}"] for user in range(16)]
    assert len({request["reply_to"]["partition"] for request in requests}) == 1
    assert client.counts() == {"ranked": 16}


def test_each_task_gets_its_own_answer_and_a_cancelled_one_harms_none(client, desk):
    async def app():
        tasks = [asyncio.create_task(client.rank_async(n, timeout=PATIENT)) for n in range(20)]
        requests = await asyncio.to_thread(desk.take, 20)
        tasks[0].cancel()
        await asyncio.to_thread(desk.answer, *requests)
        unanswered = await client.rank_async("u", fallback=["a"], timeout=0.01)
        return await asyncio.gather(*tasks[1:]), unanswered

    carousels, unanswered = asyncio.run(app())

    assert [carousel.items for carousel in carousels] == [[f"for-{n}"] for n in range(1, 20)]
    assert (unanswered.items, unanswered.fallback_reason) == (["a"], "timeout")


def test_late_reply_does_not_reach_the_next_call_for_the_same_user(client, desk, pool):
    first = client.connect().rank("u", fallback=["usual"], timeout=0)
    (late,) = desk.take()
    second = pool.submit(client.rank, "u", timeout=PATIENT)
    (timely,) = desk.take()

    desk.answer(late, items=["late"])
    desk.answer(timely, items=["timely"])

    assert (first.items, first.fallback_reason) == (["usual"], "timeout")
    assert second.result().items == ["timely"]


def test_silent_rankers_stop_costing_pages_their_timeout_until_one_answers(
    client, desk, pool, monkeypatch
):
    now = [0]
    monkeypatch.setattr("stream.client.session.monotonic", lambda: now[0])
    client.connect()
    assert [client.rank("u", timeout=0).fallback_reason for _ in range(5)] == ["timeout"] * 5
    assert client.rank("u", timeout=PATIENT).fallback_reason == "unavailable"
    desk.take(5)

    now[0] = 2
    scout = pool.submit(client.rank, "scout", timeout=PATIENT)
    requests = desk.take()
    assert client.rank("u", timeout=PATIENT).fallback_reason == "unavailable"
    desk.answer(*requests)

    assert scout.result().items == ["for-scout"]
    assert client.rank("u", timeout=0).fallback_reason == "timeout"


def test_error_and_empty_answers_fall_back(client, desk, pool, caplog):
    reasons = []
    for fields in ({"error": {"code": "invalid", "message": "too odd"}}, {"items": []}):
        call = pool.submit(client.rank, "u", fallback=["a"], timeout=PATIENT)
        desk.answer(*desk.take(), **fields)
        reasons.append((call.result().items, call.result().fallback_reason))

    assert reasons == [(["a"], "invalid"), (["a"], "empty")]
    assert "too odd" in caplog.text


def test_arrays_integers_and_uuids_are_sent_as_plain_json(client, desk, deployment):
    user = UUID(int=7)
    wishes = {"features": np.array([0.5, np.nan], np.float32), "exclude": np.array([2])}
    carousel = client.connect().rank(user, fallback=range(9), size=np.int64(3), timeout=0, **wishes)
    client.impression(carousel, variant="b", visible=2)
    client.click(carousel.request_id, np.int64(3))

    (request,) = desk.take()
    (shown,), (click,) = deployment.messages("impressions", 1), deployment.messages("clicks", 1)
    assert (request["user_id"], request["exclude"], request["size"]) == (str(user), ["2"], 3)
    assert shown.pop("timestamp") <= click.pop("timestamp")
    assert click == {"request_id": request["request_id"], "item_id": "3"}
    assert shown == {
        "request_id": request["request_id"],
        "items": ["0", "1", "3"],
        "user_id": str(user),
        "features": [0.5, None],  # so that the fallback is learned from, response or none
        "variant": "b",
        "visible": 2,
    }


FORKING_SERVER = """
import os, sys
from stream.client import Client

client = Client()
for name in ("one", "two"):
    if os.fork() == 0:
        os.write(1, f"{client.rank(name, timeout=120).items[0]} ".encode())  # in one piece
        client.click(name, "a")
        sys.exit()  # the whole way out, past every destructor, and with no call to close
assert [os.wait()[1], os.wait()[1]] == [0, 0]
client.click("parent", "a")
print(client.rank("parent", timeout=120).items[0])
assert not {"numpy", "numba", "duckdb", "scipy"} & sys.modules.keys()
"""


def test_forked_workers_ask_report_and_exit_and_load_no_heavy_library(deployment, desk):
    environment = deployment.environment | {"CAROUSEL_COLOUR": "one of the app's own"}
    command = [sys.executable, "-c", FORKING_SERVER]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            desk.answer(*desk.take(2))
            desk.answer(*desk.take(1))
            output, _ = server.communicate(timeout=PATIENT)
        finally:
            server.kill()

    assert (server.returncode, sorted(output.split())) == (0, ["for-one", "for-parent", "for-two"])
    clicks = deployment.messages("clicks")
    assert sorted(click["request_id"] for click in clicks) == ["one", "parent", "two"]


def test_worker_is_warned_if_the_client_was_used_before_the_fork(cut_off, monkeypatch, caplog):
    cut_off.counts()
    assert "before the fork" not in caplog.text

    with monkeypatch.context() as patch:
        patch.setattr("os.getpid", lambda: -1)
        cut_off.counts()

    assert "before the fork" in caplog.text


def test_missing_topics_are_named(kafka):
    settings = {"topics.prefix": "nowhere", "service.connect_timeout": PATIENT}
    with Client(kafka, settings) as client, pytest.raises(CarouselError, match="carousel init"):
        client.connect()


def test_without_kafka_a_page_gets_its_fallback_and_does_not_wait(cut_off):
    with pytest.raises(CarouselError, match="No Kafka broker answered"):
        cut_off.connect()

    wishes = {"candidates": iter("abde"), "exclude": {"a"}, "size": 2}
    carousel = cut_off.rank("u", fallback=list("abcde"), timeout=10_000, **wishes)

    assert (carousel.items, carousel.fallback_reason) == (["b", "d"], "unavailable")


def test_full_queue_drops_impressions_before_clicks_and_every_drop_is_counted(cut_off):
    for _ in range(15):
        cut_off.impression(Carousel(["a"]))
    for _ in range(12):
        cut_off.click("r", "a")
    assert cut_off.counts() == {"dropped_impressions": 5, "dropped_clicks": 2}
    assert not cut_off.flush(0)

    cut_off.close(0)
    cut_off.click("r", "a")

    assert cut_off.counts() == {"dropped_impressions": 15, "dropped_clicks": 13}
    assert cut_off.rank("u").fallback_reason == "unavailable"


@pytest.mark.parametrize(
    "bad",
    [
        {"user_id": ""},
        {"user_id": "\ud800"},
        {"features": {0: 0.5}},
        {"features": "12"},
        {"features": ["tall"]},
        {"features": [0] * 2000},
        {"features": 3},
        {"size": -1},
        {"tail_preference": 7},
    ],
)
def test_bad_value_falls_back_and_what_is_excluded_stays_out(cut_off, bad):
    carousel = cut_off.rank(**{"user_id": "u"} | bad, fallback=["a", "b"], exclude=["a"])

    assert (carousel.items, carousel.fallback_reason) == (["b"], "invalid")


def test_bad_event_is_counted_and_logged_with_its_field(cut_off, caplog):
    cut_off.click("r", None)
    cut_off.impression(Carousel("ab"))
    cut_off.impression(Carousel([]))

    assert cut_off.counts() == {"dropped_clicks": 1, "dropped_impressions": 1}
    assert "item_id" in caplog.text
    assert "items: expected a list of ids" in caplog.text


def test_mistakes_in_code_or_settings_are_raised_at_once(cut_off):
    with pytest.raises(CarouselError, match=r"Did you mean kafka\.sasl\.password"):
        Client(settings={"kafka.sasl.pasword": "x"})
    with pytest.raises(TypeError, match="'feature'"):
        cut_off.rank("u", feature=[1])


def test_because_is_asked_for_and_comes_back_on_the_carousel(client, desk, pool):
    answer = pool.submit(client.rank, "u", because=True, timeout=PATIENT)

    (request,) = desk.take()
    desk.answer(request, items=["a", "b"], because=["seen", None])

    assert request["because"] is True and answer.result().because == ["seen", None]


def test_with_kafka_away_an_interaction_waits_and_a_merge_says_so(cut_off):
    cut_off.interaction("a", user_id="v")

    with pytest.raises(CarouselError, match="No Kafka broker answered"):
        cut_off.merge_user("u", "v")
    assert not cut_off.flush(0) and not cut_off.counts()
