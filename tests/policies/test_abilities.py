"""The optional abilities, for every built-in policy."""

import numpy as np
import pytest

from stream import policies
from stream.policies.counting import Counting
from stream.policies.protocol import Correctable, Retirable, Rows, Selective, Widenable
from tests.policies.lists import expected, nobody, policy, scores, teach, users

every_policy = pytest.mark.parametrize("name", policies.POLICIES)
COUNTING = [name for name in policies.POLICIES if isinstance(policy(name, 0), Counting)]


def rows(clicks, weights):
    return Rows(np.array(clicks, bool), np.array(weights, float), np.zeros(np.shape(clicks), bool))


def trained(name):
    """Four items, clicked ever less, and by users of either sign in turn."""
    rng, taught = np.random.default_rng(0), policy(name, 4, 2, clusters=2)
    for _ in range(3):
        who = users(rng.normal(size=(500, 2)), rng.integers(1, 3, 500))
        chances = [0.4, 0.3, 0.2, 0.1] * (1 + 0.5 * np.sign(who.features[:, :1]) * [1, -1, 1, -1])
        teach(taught, who, [range(4)] * 500, rng.random((500, 4)) < chances)
    return taught, who[:5]


@every_policy
def test_has_the_abilities(name):
    made = policy(name, 1)
    assert all(isinstance(made, ability) for ability in (Correctable, Widenable, Retirable))
    assert isinstance(made.scorer(made.export()), Selective)


@pytest.mark.parametrize("name", COUNTING)
def test_corrected_counts_are_those_of_learning_the_truth(name):
    rng, late, punctual = np.random.default_rng(0), policy(name, 3), policy(name, 3)
    who, items = nobody(50, rng.integers(3, size=50)), np.tile([0, 1, 2], (50, 1))
    before, after = (rows(rng.random((50, 3)) < 0.3, rng.random((50, 3))) for _ in range(2))
    late.update(who, items, *before)
    late.correct(who, items, before, after)
    punctual.update(who, items, *after)
    for key, array in punctual.state().items():
        np.testing.assert_allclose(late.state()[key], array, atol=1e-12, err_msg=key)


@every_policy
def test_late_clicks_raise_an_item_and_withdrawing_them_lowers_it(name):
    taught, who, items = policy(name, 2), nobody(1000), np.tile([0, 1], (1000, 1))
    first = np.arange(1000)[:, None] % 10 == [0, 0]
    teach(taught, who, items, first)
    skipped, clicked = rows([[0, 0]] * 50, [[1, 1]] * 50), rows([[1, 0]] * 50, [[1, 1]] * 50)
    taught.correct(who[:50], items[:50], skipped, clicked)
    np.testing.assert_allclose(expected(taught, who[:1]), [[0.15, 0.1]], atol=0.02)
    taught.correct(who[:50], items[:50], clicked, rows([[1, 0]] * 50, [[0, 0]] * 50))
    np.testing.assert_allclose(expected(taught, who[:1]), [[0.105, 0.105]], atol=0.02)


@every_policy
def test_widening_loses_nothing(name):
    taught, who = trained(name)
    before = expected(taught, who)
    taught.widen(np.array([True, False]))
    taught.grow(4, 4)
    wider = users(np.column_stack([who.features, [[0, np.nan]] * 5]), who.segments)
    np.testing.assert_allclose(expected(taught, wider), before, atol=2e-3)


@pytest.mark.parametrize("name", ["logistic-ts", "lin-ts", "logistic-ts-fixed", "ts-lin-naive"])
def test_a_new_column_is_learned(name):
    (taught, _), rng = trained(name), np.random.default_rng(1)
    taught.widen(np.array([True]))
    taught.grow(4, 3)
    for _ in range(4):
        who = users(np.column_stack([np.zeros((500, 2)), rng.random(500) < 0.5]))
        teach(taught, who, [[3]] * 500, rng.random((500, 1)) < 0.1 + 0.4 * who.features[:, 2:])
    chances = expected(taught, users([[0, 0, 0], [0, 0, 1]]))[:, 3]
    np.testing.assert_allclose(chances, [0.1, 0.5], atol=0.06)


@every_policy
def test_kept_items_are_renumbered(name):
    taught, who = trained(name)
    before = expected(taught, who)
    taught.keep_items(np.array([3, 0]))
    taught.grow(2, 2)
    np.testing.assert_allclose(expected(taught, who), before[:, [3, 0]], atol=2e-3)


@every_policy
def test_a_subset_scores_as_the_whole_does(name):
    taught, who = trained(name)
    chosen = taught.scorer(taught.export()).subset(np.array([2, 0]))
    np.testing.assert_allclose(chosen.expect(who), expected(taught, who)[:, [2, 0]], rtol=1e-5)
    drawn, whole = chosen.score(who, np.random.default_rng(0)), scores(taught, who)
    assert drawn.mean.shape == (5, 2)
    if whole.variance is not None:
        np.testing.assert_allclose(drawn.variance, whole.variance[:, [2, 0]], rtol=1e-5)


@pytest.mark.parametrize("name", ["logistic-ts", "lin-ts"])
def test_a_new_item_starts_from_its_kind(name):
    rng, taught, kinds = np.random.default_rng(0), policy(name, 40), np.arange(42) % 2
    taught.describe_items(np.eye(2)[kinds[:40]])
    for _ in range(5):
        clicks = rng.random((300, 40)) < np.array([0.3, 0.05])[kinds[:40]]
        teach(taught, nobody(300), [range(40)] * 300, clicks)
    taught.grow(42, 0)
    taught.describe_items(np.eye(2)[kinds])
    np.testing.assert_allclose(expected(taught, nobody(1))[0, 40:], [0.3, 0.05], atol=0.03)


@pytest.mark.parametrize("name", sorted(policies.POLICIES.keys() - COUNTING))
def test_giving_up_a_column_that_taught_nothing_changes_no_chance(name):
    rng, wide = np.random.default_rng(0), policy(name, 2, 3)
    who = users(rng.normal(size=(2000, 3)) * [1, 0, 1])
    teach(
        wide, who, [[0, 1]] * 2000, rng.random((2000, 2)) < 0.3 + 0.2 * (who.features[:, ::2] > 0)
    )
    before = expected(wide, who[:5])

    wide.keep_columns(np.array([0, 2]))

    np.testing.assert_allclose(expected(wide, users(who.features[:5, ::2])), before, atol=2e-3)
