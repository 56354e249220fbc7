import numpy as np
import pytest

from stream import limits
from stream.core.learn import Batch
from stream.core.observation import Observation
from stream.core.profiles import Profile
from stream.core.user_context import pack
from tests.policies.lists import carousels, expected, learner, nobody, take


def seen(items, clicked=(), visible=3, **fields):
    return Observation("r", 0.0, list(items), list(clicked), min(visible, len(items)), **fields)


@pytest.mark.parametrize("feedback", ["prefix", "first-click", "all", "examination"])
def test_lifetime_counts_are_those_of_the_observed_prefix(feedback):
    taught = learner(feedback=feedback, half_life=1)
    take(taught, [seen("abcdefg"), seen("abcdefg", [1]), seen("abcdefg", [1, 5])])
    taught.learn(Batch(carousels([[6]], [[1]], time=100)))
    assert taught.items.rows.tolist() == [3, 3, 3, 1, 1, 1, 1]
    assert taught.items.clicks.tolist() == [0, 2, 0, 0, 0, 1, 1]


def test_the_width_is_the_commonest_of_the_first_features_and_a_few_others_leave_it():
    taught = learner()
    take(taught, [seen("ab", [0])])
    assert taught.model().width == 0
    batch = taught.encode([seen("ab", features=pack([1.0] * n)) for n in (1, 2, 0, 2, 0, 0)])
    assert batch.new.users.known.tolist() == [False, True, False, True, False, False]
    taught.learn(batch)
    take(taught, [seen("ab", features=pack([1.0] * 3))] * 9)
    assert taught.model().width == 2


@pytest.mark.parametrize("feedback", ["prefix", "examination", "attention"])
def test_an_item_past_the_limit_gives_no_row(monkeypatch, feedback):
    monkeypatch.setattr(limits, "ITEMS", 2)
    taught = learner(feedback=feedback)
    take(taught, [seen("ab"), seen("xayb", [0, 3], visible=1, user_id="u")])
    take(taught, [seen("z", [0])])
    assert taught.model().item_ids == ("a", "b")
    assert (taught.items.rows.tolist(), taught.items.clicks.tolist()) == ([2, 2], [0, 1])


def test_an_empty_batch_changes_nothing():
    taught = learner(2)
    assert take(taught, []) == []
    assert taught.items.rows.tolist() == [0, 0]


def test_evidence_halves_in_a_half_life_of_event_time():
    taught = learner(2, name="bernoulli-ts", half_life="1h")
    for time, item in ((1000, 0), (1000 + 7200, 1), (50, 1), (1000 + 7200, 1)):
        taught.learn(Batch(carousels([[item]] * 8, [[1]] * 8, time=time)))
    assert taught.model().exported["alpha"][0].tolist() == [1 + 8 / 4, 1 + 24]


def test_profiles_count_clicks_in_the_tail():
    taught = learner(5)
    clicks = [[1, 0, 0], [1, 0, 1], [0, 0, 0], [1, 0, 0], [0, 1, 0]]
    batch = carousels([[3, 0, 1]] * 5, clicks, user_ids=["head", "both", "idle", None, "both"])
    assert taught.learn(Batch(batch)) == ["head", "both"]
    assert taught.model().tail.tolist() == [True, True, True, False, True]
    assert taught.profiles.by_user == {"head": Profile(0, 1), "both": Profile(2, 3)}


def test_new_items_share_a_bounded_trial():
    taught = learner(2, trial_rows=10, trial_share=0.1)
    assert not taught.model().trial.any()
    taught.learn(Batch(carousels([[0]], [[1]])))
    for item_id in "abc":
        taught.items.set_active(item_id, True)
    taught.items.set_active("c", False)
    assert taught.model().trial.tolist() == pytest.approx([0, 0, 0.05, 0.05, 0])
    taught.learn(Batch(carousels([[2]] * 10, [[0]] * 10)))
    assert taught.model().trial.tolist() == pytest.approx([0, 0, 0, 0.1, 0])


@pytest.mark.parametrize("rules", [("prefix", "examination"), ("examination", "all")])
def test_the_rule_and_the_half_life_may_change_at_a_restart(rules):
    before, after = learner(2, feedback=rules[0]), learner(feedback=rules[1], half_life=1)
    before.learn(Batch(carousels([[0, 1]] * 200, [[n % 2, 0] for n in range(200)])))
    after.restore(before.state(), before.items)
    np.testing.assert_array_equal(after.model().exported["mean"], before.model().exported["mean"])
    after.learn(Batch(carousels([[0, 1]] * 200, [[0, n % 2] for n in range(200)], time=20)))
    np.testing.assert_allclose(expected(after.policy, nobody(1)), [[0, 0.5]], atol=0.05)
