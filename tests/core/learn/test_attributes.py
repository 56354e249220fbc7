"""Which attributes get columns, what goes into them, and that adding one loses nothing."""

import numpy as np
import pytest

from stream import Recommender, config, policies
from stream.core.columns import Column, Encoder
from stream.core.learn import Learner
from stream.core.observation import Observation
from stream.core.user_context import pack
from tests.policies.lists import take

NAN = np.nan
GREEDY = {"xquad.kind": "off", "policy.exploration": 0}


def learner(**settings):
    return Learner(config.load({k.replace("__", "."): v for k, v in settings.items()}).learner)


def meet(taught, attributes, **fields):
    seen = [Observation("r", 0, ["a"], [], 1, attributes=each, **fields) for each in attributes]
    taught.learn(batch := taught.encode(seen))
    carousels = batch.new
    return carousels.users


def stocked(settings=None):
    made = Recommender(GREEDY | (settings or {}), seed=0)
    made.update_items({"item_id": item, "active": True} for item in "abc")
    return made


def teach(made, describe, carousels=400):
    """Users of the first kind click a, and those of the second b."""
    shown = [{"request_id": n, "items": [*"abc"], **describe(n % 2)} for n in range(carousels)]
    made.learn(shown, [{"request_id": n, "item_id": "ab"[n % 2]} for n in range(carousels)])


def firsts(made, describe):
    requests = [{"request_id": f"q{kind}", **describe(kind)} for kind in (0, 1)]
    return "".join(response.items[0] for response in made.rank(requests))


def test_a_missing_attribute_is_nan_and_another_value_is_0():
    values = [("age", None), ("os", "ios"), ("tags", "x"), ("tags", "y"), ("new", "true")]
    given = [{"age": 0.0, "os": "ios", "tags": ["y", "x", "y"], "new": True}, {"os": "tv"}, None]
    given += [{"age": "old", "os": 3.0, "tags": [], "new": False, "other": 1.0}, {"os": None}]

    matrix = Encoder([Column("user", *value) for value in values]).encode(given)

    expected = [[0, 1, 1, 1, 1], [NAN, 0, NAN, NAN, NAN], [NAN] * 5, [NAN, 0, 0, 0, 0], [NAN] * 5]
    np.testing.assert_array_equal(matrix, expected)


@pytest.mark.parametrize(
    "describe",
    [
        lambda kind: {"attributes": {"country": ["DE", "FR"][kind]}},
        lambda kind: {"attributes": {"income": [2e4, 9e4][kind], "city": None}},
        lambda kind: {"attributes": {"member": bool(kind)}},
        lambda kind: {"attributes": {"likes": [["jazz", "pop"], ["pop"]][kind]}},
        lambda kind: {"context_items": [["jazz-1", "unknown"], ["rock-1", "rock-2"]][kind]},
    ],
    ids=["category", "number", "boolean", "list", "context"],
)
def test_every_type_personalises_also_after_a_checkpoint(describe, tmp_path):
    made = stocked()
    made.update_items(
        {"item_id": f"{genre}-{n}", "active": active, "attributes": {"genre": genre}}
        for active in (True, False)
        for genre in ("jazz", "rock")
        for n in (1, 2)
    )
    teach(made, describe)
    made.save(tmp_path / "model")

    assert firsts(made, describe) == firsts(Recommender.load(tmp_path / "model"), describe) == "ab"


def test_adding_an_attribute_or_a_feature_loses_nothing():
    made = stocked()
    teach(made, lambda kind: {"features": [kind]})

    def later(kind):
        return {"features": [kind, 5], "attributes": {"device": "tv"}}

    assert firsts(made, later) == "ab"
    made.learn([{"request_id": n, "items": ["c"], **later(n % 2)} for n in range(150)])
    assert made._models.default.layout.width == 3
    assert firsts(made, later) == firsts(made, lambda kind: {"features": [kind]}) == "ab"


@pytest.mark.parametrize("smoke_test", [[1, 2], [1, 2, 3, 4, 5]])
def test_one_message_does_not_fix_the_number_of_features(smoke_test):
    made = stocked()
    made.learn([{"request_id": "test", "items": ["a"], "features": smoke_test}])

    def describe(kind):
        return {"features": [0, 0, kind]}

    made.rank({"request_id": n, **describe(n % 2)} for n in range(400))
    teach(made, lambda kind: {})  # the impressions take their responses' features

    assert firsts(made, describe) == "ab"


def test_a_stray_length_among_many_gets_no_columns():
    taught = learner()
    for length, count in ((2, 900), (1_000, 50)):
        meet(taught, [None] * count, features=pack([1.0] * length))

    assert taught.layout.width == 2


def test_a_value_earns_its_column_over_several_batches():
    taught, widths = learner(), []
    for _ in range(4):
        meet(taught, [{"os": "ios"}] * 3)
        widths.append(taught.layout.width)

    assert widths == [0, 0, 0, 1]


def test_an_attribute_with_endless_values_is_capped_and_leaves_room_for_others():
    taught = learner(attributes__user_columns=10, attributes__user_values=8)
    for batch in range(3):
        sessions = (f"{batch}/{n}" for n in range(3_000))
        meet(taught, [{"session": s, "city": str(n % 50)} for n, s in enumerate(sessions)])
    meet(taught, [{"os": "ios"}] * 100)

    names = [column.name for column in taught.columns.columns]
    assert names == ["city"] * 8 + ["os"]
    assert set(taught.model().capped) == {("user", "city"), ("user", "session")}
    assert len(taught.layout.vocabulary.usage.counts) <= 2_000 + taught.layout.width


def test_items_reach_the_policy_as_shared_values_and_robustly_scaled_numbers(monkeypatch):
    taught, described = learner(), []
    monkeypatch.setattr(taught.policy, "describe_items", described.append)
    for n, price in enumerate([10.0, 20.0, 30.0, 40.0, 1.8e9, None]):
        attributes = {"genre": "jazz" if n < 2 else f"own-{n}", "price": price}
        taught.items.set_active(str(n), True, attributes)
    taught.model()
    taught.items.set_active("0", True)
    taught.model()

    # The median is 30, and the lower median of the distances 10, 10, 20 and 1.8e9 is 10.
    prices = np.array([-20 / 14.8, -10 / 14.8, 0, 10 / 14.8, 3, 0]) / 2
    assert [column[1:] for column in taught.model().item_columns] == [
        ("price", None),
        ("genre", "jazz"),
    ]
    (columns,) = described
    np.testing.assert_allclose(columns.T, [prices, [1, 1, 0, 0, 0, 0]], rtol=1e-5)


def test_a_policy_without_the_abilities_keeps_its_width_and_its_numbering(monkeypatch):
    class Plain:
        """A policy with none of the optional abilities, which records how it is grown."""

        sizes = []  # noqa: RUF012
        state = export = dict

        def __init__(self, *_):
            pass

        def grow(self, items, width):
            self.sizes.append((items, width))

        def expect(self, users, items):
            return np.full(items.shape, 0.1)

        def update(self, users, *_):
            assert users.features.shape[1] == 1 and not np.isnan(users.features).any()

    monkeypatch.setitem(policies.POLICIES, "plain", Plain)
    taught = learner(policy__name="plain", items__retire_after=1)
    meet(taught, [{"os": "ios"}] * 50, features=pack([1.0]))
    meet(taught, [{"os": "ios"}] * 50, features=pack([1.0, 2.0]))
    for time in (10, 20, 30):
        take(taught, [Observation("r", time, ["b"], [], 1)])

    assert taught.items.ids == ["a", "b"] and Plain.sizes == sorted(Plain.sizes)
    assert taught.layout.vocabulary.capped == [("user", "os")]
