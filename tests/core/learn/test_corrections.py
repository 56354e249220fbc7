"""A learner that is corrected ends where one that knew it all at once does."""

import numpy as np
import pytest

from stream import policies
from stream.core.observation import Correction, Observation
from tests.policies.lists import learner, take

ITEMS = list("012345")


def seen(clicked=(), visible=2, length=6, time=0.0):
    return Observation("r", time, ITEMS[:length], clicked, visible, user_id="u")


def corrected(before, after, **settings):
    made = learner(6, **settings)
    take(made, [before])
    changed = take(made, [], [Correction(before, after)])
    return made, changed


@pytest.mark.parametrize("feedback", ["prefix", "first-click", "all"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (seen(), seen([1])),
        (seen([4]), seen([0, 4])),
        (seen(length=3), seen([5])),
        (seen(), seen(visible=5)),
    ],
)
def test_counting_is_exact(before, after, feedback):
    made, _ = corrected(before, after, name="bernoulli-ts", feedback=feedback)

    at_once = learner(6, name="bernoulli-ts", feedback=feedback)
    take(at_once, [after])
    for name, values in at_once.state().items():
        np.testing.assert_array_equal(made.state()[name], values, err_msg=name)


@pytest.mark.parametrize("name", policies.POLICIES)
@pytest.mark.parametrize("feedback", ["prefix", "examination"])
def test_counts_and_profiles_take_a_late_click_under_every_policy(name, feedback):
    made, changed = corrected(seen([0]), seen([0, 3]), name=name, feedback=feedback)

    assert made.items.rows.tolist() == [1, 1, 1, 1, 0, 0]
    assert made.items.clicks.tolist() == [1, 0, 0, 1, 0, 0]
    assert (changed, made.profiles.by_user["u"].clicks) == (["u"], 2)


def test_a_withdrawn_carousel_leaves_no_trace():
    made, _ = corrected(seen([3]), None, name="bernoulli-ts")

    assert not made.items.rows.any() and not made.items.clicks.any() and not made.policy.seen.any()
    assert made.profiles.by_user["u"] == (0, 0, b"")


def test_a_correction_has_decayed_as_far_as_its_carousel():
    made = learner(6, name="bernoulli-ts", half_life=10)
    take(made, [seen()])
    take(made, [Observation("later", 20, ["5"], [], 1)])

    take(made, [], [Correction(seen(), seen([1]))])

    assert made.policy.clicked[0].tolist() == [0, 0.25, 0, 0, 0, 0]


def test_a_policy_that_takes_no_corrections_keeps_working(monkeypatch):
    class Plain:
        """A policy that cannot take corrections, and counts its updates."""

        state = export = dict

        def __init__(self, *_):
            self.updates = 0

        def expect(self, users, items):
            return np.full(items.shape, 0.1)

        def grow(self, items, width):
            pass

        def update(self, *_):
            self.updates += 1

    monkeypatch.setitem(policies.POLICIES, "plain", Plain)

    made, _ = corrected(seen(), seen([1]), name="plain")

    assert (made.policy.updates, made.items.clicks.sum()) == (1, 1)
