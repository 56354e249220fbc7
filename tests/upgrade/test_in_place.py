"""A running deployment of the first release is upgraded under traffic, as docs/deploy.md says.

The services are driven only by their command lines, variables and metrics.
"""

import pytest
from confluent_kafka.admin import AdminClient

from tests.broker.deployment import QUICK, Deployment
from tests.faults import verify
from tests.upgrade.release import Release
from tests.upgrade.traffic import BATCH, ITEMS, SLOTS, Traffic
from tests.waiting import wait_for

FIRST_RELEASE = "fbf5068"
PARTITIONS = 4
SETTINGS = QUICK | {"topics.partitions": PARTITIONS, "join.window": 4, "update.interval": 1}
WORK = {
    "ranker": "carousel_requests_total",
    "updater": "carousel_rows_learned_total",
    "joiner": "carousel_carousels_total",
}


@pytest.mark.timeout(600)
def test_upgrade_under_traffic_learns_every_row_and_click_exactly_once(kafka, tmp_path):
    old = Release(FIRST_RELEASE)
    with Deployment(kafka, tmp_path, SETTINGS) as deployment:
        for command in (["init"], ["items", "add", *ITEMS]):
            done = deployment.start(*command, program=old.program)
            assert done.popen.wait(120) == 0, done.log
        order = ["ranker", "updater", "joiner", "joiner"]
        running = [(name, deployment.start(name, program=old.program)) for name in order]
        for _, process in running:
            process.ready()

        with Traffic(kafka, deployment.topic) as traffic:
            wait_until_each_has_worked(running)
            for place, (name, process) in enumerate(running):
                process.stop()
                assert old.ran(process), process.log
                running[place] = name, deployment.start(name).ready()
                wait_until_each_has_worked(running)

        ranker, updater, *joiners = (process for _, process in running)
        wait_until_all_is_learned(deployment, traffic, updater)
        for process in (*joiners, updater):
            process.stop()
        learn_what_is_left(deployment)

        counts = learned(tmp_path / "checkpoints")
        assert {item: counts[item] for item in counts if any(counts[item])} == {
            item: (rows, traffic.clicks[item]) for item, rows in traffic.rows.items()
        }
        check_every_request_was_answered(deployment, traffic)
        assert ranker.is_ready()

        ranker.stop()
        go_back(deployment, old)


def learned(folder):
    return verify.learned(folder)[0]


def go_back(deployment, old):
    """As the docs say for the first release: it then learns on from the model that it left."""
    folder = deployment.folder / "checkpoints"
    (kept,) = (c for c in deployment.json("model", "list")["checkpoints"] if c["protected"])
    for path in folder.glob("*.checkpoint"):
        if int(path.stem) > kept["version"]:
            path.unlink()
    names = [deployment.topic(role) for role in ("observations", "snapshots", "join_state")]
    admin = AdminClient({"bootstrap.servers": deployment.address})
    for deletion in admin.delete_topics(names).values():
        deletion.result()
    wait_for(lambda: not deployment.broker.describe(names), "the topics to be gone")
    assert deployment.start("init", program=old.program).popen.wait(120) == 0

    deployment.start("joiner", program=old.program)
    deployment.start("updater", "--resync", program=old.program)
    deployment.send("impressions", {"request_id": "back", "items": ["after-going-back"]})

    wait_for(lambda: "after-going-back" in learned(folder), "the old services to learn")
    assert sum(rows for rows, _ in learned(folder).values()) == kept["rows"] + 1


def wait_until_each_has_worked(running):
    """So that every mix of old and new services carries traffic, up to a model being served."""

    def wait_for_growth(process, metric, by):
        goal = process.metric(metric) + by
        wait_for(lambda: grown(process, metric, goal), f"{metric} to reach {goal}")

    def grown(process, metric, goal):
        assert process.popen.poll() is None, process.log
        return process.metric(metric) >= goal

    for name, process in reversed(running):
        wait_for_growth(process, WORK[name], by=BATCH)
    wait_for_growth(running[0][1], "carousel_snapshot_version", by=1)


def wait_until_all_is_learned(deployment, traffic, updater):
    def reached():
        assert updater.popen.poll() is None, updater.log
        rows, clicks = zip(*learned(deployment.folder / "checkpoints").values(), strict=True)
        return sum(rows) >= traffic.rows.total() and sum(clicks) >= traffic.clicks.total()

    wait_for(reached, f"{traffic.rows.total()} rows and {traffic.clicks.total()} clicks")


def learn_what_is_left(deployment):
    """Whatever the joiners sent twice must show. A bad record marks each partition's end."""
    for partition in range(PARTITIONS):
        deployment.send("observations", b"the end", partition=partition)
    updater = deployment.start("updater").ready()
    wait_for(lambda: updater.metric("carousel_dead_letters_total") == PARTITIONS, "the ends")
    updater.stop()
    assert len(deployment.messages("dead_letters")) == PARTITIONS  # and nothing else was set aside


def check_every_request_was_answered(deployment, traffic):
    def answered():
        responses = deployment.messages("responses")
        return {each["request_id"] for each in responses if len(each.get("items", ())) == SLOTS}

    wait_for(lambda: answered() == set(traffic.requests), "a full carousel for every request")
