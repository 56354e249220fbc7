"""A running deployment of each release is upgraded under traffic, as docs/how-to/upgrade.md says.

The services are driven only by their command lines, variables and metrics.
"""

import shutil

import pytest
from confluent_kafka.admin import AdminClient

from tests.broker.deployment import QUICK, Deployment
from tests.faults import verify
from tests.upgrade import stored
from tests.upgrade.release import COMPILING_S, Release
from tests.upgrade.traffic import BATCH, ITEMS, SLOTS, Traffic
from tests.waiting import wait_for

PARTITIONS = 4
SETTINGS = QUICK | {"topics.partitions": PARTITIONS, "join.window": 4, "update.interval": 1}
WORK = {
    "ranker": "carousel_requests_total",
    "updater": "carousel_rows_learned_total",
    "joiner": "carousel_carousels_total",
}
KNOWN, PAGES = "known@example.com", "named-by-a-page"
HISTORY_ROWS = {"clicked-after": (1, 1), "clicked-on-a-page": (1, 1)}  # of `feed_histories`

pytestmark = pytest.mark.timeout(900)


def test_upgrade_from_fbf5068_learns_every_row_and_click_exactly_once(kafka, tmp_path):
    old = Release("fbf5068")
    with Deployment(kafka, tmp_path, SETTINGS) as deployment:
        running = start(deployment, old, ["ranker", "updater", "joiner", "joiner"])

        traffic = upgrade_under_traffic(deployment, old, running)
        feed_histories(deployment)

        check_exactly_once(deployment, running, traffic, HISTORY_ROWS)
        go_back_by_deleting(deployment, old)


@pytest.mark.slow
def test_upgrade_from_7475428_also_keeps_its_join_state_rules_and_deletions(kafka, tmp_path):
    old = Release("7475428")
    with Deployment(kafka, tmp_path, SETTINGS | stored.SETTINGS) as deployment:
        running = start(deployment, old, ["ranker", "joiner", "joiner", "updater"])
        state = stored.StoredState(deployment)
        state.store(old, dict(running)["updater"])

        traffic = upgrade_under_traffic(deployment, old, running)
        state.use()
        feed_histories(deployment)

        check_exactly_once(deployment, running, traffic, stored.LEARNED | HISTORY_ROWS)
        state.check_deletion()
        go_back_by_restoring(deployment, old)
        upgrade_again(deployment, old)


def start(deployment, old, order):
    """Start the older release's services, and return them in this order, that of their upgrade."""
    old.run(deployment, "init")
    old.run(deployment, "items", "add", *ITEMS)
    running = [(name, deployment.start(name, program=old.program)) for name in order]
    for name, process in running:
        wait_for(process.is_ready, f"the old {name}", COMPILING_S)
    return running


def upgrade_under_traffic(deployment, old, running):
    with Traffic(deployment.address, deployment.topic) as traffic:
        wait_until_each_has_worked(running)
        for place, (name, process) in enumerate(running):
            process.stop()
            assert old.ran(process), process.log
            if name == "updater":
                shutil.copytree(deployment.folder / "checkpoints", deployment.folder / "backup")
            running[place] = name, deployment.start(name).ready()
            wait_until_each_has_worked(running)
    return traffic


def feed_histories(deployment):
    """An interaction and a click must reach a history, on topics that the services have made."""
    page = {"request_id": "page", "items": ["clicked-on-a-page"], "user_id": PAGES}
    own = {"request_id": "own", "items": ["clicked-after"], "user_id": KNOWN}
    deployment.send("responses", page | {"unverified": True})
    for shown in (page, own):
        deployment.send("clicks", {"request_id": shown["request_id"], "item_id": shown["items"][0]})
        deployment.send("impressions", shown)
    deployment.send("interactions", {"user_id": KNOWN, "item_id": ITEMS[0]})

    expected = {("clicked-after", "click"), (ITEMS[0], "view")}
    wait_for(lambda: history(deployment, KNOWN) == expected, "a history", COMPILING_S)
    wait_for(lambda: deployment.records("taste"), "a taste", COMPILING_S)


def history(deployment, user_id):
    found = verify.histories((r.key, r.value) for r in deployment.records("histories"))
    return {entry[:2] for entry in found.get(f"u/{user_id}", ())}


def check_exactly_once(deployment, running, traffic, others):
    """Check the model against the traffic and the `others`' (rows, clicks). Stop the services."""
    expected = {item: (rows, traffic.clicks[item]) for item, rows in traffic.rows.items()}
    expected.update(others)
    ranker, updater = (dict(running)[name] for name in ("ranker", "updater"))
    joiners = [process for name, process in running if name == "joiner"]
    wait_until_all_is_learned(deployment, expected, updater)
    for process in (*joiners, updater):
        process.stop()
    learn_what_is_left(deployment)

    assert learned(deployment) == expected
    assert not history(deployment, PAGES)
    check_every_request_was_answered(deployment, traffic)
    assert ranker.is_ready()
    ranker.stop()


def learned(deployment, folder="checkpoints"):
    counts = verify.learned(deployment.folder / folder)[0]
    return {item: counts[item] for item in counts if any(counts[item])}


def totals(counts):
    return sum(rows for rows, _ in counts.values()), sum(clicks for _, clicks in counts.values())


def go_back_by_deleting(deployment, old):
    """As the docs say for the first release: it then learns on from the model that it left."""
    (kept,) = (c for c in deployment.json("model", "list")["checkpoints"] if c["protected"])
    for path in (deployment.folder / "checkpoints").glob("*.checkpoint"):
        if int(path.stem) > kept["version"]:
            path.unlink()
    names = [deployment.topic(role) for role in ("observations", "snapshots", "join_state")]
    admin = AdminClient({"bootstrap.servers": deployment.address})
    for deletion in admin.delete_topics(names).values():
        deletion.result()
    wait_for(lambda: not deployment.broker.describe(names), "the topics to be gone")
    old.run(deployment, "init")

    learn_one_more_row(deployment, old, "--resync")

    assert totals(learned(deployment))[0] == kept["rows"] + 1


def go_back_by_restoring(deployment, old):
    """As the docs say for later releases: only what the newer one learned may be lost."""
    before, after = learned(deployment, "backup"), learned(deployment)
    (kept,) = (c for c in deployment.json("model", "list")["checkpoints"] if c["protected"])

    learn_one_more_row(deployment, old, "--restore", kept["version"])
    ranker = deployment.start("ranker", program=old.program).ready()

    now = learned(deployment)
    assert all(before.get(item, (0, 0))[0] <= now.get(item, (0, 0))[0] for item in after)
    assert all(now[item][0] <= after[item][0] for item in now.keys() - {"after-going-back"})
    assert len(deployment.json("rank", "--timeout", 120)["items"]) == SLOTS
    assert ranker.metric("carousel_snapshot_version") > kept["version"]


def upgrade_again(deployment, old):
    """The histories have waited, and a deletion that was made meanwhile reaches them."""
    old.run(deployment, "users", "delete", KNOWN)
    deployment.send("interactions", {"user_id": "meanwhile", "item_id": ITEMS[1]})
    for process in deployment.processes:
        if process.popen.poll() is None:
            process.stop()
    assert history(deployment, KNOWN)

    deployment.start("updater").ready()

    wait_for(lambda: history(deployment, "meanwhile"), "the interaction")
    assert not history(deployment, KNOWN)


def learn_one_more_row(deployment, old, *flags):
    deployment.start("joiner", program=old.program)
    deployment.start("updater", *flags, program=old.program).ready()
    deployment.send("impressions", {"request_id": "back", "items": ["after-going-back"]})
    wait_for(lambda: "after-going-back" in learned(deployment), "the old services to learn")


def wait_until_each_has_worked(running):
    """So that every mix of old and new services carries traffic, up to a model being served."""

    def wait_for_growth(process, metric, by):
        goal = process.metric(metric) + by
        wait_for(lambda: grown(process, metric, goal), f"{metric} to reach {goal}", COMPILING_S)

    def grown(process, metric, goal):
        assert process.popen.poll() is None, process.log
        return process.metric(metric) >= goal

    for name, process in reversed(running):
        wait_for_growth(process, WORK[name], by=BATCH)
    wait_for_growth(running[0][1], "carousel_snapshot_version", by=1)


def wait_until_all_is_learned(deployment, expected, updater):
    rows, clicks = totals(expected)

    def reached():
        assert updater.popen.poll() is None, updater.log
        found_rows, found_clicks = totals(learned(deployment))
        return found_rows >= rows and found_clicks >= clicks

    wait_for(reached, f"{rows} rows and {clicks} clicks")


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

    wait_for(lambda: answered() >= set(traffic.requests), "a full carousel for every request")
