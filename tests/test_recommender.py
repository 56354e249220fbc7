"""`stream.Recommender`: the model in a process."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from stream import Recommender
from stream.errors import CarouselError
from stream.events import Click, Impression, Item, Request
from stream.files import checkpoints
from tests.memory.pipeline import Pipeline, rows

ITEMS = list("abcde")
GREEDY = {"xquad.kind": "off", "policy.exploration": 0}


def stocked(settings=GREEDY, seed=1):
    made = Recommender(settings, seed=seed)
    made.update_items({"item_id": item, "active": True} for item in ITEMS)
    return made


def lesson():
    """Users with a positive feature click a, and the others b."""
    signs = dict(enumerate([1, -1] * 100))
    shown = [
        {"request_id": n, "items": ITEMS, "visible": 5, "features": [x]} for n, x in signs.items()
    ]
    return shown, [{"request_id": n, "item_id": "ab"[x < 0]} for n, x in signs.items()]


@pytest.fixture
def taught():
    made = stocked(GREEDY | {"policy.features": 1})
    made.learn(*lesson())
    return made


def firsts(recommender):
    requests = [Request(str(x), "u", [x]) for x in (1, -1)]
    return [response.items[0] for response in recommender.rank(requests)]


def counts(recommender, tmp_path):
    recommender.save(tmp_path / "counted")
    saved = checkpoints.read(tmp_path / "counted")
    return dict(zip(saved.item_ids, saved.state["counts"].tolist(), strict=True))


def test_it_learns_what_each_user_likes(taught):
    assert firsts(taught) == ["a", "b"]


def test_a_seed_repeats_and_another_differs():
    def lists(seed):
        requests = [{"request_id": n, "user_id": n} for n in range(20)]
        return [response.items for response in stocked({}, seed).rank(requests)]

    assert lists(1) == lists(1) != lists(2)


def test_request_options_and_the_catalogue_are_obeyed(taught):
    taught.update_items([Item("a", active=False), {"item_id": 7, "active": np.True_}])
    request = {"request_id": 1, "user_id": "u", "features": np.array([1.0]), "size": np.int64(5)}

    (response,) = taught.rank([request | {"candidates": {"a", "b", "c", 7}, "exclude": ["c"]}])

    assert (response.request_id, sorted(response.items)) == ("1", ["7", "b"])
    assert taught.rank([]) == []


def test_only_the_observed_prefix_is_learned_and_repeats_count_once(tmp_path):
    made, at = stocked(), datetime(2026, 1, 1, tzinfo=UTC)
    shown = Impression("r", ITEMS, timestamp=at)
    late = {"type": "click", "request_id": "r", "item_id": "e", "timestamp": at.timestamp() + 601}

    learned = made.learn([shown, shown], [Click("r", "d"), Click("r", "d"), late])

    assert (learned.carousels, learned.clicks, learned.late_clicks) == (1, 1, 1)
    assert list(counts(made, tmp_path).values()) == [[1, 0], [1, 0], [1, 0], [1, 1], [0, 0]]


def test_impression_of_ids_alone_takes_the_features_of_its_response():
    made, (shown, clicks) = stocked(), lesson()
    made.rank(
        {"request_id": s["request_id"], "user_id": "u", "features": s.pop("features")}
        for s in shown
    )

    made.learn(shown, clicks)

    assert firsts(made) == ["a", "b"]


def test_the_users_file_gives_features_to_those_who_bring_none(tmp_path):
    (tmp_path / "users.csv").write_text("user_id,dim_0\nminus,-1\n")
    made = stocked(GREEDY | {"users.file": tmp_path / "users.csv"})
    made.learn(*lesson())

    (response,) = made.rank([{"request_id": 1, "user_id": "minus"}])

    assert (response.items[0], response.features) == ("b", [-1])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"features": [1, 2]}, r"requests\[1\]: there are 2 features, and the model has 1"),
        ({"features": [float("nan")]}, r"requests\[1\]: a feature is not finite"),
        ({"features": [1e39]}, "not finite"),
        ({"features": {0: 0.5}}, "features: expected a flat list of numbers, not a dict"),
        ({"features": np.ones((1, 1))}, "flat list"),
        ({"feature": [1]}, "cannot have 'feature'. Did you mean features"),
        ({"size": -1}, "size"),
        ({"exclude": "a"}, "exclude: expected a list of ids"),
        ({"request_id": None}, "request_id"),
    ],
)
def test_a_wrong_request_is_named(taught, fields, message):
    good = {"request_id": "1", "user_id": "u"}
    with pytest.raises(CarouselError, match=message):
        taught.rank([good, good | fields])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.rank({"request_id": "1"}), "requests must be a list, not a dict"),
        (lambda r: r.rank(["u"]), r"requests\[0\] must be a dict or events.Request"),
        (lambda r: r.rank([Request("1", "u", size=-1)]), "size"),
        (lambda r: r.update_items(["a"]), r"items\[0\] must be a dict or events.Item"),
        (lambda r: r.update_items([Item("z", True), {"item_id": "y"}]), r"items\[1\].*active"),
        (lambda r: r.learn([Click("r", "a")], []), r"impressions\[0\]"),
        (lambda r: r.learn([Impression("r", ["a"], features=[1, 2])]), "2 features"),
        (lambda r: r.learn([Impression("r", ["a"])], [Click("q", "a")]), "no impression has"),
        (lambda r: r.learn([Impression("r", ["a"])], [Click("r", "b")]), r"clicks\[0\].*'b'"),
        (lambda r: r.save(None), "named by a path"),
        (lambda r: r.save("nowhere/model"), "there is no folder"),
        (lambda r: Recommender({"xquad.knd": "off"}), "Did you mean xquad.kind"),
        (lambda r: Recommender("off"), "settings must be a dict"),
        (lambda r: Recommender({"policy.name": "best"}), "not a policy"),
        (lambda r: Recommender(seed=-1), "seed cannot be -1"),
        (lambda r: Recommender.load("nowhere"), "nowhere: No such file"),
        (lambda r: Recommender.load(__file__), "not a whole checkpoint"),
    ],
)
def test_a_wrong_call_is_named_and_changes_nothing(taught, call, message, tmp_path):
    before = counts(taught, tmp_path)
    with pytest.raises(CarouselError, match=message):
        call(taught)
    assert counts(taught, tmp_path) == before


def test_a_saved_model_keeps_its_settings_unless_they_are_overridden(tmp_path):
    made = stocked(GREEDY | {"policy.name": "lin-ucb", "rank.size": 2})
    made.learn(*lesson())
    made.save(tmp_path / "model")
    request = [Request("1", "u", [-1])]

    (same,) = Recommender.load(tmp_path / "model").rank(request)
    (shorter,) = Recommender.load(str(tmp_path / "model"), {"rank.size": 1}).rank(request)

    assert (same.policy, len(same.items), shorter.items) == ("lin-ucb", 2, ["b"])


def test_a_checkpoint_of_the_first_release_loads():
    loaded = Recommender.load(Path(__file__).parent / "wire/format-1/checkpoint", GREEDY)

    responses = loaded.rank([Request("1", "even", [1, 1]), Request("2", "odd", [-1, 1])])

    assert [response.items for response in responses] == [["a", "b"], ["b", "a"]]


def test_it_ranks_from_the_updaters_checkpoint_as_the_live_ranker_does(tmp_path):
    pipeline = Pipeline(tmp_path, policy__name="logistic-ucb", rank__size=4, xquad__lambda=0.6)
    for item in ITEMS:
        pipeline.send("items", item_id=item, active=True)
    random = np.random.default_rng(0)
    for n in range(300):
        items, x = random.permutation(ITEMS).tolist(), random.normal()
        pipeline.send("impressions", request_id=n, items=items, features=[x], user_id=n % 3)
        pipeline.send("clicks", request_id=n, item_id=random.choice(ITEMS[: 2 + 2 * (x > 0)]))
    for service in ("joiner", "updater", "ranker"):
        pipeline.start(service)
    pipeline.settle()
    requests = [{"request_id": f"q{n}", "user_id": n, "features": [n - 2.5]} for n in range(6)]
    for request in requests:
        pipeline.send("requests", **request)
    pipeline.run(10)

    ours = Recommender.load(pipeline.store.folder).rank(requests)

    live = [(r["items"], r["model_version"]) for r in pipeline.messages("responses")]
    assert [(r.items, r.model_version) for r in ours] == live
    assert len({json.dumps(items) for items, _ in live}) > 1


def test_the_updater_goes_on_from_a_saved_model(tmp_path):
    made, pipeline = Recommender({"policy.name": "random"}), Pipeline(tmp_path)
    made.learn([Impression("a", ["a/1"])], [Click("a", "a/1")])
    made.save(tmp_path / "model")

    pipeline.start("joiner")
    pipeline.start("updater", restore=str(tmp_path / "model"))
    pipeline.show("b")
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="000")
