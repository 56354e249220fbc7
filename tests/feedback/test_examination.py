import numpy as np
import pytest

from stream.batch import EMPTY
from stream.feedback import Examination
from stream.world import browse
from tests.policies.lists import carousels


def fitted(kind, batches, count):
    rng, rule = np.random.default_rng(0), Examination()
    for _ in range(batches):
        chances = rng.uniform(0.05, 0.4, (count, 6))
        batch = carousels(np.zeros((count, 6), int), browse(kind, chances, 3, rng))
        weights = rule.weights(batch, chances)
    return rule, batch, chances, weights


def seen_by_enumeration(clicks, chances, visible, moving_on):
    """Weigh every slot at which the user could have stopped."""
    likelihoods, reach = [], 1.0
    for slot, (clicked, chance) in enumerate(zip(clicks, chances, strict=True)):
        reach *= chance if clicked else 1 - chance
        move = 0 if slot + 1 == len(clicks) else moving_on[int(clicked), slot]
        move = 1 if slot + 1 < visible and not clicked else move
        likelihoods.append(reach * (1 - move) * (not any(clicks[slot + 1 :])))
        reach *= move
    return np.cumsum(likelihoods[::-1])[::-1] / sum(likelihoods)


def test_weights_are_the_chance_of_having_been_seen():
    rng, rule = np.random.default_rng(0), Examination()
    chances, lengths = rng.uniform(0.05, 0.6, (200, 6)), rng.integers(3, 7, 200)
    shown = np.arange(6) < lengths[:, None]
    clicks = browse("swipe", chances, 3, rng) & shown
    chances[:, 0] = clicks[:, 0].mean()  # already calibrated
    weights = rule.weights(carousels(np.where(shown, 0, EMPTY), clicks), chances)
    for row, n in enumerate(lengths):
        wanted = seen_by_enumeration(clicks[row, :n], chances[row, :n], 3, rule.moving_on)
        np.testing.assert_allclose(weights[row], np.pad(wanted, (0, 6 - n)), atol=1e-5)


@pytest.mark.parametrize(("batches", "count"), [(3, 10_000), (150, 200)])
def test_learns_that_swipers_move_on_four_times_in_five(batches, count):
    after_skip, after_click = fitted("swipe", batches, count)[0].moving_on
    np.testing.assert_allclose(after_skip[2:], 0.8, atol=0.06)
    np.testing.assert_allclose(after_click, [1, 1, 0.8, 0.8, 0.8], atol=0.08)


def test_learns_that_users_who_leave_at_a_click_read_on_without_one():
    _, batch, _, weights = fitted("first-click", 3, 10_000)
    truly_seen = batch.clicks.cumsum(axis=1) - batch.clicks == 0
    assert np.abs(weights - truly_seen).mean() < 0.03


def test_lists_may_change_length_and_memory_stays_bounded():
    rule = Examination()
    for count, slots in ((5, 1), (30_000, 9), (5, 2), (5, 400), (5, 3)):
        batch = carousels(np.zeros((count, slots), int), np.zeros((count, slots)), visible=1)
        weights = rule.weights(batch, np.full((count, slots), 0.5))
        assert weights.shape == (count, slots) and (weights[:, 0] == 1).all()
        assert (np.diff(weights) <= 0).all()
        assert sum(array.nbytes for array in rule.state().values()) < 2_000_000


def test_one_long_list_does_not_shrink_the_memory():
    rule = Examination()
    for count, slots in ((1, 500), (5_000, 12), (1, 500), (5_000, 12)):
        batch = carousels(np.zeros((count, slots), int), np.zeros((count, slots)))
        rule.weights(batch, np.full((count, slots), 0.1))
    assert rule.state()["shown"].shape[1] >= 10_000
