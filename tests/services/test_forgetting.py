"""A deleted user is nowhere, and does not come back."""

import pytest

from stream.kafka.deletions import delete_user
from stream.kafka.transport import NO_ID
from tests.memory.cluster import Connection
from tests.memory.pipeline import WINDOW, rows

GONE, STAYS = "gone@example.com", "stays"


@pytest.fixture
def running(pipeline):
    """The three services, which have learned a click of each user."""
    services = {name: pipeline.start(name) for name in ("joiner", "updater", "ranker")}
    for name, user_id in (("a", GONE), ("b", STAYS)):
        visit(pipeline, name, user_id)
    pipeline.settle()
    assert holders(pipeline, services, GONE) == {"index", "checkpoint", "ranker"}
    return services


def visit(pipeline, name, user_id, **fields):
    answer = {"items": [f"{name}/1"], "user_id": user_id, "attributes": {"mail": user_id}}
    pipeline.send("responses", request_id=name, **answer, **fields)
    pipeline.show(name, size=2, **fields)
    pipeline.click(name, 1, user=user_id, **fields)


def delete(pipeline, user_id=GONE):
    delete_user(Connection(pipeline.cluster), pipeline.settings, user_id, pipeline.cluster.now)


def holders(pipeline, services, user_id):
    (task,) = services["joiner"].service._tasks.values()
    places = {
        "index": task.index._db.serialize(),
        "checkpoint": repr(pipeline.store.latest().profiles).encode(),
        "ranker": repr(services["ranker"].service.loader.profiles.by_user).encode(),
    }
    return {place for place, data in places.items() if user_id.encode() in data}


def restart(pipeline, services, **flags):
    for name, process in services.items():
        process.end(cleanly=False)
        services[name] = pipeline.start(name, **(flags if name == "updater" else {}))
    pipeline.settle()


def test_within_a_minute_the_user_is_nowhere_and_others_stay(pipeline, running):
    delete(pipeline)
    pipeline.run(60)

    assert holders(pipeline, running, GONE) == set()
    assert holders(pipeline, running, STAYS) == {"index", "checkpoint", "ranker"}
    assert GONE.encode() not in b"".join(pipeline.cluster.values(pipeline.topic("deletions")))


@pytest.mark.parametrize("flags", [{}, {"fresh": True}, {"restore": "1"}, {"restore": "backup"}])
def test_the_user_does_not_come_back_with_a_start(pipeline, running, flags, tmp_path):
    backup = pipeline.store.path(1).read_bytes()
    delete(pipeline)
    pipeline.run(60)
    if flags.get("restore") == "backup":
        for version in pipeline.store.versions():
            pipeline.store.path(version).unlink()
        (tmp_path / "backup").write_bytes(backup)
        flags = {"restore": str(tmp_path / "backup")}

    restart(pipeline, running, **flags)

    assert holders(pipeline, running, GONE) == set()
    assert pipeline.learned() == rows(a="10", b="10")


@pytest.mark.parametrize("restarted", [False, True])
def test_deletions_hold_from_before_and_after_the_brokers_give_topics_an_id(pipeline, restarted):
    topics, name = pipeline.cluster.topics, pipeline.topic("deletions")
    upgraded = topics[name]
    topics[name] = NO_ID, upgraded[1]
    services = {name: pipeline.start(name) for name in ("joiner", "updater", "ranker")}
    for request_id, user_id in (("a", GONE), ("b", STAYS), ("c", "later")):
        visit(pipeline, request_id, user_id)
    pipeline.settle()

    delete(pipeline)
    topics[name] = upgraded
    if restarted:
        restart(pipeline, services, fresh=True)
    delete(pipeline, "later")
    pipeline.run(60)

    assert holders(pipeline, services, GONE) == holders(pipeline, services, "later") == set()
    assert holders(pipeline, services, STAYS) == {"index", "checkpoint", "ranker"}
    assert pipeline.learned() == rows(a="10", b="10", c="10")


def test_events_in_flight_are_learned_without_the_user(pipeline, running):
    before = pipeline.cluster.now
    visit(pipeline, "waiting", GONE)
    pipeline.send("responses", request_id="unviewed", items=["x"], user_id=GONE)
    pipeline.run(1)
    delete(pipeline)
    pipeline.run(10 * WINDOW)

    visit(pipeline, "late", GONE, timestamp=before)
    pipeline.show("unviewed", clicks=[1], size=1, user_id=GONE)
    pipeline.send("impressions", request_id="a", items=["a/1", "a/2", "a/3"], user_id=GONE)
    pipeline.settle()

    assert holders(pipeline, running, GONE) == set()
    assert pipeline.learned() == rows(a="100", b="10", waiting="10", late="10", unviewed="1")


def test_a_user_who_returns_starts_anew_and_is_kept_across_a_restart(pipeline, running):
    delete(pipeline)
    pipeline.run(60)
    visit(pipeline, "again", GONE)
    pipeline.settle()

    restart(pipeline, running)

    assert running["ranker"].service.loader.profiles.by_user[GONE].clicks == 1
    assert pipeline.store.latest().profiles[GONE].clicks == 1


def test_rankers_forget_even_while_the_updater_is_away(pipeline, running):
    running["updater"].end()

    delete(pipeline)
    pipeline.run(60)

    assert holders(pipeline, running, GONE) == {"checkpoint"}


def test_profiles_expire_and_a_start_does_not_publish_them_again(pipeline, running):
    pipeline.cluster.now += 60 * 86400
    visit(pipeline, "c", STAYS)
    pipeline.settle()
    published = len(pipeline.cluster.values(pipeline.topic("profiles")))
    restart(pipeline, running)
    assert len(pipeline.cluster.values(pipeline.topic("profiles"))) == published + 1  # the last

    pipeline.cluster.now += 31 * 86400
    pipeline.show("d")
    pipeline.settle()

    assert list(pipeline.store.latest().profiles) == [STAYS]
    assert list(running["ranker"].service.loader.profiles.by_user) == [STAYS]
