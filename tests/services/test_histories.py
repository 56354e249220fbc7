"""Whatever fails and whenever, each history ends as a plain account of the messages has it."""

import json
from random import Random

import pytest
from msgspec.structs import astuple

from stream import Recommender
from stream.core.histories import Histories
from stream.errors import CarouselError
from stream.kafka import topics
from stream.kafka.deletions import delete_user
from stream.kafka.transport import Partition
from tests.faults import people, verify
from tests.memory.cluster import Connection
from tests.memory.histories import in_topic
from tests.memory.pipeline import Pipeline
from tests.services.steps import answer, learn, stop

PARTITIONS, HOUSEHOLDS, ITEMS = 3, 60, list("abcdefgh")
SEEDS = [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 40))]
DAY = 86400


def strike(pipeline, random):
    cluster = pipeline.cluster
    fault = random.choice(["outage", "lag", "catch up", "catch up", "kill", "lose the disk"])
    cluster.down = fault == "outage"
    if fault == "lag":
        role = random.choice(["interactions", "interactions", "observations", "clicks"])
        cluster.lagging.add(Partition(pipeline.topic(role), random.randrange(PARTITIONS)))
    elif fault == "catch up":
        cluster.lagging.clear()
    elif fault != "outage":
        (victim := random.choice(pipeline.processes)).kill()
        if fault == "lose the disk" and victim.name != "joiner":
            for path in files(pipeline, victim.name):
                path.unlink()


def files(pipeline, service):
    folder = pipeline.store.folder
    return [*(folder if service == "updater" else folder.parent).glob("histories.sqlite*")]


@pytest.mark.parametrize("seed", SEEDS)
def test_histories_equal_a_plain_account_whatever_fails(tmp_path, seed):
    flags = {"users__hash_key": people.HASH_KEY, "taste__directory": str(tmp_path)}
    pipeline = Pipeline(tmp_path, seed, PARTITIONS, join__horizon=3600, **flags)
    cluster, random = pipeline.cluster, Random(seed)
    crowd = people.People(random, ITEMS)
    starts = [cluster.now + random.uniform(5, 60) for _ in range(HOUSEHOLDS)]
    messages = sorted(m for n, start in enumerate(starts) for m in crowd.household(n, start))
    *_, ranker = (pipeline.start(name) for name in ("joiner", "updater", "ranker"))

    cluster.crash_chance, cluster.failure_chance = random.choice([0.001, 0.004, 0.01]), 0.03
    for sent, role, key, value in messages:
        while cluster.now < sent:
            pipeline.run(0.25, step=0.25)
            if random.random() < 0.06:
                strike(pipeline, random)
        partition = topics.home_partition(key, len(cluster.logs(pipeline.topic(role))))
        cluster.append(pipeline.topic(role), partition, value.encode(), key.encode())
    cluster.crash_chance = cluster.failure_chance = 0
    cluster.down, cluster.lagging = False, set()
    pipeline.settle()

    expected, (log,) = crowd.histories(), cluster.logs(pipeline.topic("histories"))
    assert verify.differing(verify.histories(e[1:3] for e in log.entries), expected) == {}
    served = ranker.service.loader.histories
    ids = [f"{letter}-{n}" for letter in "tuvwx" for n in range(HOUSEHOLDS)]
    found = {f"u/{i}": verify.entries(map(astuple, served.of(i).entries)) for i in ids}
    assert verify.differing(found, {k: v for k, v in expected.items() if k[0] == "u"}) == {}
    assert cluster.crashes > 0 and not pipeline.reasons()


@pytest.fixture
def pipeline(tmp_path):
    """Three items, a surface of what the user has had, and no service running yet."""
    flags = {"surfaces__again__source": "again", "taste__directory": str(tmp_path)}
    pipeline = Pipeline(tmp_path, **flags)
    for item in "abc":
        pipeline.send("items", item_id=item, active=True)
    return pipeline


@pytest.fixture
def running(pipeline):
    """The three services. The user u has viewed a as the visitor v, and clicked u/1."""
    services = {name: pipeline.start(name) for name in ("joiner", "updater", "ranker")}
    view(pipeline, "v", "a")
    pipeline.run(1)
    pipeline.send("interactions", user_id="u", merge_from="v")
    learn(pipeline, "u")
    assert held(pipeline) == served(services["ranker"]) == {"u": ["a", "u/1"]}
    return services


def view(pipeline, user_id, item_id, **fields):
    pipeline.send("interactions", user_id=user_id, item_id=item_id, **fields)


def delete(pipeline, user_id):
    delete_user(Connection(pipeline.cluster), pipeline.settings, user_id, pipeline.cluster.now)


def items_of(histories):
    found = {u: [e.item_id for e in histories.of(u).entries] for u in histories.user_ids()}
    return {user_id: own for user_id, own in found.items() if own}


def held(pipeline):
    return items_of(Histories(in_topic(pipeline)))


def served(ranker):
    return items_of(ranker.service.loader.histories)


def test_bad_messages_are_dead_letters_once_and_the_rest_go_on(pipeline, running):
    pipeline.cluster.append(pipeline.topic("interactions"), 0, b"{")
    pipeline.cluster.append(pipeline.topic("interactions"), 0, None)
    pipeline.send("interactions", user_id="u")
    pipeline.send("interactions", user_id="u", merge_from="")
    view(pipeline, "u", "b", timestamp="yesterday")
    view(pipeline, "u", "c")
    pipeline.settle()
    running["updater"].kill()
    pipeline.settle()

    assert pipeline.reasons() == ["malformed"] * 2 + ["invalid"] * 3
    assert held(pipeline) == served(running["ranker"]) == {"u": ["a", "u/1", "c"]}


def test_deleting_the_middle_of_a_chain_of_merges_clears_both_its_ends(pipeline, running):
    view(pipeline, "t", "b")
    pipeline.send("interactions", user_id="t", merge_from="u")
    pipeline.settle()
    old = pipeline.cluster.now - DAY
    assert held(pipeline) == {"t": ["a", "u/1", "b"]}

    delete(pipeline, "u")
    pipeline.settle()
    for user_id in "uvt":
        view(pipeline, user_id, f"imported-{user_id}", timestamp=old)
    pipeline.settle()

    assert held(pipeline) == served(running["ranker"]) == {"t": ["imported-t", "b"]}
    assert [*in_topic(pipeline)] == ["u/t"]


def lose(path):
    path.unlink()


def overwrite(path):
    path.write_bytes(b"no database" * 1000)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:5000])


def damage_its_pages(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:4096] + b"\xff" * 8192 + whole[4096 + 8192 :])


@pytest.mark.parametrize("service", ["updater", "ranker"])
@pytest.mark.parametrize("mishap", [lose, overwrite, cut_short, damage_its_pages])
def test_a_lost_or_damaged_copy_is_read_anew_from_the_topic(pipeline, running, service, mishap):
    running[service].end()
    (path,) = files(pipeline, service)
    mishap(path)
    pipeline.cluster.logs(pipeline.topic("interactions"))[0].beginning = 2  # past retention
    view(pipeline, "u", "b")

    if mishap is damage_its_pages:  # which shows only once they are read
        with pytest.raises(CarouselError, match=r"is damaged.*Start this service again"):
            pipeline.start(service)
            pipeline.settle()
    running[service] = pipeline.start(service)
    pipeline.settle()

    assert held(pipeline) == served(running["ranker"]) == {"u": ["a", "u/1", "b"]}


@pytest.mark.parametrize("crash_chance", [0, 0.2])
def test_a_remade_topic_is_filled_again_from_the_updaters_copy(pipeline, running, crash_chance):
    others = {f"o{n}": ["c"] for n in range(8)}
    for user_id in others:
        view(pipeline, user_id, "c")
    pipeline.settle()
    for name in ("updater", "ranker"):
        running[name].end()
    pipeline.cluster.create(pipeline.topic("histories"), 1)
    pipeline.cluster.logs(pipeline.topic("interactions"))[0].beginning = 10

    pipeline.cluster.crash_chance = crash_chance
    updater = pipeline.start("updater")
    pipeline.cluster.crash_chance = 0
    pipeline.settle()
    updater.end()
    for path in files(pipeline, "updater"):  # so the topic alone must now be enough
        path.unlink()
    view(pipeline, "u", "b")
    ranker, _ = pipeline.start("ranker"), pipeline.start("updater")
    pipeline.settle()

    assert held(pipeline) == served(ranker) == {"u": ["a", "u/1", "b"], **others}


def test_a_remade_topic_of_interactions_stops_the_updater_until_resync(pipeline, running):
    running["updater"].end()
    running["ranker"].end()
    pipeline.cluster.create(pipeline.topic("interactions"), 1)
    ranker = pipeline.start("ranker")
    view(pipeline, "u", "b")

    assert sorted(answer(pipeline, surface="again")["items"]) == ["a", "b"]
    with pytest.raises(CarouselError, match="--resync"):
        pipeline.start("updater")
    pipeline.start("updater", resync=True)
    pipeline.settle()

    assert held(pipeline) == served(ranker) == {"u": ["a", "u/1", "b"]}


@pytest.mark.parametrize("flags", [{"fresh": True}, {"restore": "1"}])
def test_a_fresh_or_older_model_leaves_the_histories_as_they_are(pipeline, running, flags):
    view(pipeline, "u", "b")
    learn(pipeline, "gone")
    delete(pipeline, "gone")
    pipeline.settle()
    before = in_topic(pipeline)
    running["updater"].end()

    pipeline.start("updater", **flags)
    pipeline.settle()

    assert in_topic(pipeline) == before
    assert served(running["ranker"]) == {"u": ["a", "u/1", "b"]}


def test_a_saved_model_brings_its_histories_but_no_deleted_user(pipeline, running, tmp_path):
    model, old = Recommender({"policy.name": "random"}), pipeline.cluster.now - DAY
    done = [("u", "b"), ("new", "c"), ("gone", "a"), ("gone-visitor", "b"), ("stays", "a")]
    done += [("gone-too", "c")]
    model.learn(interactions=[{"user_id": u, "item_id": i, "timestamp": old} for u, i in done])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.time", lambda: old + 1)
        model.merge_user("gone", "gone-visitor")
        model.merge_user("stays", "gone-too")
    model.save(tmp_path / "model")
    delete(pipeline, "gone")
    delete(pipeline, "gone-too")
    running["updater"].end()

    pipeline.start("updater", restore=str(tmp_path / "model"))
    pipeline.settle()
    view(pipeline, "gone-visitor", "c", timestamp=old)
    pipeline.settle()

    expected = {"u": ["b", "a", "u/1"], "new": ["c"], "stays": ["a"]}
    assert held(pipeline) == served(running["ranker"]) == expected
    assert b"gone" not in json.dumps([*in_topic(pipeline)]).encode()
    assert b"gone" not in b"".join(in_topic(pipeline).values())


def test_a_checkpoint_does_not_grow_with_users_interactions(pipeline, running):
    def size_after(users):
        for n in users:
            view(pipeline, f"user-{n}", "abc"[n % 3])
        pipeline.show("same", size=1, timestamp=pipeline.cluster.now)
        pipeline.settle()
        return pipeline.store.path(pipeline.store.versions()[0]).stat().st_size

    before, versions = size_after(range(10)), pipeline.store.versions()

    assert size_after(range(10, 3000)) < before + 100
    assert len(held(pipeline)) == 3001 and pipeline.store.versions() != versions


def test_a_row_changes_at_once_while_no_updater_runs(pipeline, running):
    stop(pipeline, "updater")
    assert answer(pipeline, surface="again")["items"] == ["a"]

    view(pipeline, "u", "b")

    assert sorted(answer(pipeline, surface="again")["items"]) == ["a", "b"]
    assert answer(pipeline, surface="again", user_id="v")["items"] == []
    assert held(pipeline) == {"u": ["a", "u/1"]}


def test_with_histories_off_interactions_count_but_name_no_user(pipeline):
    pipeline.set(taste__histories=False)
    _, updater, _ = (pipeline.start(name) for name in ("joiner", "updater", "ranker"))
    view(pipeline, "visitor", "a")
    pipeline.send("interactions", user_id="someone", merge_from="visitor")
    learn(pipeline, "someone")

    assert answer(pipeline, surface="again", user_id="visitor")["items"] == []
    assert [*in_topic(pipeline)] == [f"n/{pipeline.cluster.now // DAY:.0f}/a"]
    written = b"".join(pipeline.cluster.values(pipeline.topic("histories")))
    assert b"visitor" not in written and b"someone" not in written
    assert updater.service.models.tastes.taste.interactions["a"] > 0


def test_entries_expire_by_the_time_of_events_and_not_of_the_clock(pipeline):
    pipeline.set(taste__keep="10d")
    *_, ranker = (pipeline.start(name) for name in ("updater", "ranker"))
    first, users = pipeline.cluster.now - 1000 * DAY, ["p", "q", "r"]

    def all_view(item_id, day):
        for user_id in users:
            view(pipeline, user_id, item_id, timestamp=first + day * DAY)
        pipeline.settle()

    view(pipeline, "once", "a", timestamp=first)
    all_view("a", 0)
    all_view("b", 9)
    assert held(pipeline) == {"once": ["a"]} | {key: ["a", "b"] for key in users}
    all_view("c", 11)

    assert held(pipeline) == served(ranker) == {key: ["b", "c"] for key in users}
    assert "u/once" not in in_topic(pipeline)


@pytest.mark.parametrize("unverified", [False, True])
def test_an_unverified_carousels_click_feeds_no_history(pipeline, running, unverified):
    response = answer(pipeline, user_id="w", unverified=unverified)
    name, (item_id, *_) = response["request_id"], response["items"]

    pipeline.send("impressions", request_id=name, items=response["items"], user_id="w")
    pipeline.send("clicks", request_id=name, item_id=item_id)
    pipeline.settle()

    assert pipeline.learned()[item_id] == (1, 1)
    assert held(pipeline).get("w") == (None if unverified else [item_id])
