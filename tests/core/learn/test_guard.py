"""A batch that would ruin a policy leaves it as it was."""

import numpy as np
import pytest

from stream.core.observation import Correction, Observation
from stream.policies.gaussian import Gaussian
from tests.policies.lists import expected, learner, nobody, take
from tests.policies.ruin import RUINS, ruin_once


def shown(count, every=10):
    return [Observation("r", 0, ["0", "1"], [0] * (n % every == 0), 2) for n in range(count)]


@pytest.mark.parametrize("step", ["update", "correct"])
@pytest.mark.parametrize("ruin", RUINS)
def test_the_policy_is_kept_and_the_counts_go_on(monkeypatch, ruin, step):
    taught = learner(2)
    take(taught, shown(200))
    before, attention = expected(taught.policy, nobody(1)), taught.model().attention
    ruin_once(monkeypatch, ruin, step)

    take(taught, shown(100, every=2), [Correction(*shown(2)[::-1])])

    assert ruin in taught.model().refusal
    np.testing.assert_allclose(expected(taught.policy, nobody(1)), before, rtol=1e-3)
    np.testing.assert_array_equal(taught.model().attention, attention)
    assert taught.items.totals == (600, 20 + 50 + 1)

    take(taught, shown(800, every=2))
    assert taught.model().refusal is None
    assert expected(taught.policy, nobody(1))[0, 0] == pytest.approx(420 / 1000, rel=0.15)


@pytest.mark.parametrize("name", ["random", "ts-lin-naive", "ts-seg-naive", "logistic-ts"])
def test_a_policy_that_is_only_surprised_goes_on(name):
    taught = learner(2, name=name)
    for batch in (shown(1), shown(5000, every=5000), shown(50, every=1), shown(3000, every=999)):
        take(taught, batch)
        assert taught.refusal is None


def test_a_step_that_is_refused_again_and_again_is_made_smaller(monkeypatch):
    taught, update, weights = learner(2, feedback="prefix"), Gaussian.update, []

    def fragile(policy, *rows):
        weights.append(rows[3].sum())
        if weights[-1] > 5:
            raise FloatingPointError
        update(policy, *rows)

    monkeypatch.setattr(Gaussian, "update", fragile)
    for _ in range(5):
        take(taught, shown(100))

    assert weights == pytest.approx([200, 200, 20, 2, 20])
