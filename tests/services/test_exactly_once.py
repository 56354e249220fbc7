"""Whatever fails and whenever, the rows learned are those of a plain join of all the events."""

from collections import Counter, defaultdict
from random import Random

import pytest

from stream.kafka.transport import Partition
from tests.memory.pipeline import POLICIES, WINDOW, Pipeline

SECONDS, CAROUSELS, PARTITIONS = 120, 300, 3
HORIZON = 10 * WINDOW
SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 20))]


def script(random):
    """Events as (when sent, topic, its stamp, its partition or None for the right one, fields)."""
    events = []

    def add(role, happened, **fields):
        delay = random.choice([0, 0, random.random(), random.uniform(0, 0.4 * HORIZON)])
        partition = random.randrange(PARTITIONS) if random.random() < 0.2 else None
        for _ in range(random.choice([1] * 9 + [2])):
            events.append((happened + delay, role, happened, partition, fields))
            delay += random.uniform(0, WINDOW)

    for number in range(CAROUSELS):
        time, name = random.uniform(0, SECONDS), f"r{number}"
        items = [f"{name}/{slot}" for slot in range(1, random.randint(2, 8))]
        add("responses", time - 1, request_id=name, user_id=f"u{number % 7}", items=items)
        for copy in range(random.choice([0, *[1] * 12, 2, 2, 2, 3])):
            shown = {"items": items[: random.randint(1, 8)], "visible": random.choice([None, 1, 5])}
            add("impressions", time + copy * random.uniform(0, WINDOW), request_id=name, **shown)
        for _ in range(random.choice([0, 0, 1, 1, 2, 3])):
            offset = WINDOW * random.choice([random.uniform(-0.9, 0.9)] * 9 + [1.2, 3.5])
            item = random.choice([*items, *items, "never shown"])
            add("clicks", time + offset, request_id=name, item_id=item)
    return sorted(events, key=lambda event: event[0])


def batch_join(events):
    """The rule as the docs state it, with no thought for order or memory."""
    by_name = defaultdict(lambda: defaultdict(list))
    for _, role, time, _, fields in events:
        by_name[fields["request_id"]][role].append((time, fields))
    rows, clicks_by_user = {}, Counter()
    for found in by_name.values():
        if not (shown := found["impressions"]):
            continue
        items = max((fields["items"] for _, fields in shown), key=len)
        visible = max(fields["visible"] or 3 for _, fields in shown)
        opened = [  # a plain repeat opens no window of its own
            time
            for time, fields in shown
            if any(
                all(size(other) < size(fields) for when, other in shown if when < time)
                for size in (lambda f: len(f["items"]), lambda f: f["visible"] or 3)
            )
        ]
        clicked = {
            fields["item_id"]
            for when, fields in found["clicks"]
            if any(abs(when - time) <= WINDOW for time in opened)
        }
        rewards = [int(item in clicked) for item in items]
        while len(rewards) > visible and not rewards[-1]:
            rewards.pop()
        rows |= {item: (1, reward) for item, reward in zip(items, rewards, strict=False)}
        clicks_by_user[found["responses"][0][1]["user_id"]] += sum(rewards)
    return rows, clicks_by_user


def strike(pipeline, random):
    cluster = pipeline.cluster
    joiners = [process for process in pipeline.processes if process.name == "joiner"]
    fault = random.choice(["zombie", "scale up", "scale down", "lag", "catch up", "outage"])
    cluster.down = fault == "outage"
    if fault == "zombie" and (victim := random.choice(joiners)).service:
        victim.service.reader.evict(polls=random.randint(1, 60))
    elif fault == "scale up" and len(joiners) < 4:
        pipeline.start("joiner")
    elif fault == "scale down" and len(joiners) > 1:
        random.choice(joiners).end(cleanly=False)
    elif fault == "lag":
        role = random.choice(["impressions", "clicks", "responses", "observations", "forwarded"])
        cluster.lagging.add(Partition(pipeline.topic(role), random.randrange(PARTITIONS)))
    elif fault == "catch up" and random.random() < 0.5:
        cluster.lagging.clear()


def storm(pipeline, events, random):
    cluster, start = pipeline.cluster, pipeline.cluster.now
    for name in ("joiner", "joiner", "updater"):
        pipeline.start(name)
    cluster.crash_chance = random.choice([0.001, 0.004, 0.01])
    cluster.failure_chance = 0.03
    for sent, role, happened, partition, fields in events:
        while cluster.now < start + 2 * WINDOW + sent:
            pipeline.run(0.25, step=0.25)
            if random.random() < 0.06:
                strike(pipeline, random)
        pipeline.send(role, partition, timestamp=start + 2 * WINDOW + happened, **fields)
    cluster.crash_chance = cluster.failure_chance = 0
    cluster.down, cluster.lagging = False, set()
    pipeline.run(40)
    pipeline.settle()


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", SEEDS)
def test_rows_learned_equal_a_batch_join_whatever_fails(tmp_path, seed, policy):
    random = Random(seed)
    events = script(random)
    pipeline = Pipeline(
        tmp_path,
        seed,
        PARTITIONS,
        policy__name=policy,
        update__rows=200,
        join__horizon=2 * HORIZON,
        join__wait=random.choice([1, 10]),
    )

    storm(pipeline, events, random)

    rows, clicks_by_user = batch_join(events)
    assert pipeline.learned() == rows
    profiles = pipeline.store.latest().profiles
    assert {user: profile.clicks for user, profile in profiles.items()} == clicks_by_user
    assert any(emission.before for emission in pipeline.emissions())
    assert pipeline.cluster.crashes > 0


def test_without_transactions_the_same_storm_gives_other_rows(tmp_path):
    pipeline, events = Pipeline(tmp_path, 0, PARTITIONS), script(Random(0))
    pipeline.cluster.atomic = False

    storm(pipeline, events, Random(0))

    assert pipeline.learned() != batch_join(events)[0]


def test_record_that_is_written_twice_is_learned_once(pipeline):
    pipeline.start("joiner")
    updater = pipeline.start("updater")
    pipeline.show("a")
    pipeline.settle()

    for record in pipeline.cluster.values(pipeline.topic("observations")):
        pipeline.cluster.append(pipeline.topic("observations"), 0, record)
    pipeline.settle()

    assert pipeline.learned() == {f"a/{slot}": (1, 0) for slot in (1, 2, 3)}
    assert updater.metric("carousel_repeated_observations_total") == 1


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(5))
def test_every_request_is_answered_and_versions_only_rise_whatever_fails(tmp_path, seed, policy):
    pipeline = Pipeline(tmp_path, seed, PARTITIONS, policy__name=policy)
    pipeline.send("items", item_id="a", active=True)
    for name in ("ranker", "ranker", "joiner", "updater"):
        pipeline.start(name)
    pipeline.cluster.crash_chance, pipeline.cluster.failure_chance = 0.005, 0.03

    for number in range(200):
        pipeline.send("requests", request_id=f"q{number}", user_id="u")
        pipeline.show(f"r{number}", clicks=[1])
        pipeline.run(0.5)
    pipeline.cluster.crash_chance = pipeline.cluster.failure_chance = 0
    pipeline.run(10)

    responses = pipeline.messages("responses")
    assert {response["request_id"] for response in responses} == {f"q{n}" for n in range(200)}
    assert all(response["items"] == ["a"] for response in responses)
    for log in pipeline.cluster.logs(pipeline.topic("responses")):
        versions = [response["model_version"] for response in responses[: len(log.entries)]]
        responses = responses[len(log.entries) :]
        assert versions == sorted(versions)
        assert versions[-1] > 0
