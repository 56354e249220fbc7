"""Events from producers that are not ours."""

import json
import subprocess
import time
from zlib import crc32

import pytest

from tests.broker import jvm
from tests.deploy.compose import program
from tests.needs import missing
from tests.waiting import wait_for

IDS = [f"r{n}" for n in range(12)]
STAMP = {"timestamp": int(time.time())}


def lines(ids, **fields):
    return "".join(
        f"{name}|{json.dumps({'request_id': name, **fields, **STAMP})}\n" for name in ids
    )


def kcat(deployment, role, text, *options):
    command = [program("kcat"), "-P", "-b", deployment.address, "-t", deployment.topic(role)]
    subprocess.run([*command, "-K", "|", *options], input=text, text=True, check=True, timeout=120)


def console_producer(deployment, role, text):
    if not jvm.available():
        missing("Java 17 and Maven")
    where = ["--bootstrap-server", deployment.address, "--topic", deployment.topic(role)]
    keyed = ["--property", "parse.key=true", "--property", "key.separator=|"]
    command = jvm.java("org.apache.kafka.tools.ConsoleProducer", *where, *keyed)
    subprocess.run(command, input=text, text=True, check=True, timeout=120)


@pytest.fixture
def shown(deployment):
    deployment.send("impressions", *({"request_id": n, "items": ["a", "b"], **STAMP} for n in IDS))
    return deployment


def test_clicks_from_java_and_from_kcat_join_with_our_impressions(shown):
    console_producer(shown, "clicks", lines(IDS, item_id="a"))
    kcat(shown, "clicks", lines(IDS, item_id="b"), "-X", "partitioner=murmur2_random")
    joiner = shown.start("joiner")

    found = {seen.request_id: list(seen.clicked) for seen in shown.observations(len(IDS))}

    assert found == {name: [0, 1] for name in IDS}
    assert {record.partition for record in shown.records("clicks")} == {0, 1}
    assert joiner.metric("carousel_misplaced_events_total") == 0


def test_clicks_that_another_partitioner_misplaces_are_forwarded_and_counted(shown):
    homes = {record.key.decode(): record.partition for record in shown.records("impressions")}
    strays = {name for name in IDS if crc32(name.encode()) % 2 != homes[name]}
    kcat(shown, "clicks", lines(IDS, item_id="a"))  # by default, librdkafka takes the CRC32
    joiner = shown.start("joiner")

    wait_for(lambda: all(seen.clicked for seen in shown.observations(len(IDS))), "every click")

    assert strays and shown.messages("dead_letters") == []
    assert joiner.metric("carousel_misplaced_events_total", input="clicks") == len(strays)
