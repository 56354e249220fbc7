"""What junk features and attributes can take, and how it is won back."""

import numpy as np
import pytest

from stream import Recommender
from stream.core.observation import Observation
from stream.core.user_context import pack
from tests.core.learn.test_attributes import firsts, learner, meet, stocked, teach
from tests.policies.lists import take

JUNK = {f"junk{n}": "x" for n in range(140)}


def send(taught, *groups):
    """Each group is a number of carousels and the length of their features."""
    lengths = [length for count, length in groups for _ in range(count)]
    take(
        taught, [Observation("r", 0, ["a"], [], 1, features=pack([1] * n or None)) for n in lengths]
    )
    return taught.layout.width


def shop(items=862):
    taught = learner()
    for item in range(items):
        taught.items.set_active(str(item), True)
    return taught


@pytest.mark.parametrize("items", [0, 862])
def test_one_carousel_does_not_set_a_great_width_even_if_it_comes_first(items):
    assert send(shop(items), (1, 1024)) == 0


def test_one_carousel_among_others_sets_no_width():
    assert send(shop(), (1, 8), (300, 0)) == 0


def test_a_new_model_takes_a_few_features_at_once():
    assert send(shop(), (1, 8)) == 8


def test_features_that_come_later_get_only_the_room_of_attributes():
    taught = shop()
    send(taught, (2000, 0))

    assert send(taught, (500, 1024)) == 0  # 862 × 1,025² is over 10⁸
    assert ("feature", "features") in taught.model().capped
    assert send(taught, (500, 20)) == 20


def test_a_length_that_hardly_comes_again_is_given_up_and_an_outage_is_no_reason():
    taught = learner()
    send(taught, (400, 2))
    send(taught, (400, 2), (200, 30))
    assert send(taught, (30, 30)) == 30

    assert send(taught, (14_000, 0)) == 30
    assert send(taught, (2_000, 0)) == 2  # the 30 since then are now under 0.2%


@pytest.mark.parametrize("name", ["logistic-ts", "lin-ts", "ts-lin-naive"])
def test_a_real_attribute_wins_a_column_back_from_junk(name, tmp_path):
    made = stocked({"policy.name": name})
    made.learn([{"request_id": f"j{n}", "items": ["a"], "attributes": JUNK} for n in range(12)])
    assert made._models.default.layout.width == 128
    made.save(tmp_path / "model")
    made = Recommender.load(tmp_path / "model", seed=0)

    def describe(kind):
        return {"attributes": {"device": ("tv", "phone")[kind]}}

    teach(made, describe, 2000)

    assert made._models.default.layout.width == 128 and firsts(made, describe) == "ab"
    assert ("user", "device") not in made._models.default.model().capped


def test_a_value_wins_a_column_from_junk_values_of_its_own_attribute():
    taught = learner()
    meet(taught, [{"device": [f"junk{n}" for n in range(40)], "os": "ios"}] * 12)

    meet(taught, [{"device": "tv"}] * 67)
    assert "tv" not in [column.value for column in taught.columns.columns]
    meet(taught, [{"device": "tv"}])  # 4 × 12 + 20

    values = [column.value for column in taught.columns.columns]
    assert len(values) == 33 and "tv" in values and "ios" in values


def test_junk_cannot_take_a_column_that_is_in_use_however_many_values_it_has():
    taught = learner(attributes__user_columns=1)
    meet(taught, [{"os": "ios"}] * 100)

    for batch in range(3):
        meet(taught, [{f"junk{batch}-{n}": ["x"] * 5 for n in range(900)}] * 101)

    assert [column.name for column in taught.columns.columns] == ["os"]


def test_an_items_sentinel_is_missing():
    taught = learner()
    for item, price in enumerate([*range(10, 50), -999, -999]):
        taught.items.set_active(str(item), True, {"price": float(price)})
    taught.model()

    prices = taught.layout.item_columns[:, 0]
    assert (prices[-2:] == 0).all() and (np.diff(prices[:-2]) > 0).all()
