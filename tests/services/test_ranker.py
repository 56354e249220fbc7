"""What an app gets for a request, on the cluster in memory."""

import gc
import tracemalloc
from collections import Counter
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from stream.core.learn import Learner
from stream.core.observation import Observation
from stream.core.profiles import Profile
from stream.core.user_context import pack
from stream.wire import profiles, snapshots
from tests.memory.pipeline import Pipeline
from tests.services.steps import answer

ITEMS = list("abcdefghij")


@pytest.fixture
def pipeline(tmp_path):
    pipeline = Pipeline(
        tmp_path, policy__name="logistic-ts", policy__feedback="prefix", xquad__kind="off"
    )
    for item_id in ITEMS:
        pipeline.send("items", item_id=item_id, active=True)
    return pipeline


def taught(pipeline):
    """Users with a positive first feature click a, the others b; nobody clicks the rest."""
    learner = Learner(pipeline.settings.learner, seed=0)
    seen = [
        Observation("", 0, ITEMS, [int(x < 0)], 10, features=pack([x, y]))
        for x in (-1, 1)
        for y in np.linspace(-1, 1, 200)
    ]
    learner.learn(learner.encode(seen))
    return learner


def publish(pipeline, learner, version, damage=lambda chunk: chunk):
    for key, chunk in snapshots.encode(
        snapshots.Snapshot.of({"default": learner.model()}, version, 0), version % 2
    ):
        pipeline.cluster.append(pipeline.topic("snapshots"), 0, damage(chunk), key)


def test_before_any_snapshot_the_prior_serves_every_item_alike(pipeline):
    pipeline.start("ranker")
    for number in range(2000):
        pipeline.send("requests", request_id=number, user_id="u", size=1)
    pipeline.run(20)

    responses = pipeline.messages("responses")
    firsts = Counter(response["items"][0] for response in responses)
    assert {response["model_version"] for response in responses} == {0}
    assert all(abs(firsts[item] - 200) < 90 for item in ITEMS)  # the deviation is 13.4


def test_request_is_served_by_its_features_which_come_back_for_the_joiner(pipeline):
    publish(pipeline, taught(pipeline), 1)
    pipeline.start("ranker")

    response = answer(pipeline, request_id=7, features=[-1, 0.25], segment="s", size=1)

    assert response == {
        "request_id": "7",
        "user_id": "u",
        "items": ["b"],
        "policy": "logistic-ts",
        "model_version": 1,
        "timestamp": response["timestamp"],
        "features": [-1, 0.25],
        "segment": "s",
    }
    assert response["timestamp"].startswith("2023-11-14T22:")
    assert answer(pipeline, features=[1, 0], size=1)["items"] == ["a"]


@pytest.mark.parametrize(
    "features",
    ["[1]", "[1, 2, 3]", "[NaN, 0]", "[null, 0]", "[1e999, 0]", "[1e30, 0]", "[1e300, 0]"],
)
def test_unsound_features_are_served_as_the_average_user_and_not_passed_on(pipeline, features):
    pipeline.set(policy__features=2)
    publish(pipeline, taught(pipeline), 1)
    ranker = pipeline.start("ranker")

    message = f'{{"request_id": "r", "user_id": "u", "size": 2, "features": {features}}}'
    response = answer(pipeline, message.encode())

    assert sorted(response["items"]) == ["a", "b"]
    assert "features" not in response
    assert ranker.metric("carousel_bad_features_total") == 1


@pytest.mark.parametrize(
    "start",
    [
        '{"features": [-1.0e0, 0.250]',
        '{"features": [\r\n-1,\n0.25]',
        '{"features": [-1,' + " " * 50_000 + "0.25]",
        '{"features": [7, 7], "features": [-1, 0.25]',
        '\0\0\0\0\1{"features": [-1, 0.25]',
        '\ufeff{"features": [-1, 0.25]',
    ],
    ids=["exponent", "lines", "padding", "twice", "registry", "mark"],
)
def test_features_come_back_on_one_short_line_however_they_were_written(pipeline, start):
    pipeline.start("ranker")

    response = answer(pipeline, (start + ', "request_id": "r"}').encode())

    assert response["features"] == [-1, 0.25]
    (written,) = pipeline.cluster.values(pipeline.topic("responses"))
    assert len(written) < 300
    assert len(written.splitlines()) == 1


def test_user_without_features_is_found_in_the_users_file(pipeline, tmp_path):
    (tmp_path / "users.csv").write_text("user_id,segment,dim_0,dim_1\n007,s,-1,0.5\n")
    pipeline.set(users__file=str(tmp_path / "users.csv"))
    publish(pipeline, taught(pipeline), 1)
    pipeline.start("ranker")

    known, unknown = (answer(pipeline, user_id=name, size=2) for name in ("007", "7"))

    assert (known["items"][0], known["features"], known["segment"]) == ("b", [-1, 0.5], "s")
    assert sorted(unknown["items"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "served"),
    [
        ({}, ITEMS),
        ({"size": 0}, []),
        ({"candidates": []}, []),
        ({"candidates": ["c", "unknown", "d", "c"]}, ["c", "d"]),
        ({"candidates": ["a", "b"], "exclude": ["a"]}, ["b"]),
        ({"exclude": ITEMS[1:], "candidates": None}, ["a"]),
    ],
)
def test_short_list_is_a_valid_answer(pipeline, fields, served):
    publish(pipeline, taught(pipeline), 1)
    pipeline.start("ranker")

    assert sorted(answer(pipeline, **fields)["items"]) == served


def test_catalogue_changes_take_effect_with_no_updater(pipeline):
    publish(pipeline, taught(pipeline), 1)
    pipeline.start("ranker")

    pipeline.send("items", item_id="a", active=False)
    pipeline.cluster.append(pipeline.topic("items"), 0, None, key=b"b")
    pipeline.send("items", item_id="new", active=True)

    assert sorted(answer(pipeline)["items"]) == [*ITEMS[2:], "new"]


def test_corrupt_or_older_snapshot_is_passed_over(pipeline):
    learner = taught(pipeline)
    publish(pipeline, learner, 5)
    pipeline.start("ranker")

    publish(pipeline, learner, 6, damage=lambda chunk: chunk[:-1])
    publish(pipeline, learner, 4)
    assert answer(pipeline)["model_version"] == 5
    publish(pipeline, learner, 7)
    assert answer(pipeline)["model_version"] == 7


def test_profile_sets_the_tail_preference_unless_the_request_does(pipeline):
    pipeline.set(xquad__kind="smooth", xquad__lambda=1)
    publish(pipeline, taught(pipeline), 1)
    pipeline.cluster.append(pipeline.topic("profiles"), 0, profiles.encode(Profile(9, 9)), b"fan")
    pipeline.start("ranker")

    def opens_with_head(**fields):
        return answer(pipeline, size=1, **fields)["items"][0] in "ab"

    assert opens_with_head(user_id="stranger")
    assert not opens_with_head(user_id="fan")
    assert opens_with_head(user_id="fan", tail_preference=0)


def test_bad_request_whose_id_can_be_read_gets_an_error(pipeline):
    pipeline.start("ranker")
    pipeline.cluster.append(pipeline.topic("requests"), 0, b"{")

    response = answer(pipeline, request_id=5, size="big", reply_to={"topic": "carousel.replies"})

    assert response["request_id"] == "5"
    assert response["error"]["code"] == "invalid"
    assert "size" in response["error"]["message"]
    assert pipeline.messages("replies") == [response]
    assert pipeline.reasons() == ["malformed", "invalid"]


def test_response_keeps_the_key_and_headers_and_is_copied_to_reply_to(pipeline):
    pipeline.cluster.create("web.7", 3)
    pipeline.set(rank__reply_topics="web.*")
    pipeline.start("ranker")

    answer(
        pipeline, key=b"k", headers=[("trace", b"t")], reply_to={"topic": "web.7", "partition": 2}
    )

    (sent,) = pipeline.cluster.logs(pipeline.topic("responses"))[0].entries
    (copy,) = pipeline.cluster.logs("web.7")[2].entries
    assert sent[1:] == copy[1:]
    assert (sent[1], sent[3]) == (b"k", [("trace", b"t")])


@pytest.mark.parametrize(
    "reply_to",
    [
        {"topic": "payments"},
        {"topic": "carousel.clicks"},
        {"topic": "carousel.gone"},
        {"topic": "carousel.replies", "partition": 4},
    ],
)
def test_reply_to_that_is_not_allowed_or_not_there_gets_an_error(pipeline, reply_to):
    pipeline.cluster.create("payments", 1)
    pipeline.set(rank__reply_topics="carousel.*")
    pipeline.start("ranker")

    assert answer(pipeline, reply_to=reply_to)["error"]["code"] == "bad_reply_to"
    assert pipeline.cluster.values("payments") == pipeline.messages("clicks") == []


def growth(pipeline, work, before, after):
    """Bytes by which live memory grows from round `before` to round `after`."""
    sizes = []
    tracemalloc.start()
    try:
        for number in range(1, after + 1):
            work(number)
            for _, logs in pipeline.cluster.topics.values():  # the cluster's memory is not ours
                for log in logs:
                    log.entries[:] = [None] * len(log.entries)
            if number in (before, after):
                gc.collect()
                sizes.append(
                    tracemalloc.take_snapshot().filter_traces(
                        [tracemalloc.Filter(False, "*/tests/*")]
                    )
                )
    finally:
        tracemalloc.stop()
    return sum(line.size_diff for line in sizes[1].compare_to(sizes[0], "filename"))


def drain(pipeline, ranker):
    while any(ranker.service.loader.reader.lags().values()) or any(
        ranker.service.reader.lags().values()
    ):
        pipeline.run(1, step=1)


def test_memory_stays_flat_over_500_snapshot_swaps(pipeline):
    learner, ranker = taught(pipeline), pipeline.start("ranker")

    def swap(version):
        publish(pipeline, learner, version)
        pipeline.send("requests", request_id=version, user_id="u", features=[1, 0])
        drain(pipeline, ranker)

    assert growth(pipeline, swap, 100, 600) < 100_000  # 200 bytes a swap; a model has thousands
    assert ranker.metric("carousel_snapshot_version") == 600


def test_memory_stays_flat_over_ten_times_the_users_that_are_kept(pipeline):
    pipeline.set(xquad__profiles=500)
    ranker = pipeline.start("ranker")

    def crowd(number):
        for user in range(500 * number, 500 * (number + 1)):
            record = profiles.encode(Profile(1, 2))
            pipeline.cluster.append(pipeline.topic("profiles"), 0, record, str(user).encode())
            pipeline.send("requests", request_id=user, user_id=user)
        drain(pipeline, ranker)

    assert growth(pipeline, crowd, 2, 12) < 150_000  # 30 bytes a user; a profile has about 200
    assert len(ranker.service.loader.profiles.by_user) == 500


def test_answers_go_on_while_the_broker_is_slow_to_describe_topics(pipeline):
    ranker, asked = pipeline.start("ranker"), []
    context = ranker.loop.context
    at_once = context.background
    context.background = SimpleNamespace(
        submit=lambda *call: asked.append((future := Future(), call)) or future
    )
    reply_to = {"topic": pipeline.topic("replies"), "partition": 1}

    pipeline.send("requests", request_id="waits", user_id="u", reply_to=reply_to)
    assert answer(pipeline, request_id="passes")["request_id"] == "passes"
    assert [
        commit.offset for commit in pipeline.cluster.groups["carousel.ranker"].commits.values()
    ] == [0]

    for future, call in asked:
        future.set_result(at_once.submit(*call).result())
    pipeline.run(1)
    assert [reply["request_id"] for reply in pipeline.messages("replies")] == ["waits"]
