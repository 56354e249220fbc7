"""`users delete`, `status` and `dead-letters` on real Kafka."""

import json
import time

from confluent_kafka import Producer

from stream.client import Client
from tests.broker.deployment import Deployment
from tests.waiting import wait_for


def test_export_strips_deleted_users_from_their_earlier_carousels(deployment, tmp_path):
    for user in ("by-command", "by-client", "kept"):
        answer = {"request_id": f"of-{user[3:]}", "items": ["a"], "features": [1], "user_id": user}
        deployment.send("responses", answer)
        deployment.send("impressions", answer | {"user_id": None, "segment": user})

    result = deployment.json("users", "delete", "by-command")
    Client(settings=deployment.flags).delete_user("by-client")
    deployment.json("export", "--out", tmp_path / "log.jsonl")

    lines = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert len(lines) == 6 and "by-" not in str(lines)
    assert [line["request_id"] for line in lines if "features" in line] == ["of-t"] * 2
    assert (
        result["remains_until"][deployment.topic("replies")]
        < result["remains_until"][deployment.topic("clicks")]
    )
    assert deployment.run("users", "delete", "").returncode == 2

    deployment.flags["users.hash_key"] = "another"
    assert "users.hash_key" in deployment.run("export", "--out", tmp_path / "log.jsonl").stderr


def test_status_names_each_problem_and_dead_letters_shows_the_messages(deployment):
    deployment.flags["policy.features"] = 2
    deployment.send("items", {"item_id": "sku1", "active": True})
    deployment.send("impressions", {"request_id": "a", "items": ["sku1"], "features": [1, 2]})
    services = [deployment.start(name) for name in ("joiner", "updater")]
    wait_for(lambda: deployment.records("snapshots"), "a model")
    assert [p for p in deployment.json("status")["problems"] if "replica" not in p] == []

    deployment.send("clicks", b"\x1b[2J\xff", partition=0)
    deployment.messages("dead_letters", at_least=1)
    services[0].stop()
    old = Producer({"bootstrap.servers": deployment.address})
    bad = {"request_id": "b", "items": ["SKU1"], "features": [1]}
    old.produce(
        deployment.topic("impressions"), json.dumps(bad), timestamp=int(time.time() - 3600) * 1000
    )
    old.flush()
    found = deployment.json("status")

    assert found["unknown_items"] == {"SKU1": 1}
    assert found["bad_features"] == {"there are 1 features, and the model has 2": 1}
    assert found["lag"]["joiner"]["seconds"] >= 3600
    for problem in ("The joiner is 3,", "Mend their producer", "such as 'SKU1'"):
        assert any(problem in each for each in found["problems"])
    shown = deployment.run("dead-letters").stdout
    assert "malformed: 1" in shown and r"\x1b[2J\xff" in shown
    assert deployment.json("dead-letters", "--reason", "invalid")["counts"] == {}


def test_status_names_typos(deployment):
    deployment.flags |= {
        "surfaces": '{"gifts": {"rules": {"filter": {"tag": "Christmas"}}}}',
        "rewards": '{"purchase": {}}',
    }
    deployment.send("items", {"item_id": "a", "active": True, "attributes": {"tag": "christmas"}})

    problems = " ".join(deployment.json("status")["problems"])

    assert "'gifts', no item has 'Christmas' as its 'tag'" in problems


def test_status_before_init_says_to_run_it(kafka, tmp_path):
    with Deployment(kafka, tmp_path) as deployment:
        (problem,) = deployment.json("status")["problems"]

    assert "Run `carousel init`" in problem
