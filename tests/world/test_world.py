from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logit

from stream.batch import EMPTY
from stream.world import (
    TableWorld,
    World,
    best_fixed_list,
    browse,
    expected_clicks,
    reference_world,
    shop_world,
    small_world,
    value,
)
from tests.policies.lists import users


def test_chances_and_values_by_hand():
    world = World(users([[0], [1]]), ["a", "b"], np.array([[0, 0], [logit(0.2), 0]]))
    chances = world.chances(np.array([1, 0]), np.array([[1, 0], [1, EMPTY]]))
    np.testing.assert_allclose(chances, [[0.2, 0.5], [0.5, 0]], rtol=1e-6)
    np.testing.assert_allclose(value(chances, "any-click"), [0.6, 0.5], rtol=1e-6)
    np.testing.assert_allclose(value(chances, "sum"), [0.7, 0.5], rtol=1e-6)


@pytest.mark.parametrize("reward", ["any-click", "sum"])
def test_no_list_beats_the_best(reward):
    world, lists = small_world(), np.array(list(combinations(range(20), 3)))
    rows = np.array([7, 0, 7, 4999])
    wanted = [value(world.chances(np.full(len(lists), row), lists), reward).max() for row in rows]
    np.testing.assert_allclose(world.best(rows, 3, reward), wanted, rtol=1e-6)
    np.testing.assert_array_equal(world.best(rows, 25, reward), world.best(rows, 20, reward))


@pytest.mark.parametrize("seed", [0, 1])
def test_the_reference_world_has_click_rates_like_deezers(seed):
    world, rows = reference_world(seed), np.arange(4000)
    lists = np.random.default_rng(0).integers(862, size=(4000, 12))
    assert world.weights.shape == (862, 97) and len(set(world.users.segments)) == 100
    assert value(world.chances(rows, lists), "any-click").mean() == pytest.approx(0.09, abs=0.01)
    assert world.best(rows, 12, "any-click").mean() == pytest.approx(0.74, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "rates"),
    [("first-click", [0.5, 0.25, 0.125, 0.0625]), ("swipe", [0.5, 0.5, 0.4, 0.32])],
)
def test_each_slot_is_clicked_as_the_browsing_model_says(kind, rates):
    clicks = browse(kind, np.full((50_000, 4), 0.5), 2, np.random.default_rng(0))
    np.testing.assert_allclose(clicks.mean(axis=0), rates, atol=0.01)


@pytest.mark.parametrize("kind", ["first-click", "swipe", "fading"])
def test_expected_clicks_are_the_mean_of_browsing(kind):
    chances = np.tile([0.1, 0.5, 0.3, 0.9, 0.6], (50_000, 1))
    clicks = browse(kind, chances, 3, np.random.default_rng(0)).sum(axis=1).mean()
    assert expected_clicks(kind, chances[:1], 3)[0] == pytest.approx(clicks, abs=0.015)


def test_fading_attention_by_hand():
    np.testing.assert_allclose(
        expected_clicks("fading", np.eye(5), 3), [1, 0.7, 0.5, 0.5 * 0.25, 0.5 * 0.25 * 0.7]
    )


def test_the_best_fixed_list_follows_the_catalogue_and_the_browsing():
    table = csr_array([[0.8, 0.7, 0], [0, 0, 0.5]])
    world = TableWorld(users([[0], [1]]), ["a", "b"], ["x", "y", "z"], table)
    # Where a click ends the visit, z wins over y by pleasing the other user.
    assert best_fixed_list(world, 1, 2, 2, "first-click", "sum") == pytest.approx((0.65, 0.65))
    assert best_fixed_list(world, 1, 2, 2, "fading", "sum") == pytest.approx((0.645, 0.75))
    world.rounds[0] = 1, 1
    assert best_fixed_list(world, 2, 1, 1, "swipe", "sum").expected_clicks == pytest.approx(0.375)


def test_the_shop_has_the_stated_shape():
    world = shop_world()
    logits = logit(world.all_chances(np.arange(300)) / 0.3)
    assert logits.shape == (300, 3000) and len(world.users) == 4000
    assert logits.mean() == pytest.approx(-4.55, abs=0.35)
    assert logits.std() == pytest.approx(np.sqrt(0.6**2 + 0.5**2 + 4 * 0.3**2), abs=0.12)
    assert len({item["category"] for item in world.item_attributes}) == 20
    values = zip(*(user.values() for user in world.user_attributes), strict=True)
    assert [len(set(each)) for each in values] == [5, 3, 4, 2]
