"""Interactions, merges and users over HTTP, and that a page reaches no history but its own."""

import hashlib
import hmac
import json
import time
from datetime import datetime
from uuid import uuid4

import pytest

from stream import config
from stream.client import CarouselError, Client, user_token
from stream.events import Response
from stream.services.ranker.http import public
from stream.services.ranker.http.bodies import InteractionEvent
from stream.services.ranker.http.route import Refusal
from tests.broker.deployment import QUICK, Deployment, fetch
from tests.http.api import KEYS, PUBLIC, SECRET, Api, stored
from tests.waiting import wait_for

HEX = "0123456789abcdef" * 2


def token_of(user_id, key=SECRET):
    return hmac.new(key.encode(), user_id.encode(), hashlib.sha256).hexdigest()


UNVERIFIED = [
    {"user_id": "ann"},
    {"user_id": "ann", "user_token": ""},
    {"user_id": "ann", "user_token": "ü" * 64},
    {"user_id": "ann", "user_token": token_of("ann")[:-1]},
    {"user_id": "ann", "user_token": token_of("ann", PUBLIC)},
    {"user_id": "Ann", "user_token": token_of("ann")},
    {"user_id": "ann ", "user_token": token_of("ann")},
    *(
        {"user_id": name}
        for name in (f"visitor:{HEX[1:]}", f"visitor:{HEX}0", f"visitor:{HEX}\n", f"Visitor:{HEX}")
    ),
    {"user_id": f"u/visitor:{HEX}"},
    {"user_id": "visitor:" + "\N{ARABIC-INDIC DIGIT ONE}" * 32},
]


@pytest.fixture
def visitor():
    return f"visitor:{uuid4().hex}"


def interaction(item_id="i1", **fields):
    return {"type": "interaction", "item_id": item_id, **fields}


def keyed(site, key):
    return [json.loads(r.value) for r in site.records("interactions") if r.key == key.encode()]


def seconds(message):
    return datetime.fromisoformat(message["timestamp"]).timestamp()


def whole(site, answer):
    return wait_for(lambda: stored(site, "responses", answer["request_id"]), "the response")[0]


def test_server_s_interactions_are_stored_whole_and_those_with_no_time_share_one(api, site):
    user, began = uuid4().hex, time.time()
    order = {"user_id": user, "kind": "purchase", "value": 30, "event_id": "o-1"}
    old = {"item_id": user + "-item", "timestamp": "2011-03-14T12:00:00Z"}

    answer = api.report(*(interaction(i, **order) for i in ("i1", "gone")), interaction(**old))

    first, second = keyed(site, user)
    assert answer.json == {"accepted": 3} and keyed(site, old["item_id"]) == [old]
    assert first == order | {"item_id": "i1", "timestamp": second["timestamp"]}
    assert began <= seconds(first) <= time.time()


def test_page_s_interaction_takes_the_server_s_time_and_no_other_field(api, site, visitor):
    forged, began = {"timestamp": 5, "merge_from": "ann", "request_id": "r"}, time.time()
    sent = interaction(user_id=visitor, kind="cart", event_id="e", **forged)

    assert api.report(sent, sent, key=PUBLIC).json == {"accepted": 2}

    (kept,) = keyed(site, visitor)
    assert kept.keys() == {"item_id", "user_id", "kind", "event_id", "timestamp"}
    assert seconds(kept) >= began


def test_page_s_interaction_needs_an_active_item_and_has_no_value(api, site, visitor):
    good = interaction(user_id=visitor)
    for change, refusal in [
        ({"item_id": "I1"}, (403, "inactive_item")),
        ({"value": 0}, (403, "forbidden")),
        ({"user_id": None}, (403, "unverified")),
        ({"item_id": None, "merge_from": "ann"}, (400, "invalid")),
        ({"type": "merge", "merge_from": "ann"}, (400, "invalid")),
    ]:
        assert api.report(good, good | change, key=PUBLIC).refusal == refusal, change

    assert keyed(site, visitor) == []


def test_page_s_interaction_is_of_no_kind_that_is_a_reward(visitor):
    settings = config.load({"rewards": '{"purchase": {}}'})
    guard = public.HistoryGuard(settings, lambda _: True, print)

    guard.check(InteractionEvent("a", visitor, "cart"), "Event 0")
    with pytest.raises(Refusal, match="only your server"):
        guard.check(InteractionEvent("a", visitor, "purchase"), "Event 0")


def test_id_that_is_not_verified_is_served_marked_and_may_not_feed_or_ask_why(api, site):
    answers = [api.rank(PUBLIC, **user, unverified=None, because=False) for user in UNVERIFIED]

    for user, answer in zip(UNVERIFIED, answers, strict=True):
        assert answer["items"] and "unverified" not in answer
        assert whole(site, answer)["unverified"] is True, user
        assert api.report(interaction(**user), key=PUBLIC).refusal == (403, "unverified"), user
        asking = api.call("POST", "/v1/rank", user | {"because": True}, PUBLIC)
        assert asking.refusal == (403, "unverified"), user
    opening = api.call("POST", "/v1/rank", {"user_id": "ann", "unverified": False}, PUBLIC)
    assert opening.refusal == (403, "forbidden")


def test_token_verifies_an_id_and_is_never_stored_logged_or_echoed(api, site):
    number = uuid4().int
    token = user_token(number, SECRET)
    user = {"user_id": number, "user_token": token}
    assert token == token_of(str(number))

    answers = [
        api.call("POST", "/v1/rank", user | {"because": True}, PUBLIC),
        api.call("POST", "/v1/rank", user),
        api.report(interaction(**user), key=PUBLIC),
        api.report(interaction(**user | {"user_token": token.upper()}), key=PUBLIC),
        api.report(interaction(**user)),
        api.report(interaction(**user | {"user_id": "eve"}), key=PUBLIC),
        api.report(interaction(**user | {"user_token": [token]}), key=PUBLIC),
    ]

    assert [answer.status for answer in answers] == [200, 200, 202, 202, 202, 403, 400]
    told = [*answers, *(whole(site, answer.json) for answer in answers[:2])]
    assert not any("unverified" in response for response in told[-2:])
    told += [keyed(site, str(number)), api.process.log, fetch(api.process.port, "/metrics")]
    assert token not in str(told).lower()
    assert "it is not that of the user_id" in api.process.log


def test_page_gets_because_and_never_the_taste():
    shown = public.response(Response("r", items=["a"], because=["b"], taste="00", unverified=True))

    assert shown == Response("r", items=["a"], because=["b"])


def test_merge_is_stored_under_the_visitor_s_id(api, site, visitor):
    began = time.time()

    assert api.call("POST", "/v1/users/a%2Fb/merge", {"from": visitor}).json == {"accepted": 1}

    (merge,) = keyed(site, visitor)
    assert (merge["user_id"], merge["merge_from"]) == ("a/b", visitor) and seconds(merge) >= began
    for body in ({}, {"from": ""}, {"from": True}, {"from": "v" * 257}, [visitor]):
        assert api.call("POST", "/v1/users/u/merge", body).refusal == (400, "invalid"), body


@pytest.mark.parametrize("transport", ["http", "kafka"])
def test_client_reports_and_merges_on_either_transport(api, site, visitor, transport):
    client = Client(api.url, key=SECRET) if transport == "http" else Client(settings=site.flags)
    began = time.time()
    with client:
        client.interaction("i1", user_id=visitor)
        client.interaction(7, user_id=visitor, kind="purchase", value=2, timestamp=5, event_id=1)
        client.interaction("", user_id=visitor)
        assert client.flush(60) and client.counts() == {"dropped_interactions": 1}
        client.merge_user(7, visitor)
        with pytest.raises(CarouselError, match="visitor cannot be None"):
            client.merge_user(7, None)

    viewed, bought, merge = keyed(site, visitor)
    assert viewed.keys() == {"item_id", "user_id", "timestamp"}
    assert began <= seconds(viewed) <= seconds(merge) and merge["user_id"] == "7"
    assert bought == {
        **{"item_id": "7", "user_id": visitor, "kind": "purchase"},
        **{"value": 2, "timestamp": 5, "event_id": "1"},
    }


def test_item_s_embedding_and_long_description_are_stored(api, site):
    item = {"item_id": "described", "active": False, "embedding": [0.5, -1]}
    item["attributes"] = {"description": "word " * 800}

    assert api.call("PUT", "/v1/items", [item]).status == 202
    assert site.messages("items")[-1] == item
    assert api.call("PUT", "/v1/items", [item | {"embedding": ["a"]}]).refusal == (400, "invalid")


def test_page_s_row_reads_a_history_only_under_its_own_verified_id(kafka, tmp_path, visitor):
    with Deployment(kafka, tmp_path, QUICK | KEYS | {"http.kafka_timeout": 60}) as deployment:
        api = Api.start(deployment.init())
        deployment.start("updater")
        visits = [(f"u{n}", i, time.time() - 9 + i) for n in range(50) for i in (1, 2)]
        api.report(*(interaction(f"i{i}", user_id=u, timestamp=at) for u, i, at in visits))
        api.report(interaction("i1", user_id=visitor), key=PUBLIC)
        api.call("POST", "/v1/users/ann/merge", {"from": visitor})
        ann = {"user_id": "ann", "user_token": token_of("ann")}

        def because(**user):
            return api.rank(PUBLIC, **user, because=True, candidates=["i2"]).get("because")

        def with_history():
            return api.process.metric("carousel_requests_with_history_total")

        wait_for(lambda: because(**ann) == ["i1"], "the merged history to be read")
        wait_for(lambda: because(user_id=visitor) == [None], "the visitor's to be empty")
        before = with_history()
        for user in ({"user_id": "ann"}, ann | {"user_id": "u1"}, {"user_id": visitor}):
            api.rank(PUBLIC, **user)
        assert with_history() == before
        assert "taste" not in api.rank(PUBLIC, **ann) and "taste" in api.rank(user_id="ann")
        assert with_history() == before + 2


def test_history_is_fed_by_a_page_merged_shown_exported_and_forgotten(kafka, tmp_path, visitor):
    with Deployment(kafka, tmp_path, QUICK | KEYS | {"http.kafka_timeout": 60}) as deployment:
        api = Api.start(deployment.init())
        deployment.start("updater")
        over_http, on_kafka = Client(api.url, key=SECRET), Client(settings=deployment.flags)
        nothing = {"history": [], "merged_from": [], "merged_into": [], "profile": None}

        def held(user_id, *items):
            """What both transports give, once they agree on these items."""

            def agreed():
                found = over_http.get_user(user_id)
                is_whole = tuple(entry["item_id"] for entry in found["history"]) == items
                return is_whole and on_kafka.get_user(user_id) == found and found

            return wait_for(agreed, f"{items} in the history of {user_id}")

        assert api.report(interaction("i1", user_id=visitor), key=PUBLIC).status == 202
        api.report(interaction("i2", user_id="ann", kind="purchase", value=30))
        held(visitor, "i1")
        over_http.merge_user("ann", visitor)
        api.report(interaction("i3", user_id=visitor), key=PUBLIC)

        user, left = held("ann", "i1", "i2"), held(visitor, "i3")
        viewed, bought = user["history"]
        assert (viewed["visitor"], bought["value"]) == (visitor, 30)
        assert seconds(viewed) <= seconds(bought) <= seconds(user["merged_from"][0])
        assert [merge["user_id"] for merge in left["merged_into"]] == ["ann"]
        exported = deployment.json("export", "--out", tmp_path / "log.jsonl")
        assert (exported["interactions"], exported["merges"]) == (3, 1)

        over_http.delete_user("ann")
        for user_id in ("ann", visitor):
            assert held(user_id) == nothing | {"user_id": user_id}
        deployment.json("export", "--out", tmp_path / "log.jsonl")
        assert "interaction" not in (tmp_path / "log.jsonl").read_text()
