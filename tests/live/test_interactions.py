"""Interactions and users through the command line, on real Kafka with no service running."""

import json
import time
from datetime import datetime

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from stream.client import Client
from stream.core.histories import Entry, Histories
from stream.core.profiles import Profile
from stream.kafka.transport import deliver
from stream.wire import histories, profiles
from tests.waiting import wait_for

ORDERS = """CustomerID,StockCode,InvoiceDate,Quantity
u1,a,2011-03-14 12:00,1
u2,gone,2010-12-01 08:26,2
,a,2011-01-01 00:00,1
u1,b,2011-12-09 12:50,6
"""
T0 = 1_300_000_000  # 2011-03-13T07:06:40Z


def remove_topics(deployment, *roles):
    """Leave the topics as a release without interactions had them."""
    names = [*map(deployment.topic, roles)]
    admin = AdminClient({"bootstrap.servers": deployment.address})
    for deletion in admin.delete_topics(names).values():
        deletion.result()
    wait_for(lambda: not deployment.broker.describe(names), "the topics to be gone")


def publish(deployment, held, keys):
    """Write these histories as the updater does."""
    for key in keys:
        packed = held.table.get(key)
        value = packed and histories.encode(packed)
        deployment.writer.send(deployment.topic("histories"), value, key.encode())
    deliver(deployment.writer)


def exported(deployment, *flags):
    result = deployment.json("export", "--out", log := deployment.folder / "log.jsonl", *flags)
    return result, [json.loads(line) for line in log.read_text().splitlines()]


def test_load_sends_each_user_together_stamped_now_and_says_what_it_sent(deployment, tmp_path):
    (path := tmp_path / "orders.csv").write_text(ORDERS)
    deployment.json("items", "add", "a", "b")
    remove_topics(deployment, "interactions")
    began = time.time()

    result = deployment.json("interactions", "load", path, "--kind", "purchase")

    assert result == {
        **{"interactions": 4, "users": 2, "without_user": 1, "kinds": {"purchase": 4}},
        **{"first": "2010-12-01T08:26:00Z", "last": "2011-12-09T12:50:00Z", "in_the_future": 0},
        **{"outside_catalogue": 1, "outside_example": "gone"},
    }
    records = sorted(deployment.records("interactions"), key=lambda record: record.key)
    assert [record.key for record in records] == [b"a", b"u1", b"u1", b"u2"]
    assert records[2].offset == records[1].offset + 1
    assert min(record.time for record in records) > began - 1
    assert json.loads(records[3].value) == {
        **{"item_id": "gone", "user_id": "u2", "kind": "purchase"},
        "timestamp": "2010-12-01T08:26:00Z",
    }


def test_load_sends_nothing_of_a_file_whose_last_row_is_bad(deployment, tmp_path):
    (path := tmp_path / "orders.csv").write_text(ORDERS + "u1,a,2011-03-14,1\n" * 30_000 + "u,b,,1")

    done = deployment.run("interactions", "load", path)

    assert done.returncode == 2 and "line 30006: timestamp is empty" in done.stderr
    assert deployment.records("interactions") == []


def test_client_creates_the_topic_that_its_first_interaction_needs(deployment):
    remove_topics(deployment, "interactions")

    with Client(settings=deployment.flags) as client:
        client.interaction("a", user_id="u")
        assert client.flush(60) and not client.counts()

    assert [each["item_id"] for each in deployment.messages("interactions")] == ["a"]


def test_show_gives_the_last_history_and_profile_and_merge_is_keyed_by_the_visitor(deployment):
    held = Histories()
    held.add([("v", Entry(T0, "a", "view")), ("u", Entry(T0 + 1, "b", "purchase", 30, "o-1"))])
    publish(deployment, held, ["u/v", "u/u"])
    held.merge("u", "v", T0 + 2)
    publish(deployment, held, ["u/v", "u/u"])
    deployment.writer.send(deployment.topic("profiles"), profiles.encode(Profile(1, 3)), b"u")
    deliver(deployment.writer)

    expected = {
        "user_id": "u",
        "history": [
            {"item_id": "a", "kind": "view", "timestamp": "2011-03-13T07:06:40Z", "visitor": "v"},
            {"item_id": "b", "kind": "purchase", "timestamp": "2011-03-13T07:06:41Z"}
            | {"value": 30, "event_id": "o-1"},
        ],
        "merged_from": [{"user_id": "v", "timestamp": "2011-03-13T07:06:42Z"}],
        "merged_into": [],
        "profile": {"clicks": 3, "tail_clicks": 1, "tally": {}},
    }
    assert deployment.json("users", "show", "u") == expected
    assert Client(settings=deployment.flags).get_user("u") == expected
    assert "07:06:41  purchase  b  value=30" in deployment.run("users", "show", "u").stdout
    visitor = deployment.json("users", "show", "v")
    assert (visitor["history"], visitor["profile"], len(visitor["merged_into"])) == ([], None, 1)

    deployment.json("users", "merge", "u", "--from", "w")
    (record,) = deployment.records("interactions")
    assert record.key == b"w" and json.loads(record.value).items() > {("merge_from", "w")}


def test_export_joins_old_histories_to_the_topic_and_writes_each_event_once(deployment):
    held = Histories()
    held.add([("v", Entry(T0, "a", "view")), (None, Entry(T0 + 1, "b", "view"))])
    held.add([("u", Entry(T0 + 3, "c", "cart")), ("u", Entry(T0, "d", "click", request_id="r"))])
    held.add([("expired", Entry(T0, "e", "view"))])
    publish(deployment, held, [*held.table])
    held.merge("u", "v", T0 + 2)
    held.forget("expired", T0)
    publish(deployment, held, ["u/u", "u/v", "u/expired"])
    in_both = {"user_id": "u", "item_id": "c", "kind": "cart", "timestamp": T0 + 3}
    merge = {"user_id": "u", "merge_from": "v", "timestamp": T0 + 2}
    began = time.time()
    deployment.send("interactions", in_both, in_both, merge, {"item_id": "new"}, {"user_id": "u"})

    result, lines = exported(deployment)

    assert [(line["type"], line.get("user_id"), line.get("item_id")) for line in lines] == [
        ("interaction", "v", "a"),
        ("interaction", None, "b"),
        ("merge", "u", None),
        ("interaction", "u", "c"),
        ("interaction", None, "new"),
    ]
    assert lines[2] == merge | {"type": "merge", "timestamp": "2011-03-13T07:06:42Z"}
    assert (result["interactions"], result["merges"], result["rejected"]) == (4, 1, {"invalid": 1})
    assert datetime.fromisoformat(lines[4]["timestamp"]).timestamp() > began - 1
    assert exported(deployment, "--since", T0 + 1, "--until", T0 + 3)[1] == lines[:3]


def test_export_leaves_out_what_a_deleted_user_did_until_then(deployment):
    held = Histories()
    held.add([("v", Entry(T0, "a", "view")), ("kept", Entry(T0, "a", "view"))])
    held.merge("gone", "v", T0 + 1)
    publish(deployment, held, [*held.table])
    ahead = {"user_id": "gone", "item_id": "b", "timestamp": time.time() + 300}
    deployment.send("interactions", ahead, {"user_id": "gone", "merge_from": "w"})

    remains = deployment.json("users", "delete", "gone")["remains_until"]
    deployment.send("interactions", {"user_id": "gone", "item_id": "imported", "timestamp": T0})

    assert [line["user_id"] for line in exported(deployment)[1]] == ["kept"]
    assert remains[deployment.topic("interactions")] and remains[deployment.topic("histories")]


def test_status_says_that_interactions_wait_and_name_no_item(deployment):
    deployment.json("items", "add", "sku1")
    names, hour_ago = ("sku1", "SKU1", "SKU1"), int(time.time() - 3600) * 1000
    old = Producer({"bootstrap.servers": deployment.address})
    for name in names:
        old.produce(deployment.topic("interactions"), f'{{"item_id":"{name}"}}', timestamp=hour_ago)
    old.flush()

    found = deployment.json("status")

    assert found["lag"]["interactions"]["records"] == 3
    assert found["topics"][deployment.topic("histories")]["cleanup.policy"] == "compact"
    for problem in ("s behind on interactions", "67% of the latest interactions name an item"):
        assert any(problem in each for each in found["problems"])
