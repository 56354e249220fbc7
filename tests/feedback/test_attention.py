import numpy as np
import pytest

from stream.batch import EMPTY
from stream.core.learn import Batch
from stream.feedback import Attention
from stream.world import browse
from tests.policies.lists import carousels, expected, learner, nobody


def fitted(kind, error=1.0):
    rng, rule = np.random.default_rng(0), Attention()
    chances = rng.uniform(0.02, 0.2, (100_000, 6))
    batch = carousels(np.zeros(chances.shape, int), browse(kind, chances, 3, rng))
    return rule, batch, rule.weights(batch, error * chances)


@pytest.mark.parametrize("error", [1, 3])
def test_finds_how_attention_fades_however_far_off_the_policys_rate_is(error):
    wanted = [1, 0.7, 0.5, 0.125, 0.125 * 0.7, 0.125 * 0.49]
    np.testing.assert_allclose(fitted("fading", error)[0].by_slot(), wanted, atol=0.015)


def test_learns_that_users_leave_at_a_click_and_read_on_without_one():
    _, batch, weights = fitted("first-click")
    truly_seen = batch.clicks.cumsum(axis=1) - batch.clicks == 0
    assert np.abs(weights - truly_seen).mean() < 0.03


def test_a_skip_weighs_the_chance_that_it_was_looked_at():
    rule = fitted("fading")[0]
    batch = carousels([[0, 0, 0, EMPTY]], [[0, 0, 1, 0]])
    look = rule.by_slot()[1]
    wanted = [1, look * 0.5 / (look * 0.5 + 1 - look), 1, 0]  # by Bayes' rule
    np.testing.assert_allclose(rule.seen(batch, np.full((1, 4), 0.5)), [wanted])


def test_equal_items_in_unequal_slots_come_out_equal():
    """Items 0 and 1 keep their slots, and the other two show what those are worth."""
    rng, taught = np.random.default_rng(0), learner(4, feedback="attention")
    lists = np.tile([[0, 2, 3], [0, 3, 2], [2, 3, 1], [3, 2, 1]], (1_000, 1))
    for _ in range(20):
        batch = carousels(lists, browse("fading", np.full(lists.shape, 0.1), 3, rng))
        taught.learn(Batch(batch))
    np.testing.assert_allclose(expected(taught.policy, batch.users[:1]), 0.1, rtol=0.1)
    np.testing.assert_allclose(taught.model().attention, [1, 0.7, 0.5], rtol=0.1)


@pytest.mark.parametrize("rule", ["attention", "examination"])
@pytest.mark.parametrize("batches", [1, 10])
def test_skips_beside_an_item_that_is_always_clicked_are_not_explained_away(batches, rule):
    rng, taught = np.random.default_rng(0), learner(20, feedback=rule)
    for _ in range(batches):
        lists = np.column_stack([np.zeros(300, int), rng.integers(1, 20, (300, 2))])
        taught.learn(Batch(carousels(lists, lists == 0)))

    first, *others = expected(taught.policy, nobody(1))[0]
    assert first > 0.9 and max(others) < 0.15


def test_late_clicks_give_the_fit_that_punctual_ones_do():
    punctual, batch, _ = fitted("fading")
    late, chances = Attention(), np.full(batch.items.shape, 0.11)
    silent = carousels(batch.items, np.zeros_like(batch.clicks))
    late.weights(batch[-300:], chances[-300:])
    late.weights(silent[:20_000], chances[:20_000])

    late.correct(silent[:20_000], batch[:20_000], chances[:20_000])

    np.testing.assert_allclose(late.by_slot(), punctual.by_slot(), atol=0.05)
