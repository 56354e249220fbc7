"""How much one visitor, or a bot, can teach."""

import numpy as np
import pytest

from stream.core.learn import Batch
from stream.core.learn.visitors import Visitors
from stream.core.observation import Correction, Observation
from tests.policies.lists import carousels, expected, learner, nobody, take


def crowd(count=1000, named=True, rate=0.05):
    """A click in one of three visible slots, at this rate a slot."""
    clicks = np.zeros((count, 3), bool)
    clicks[: round(3 * rate * count), 0] = True
    names = [f"u{n}" for n in range(count)] if named else None
    return carousels(np.zeros((count, 3), int), clicks, user_ids=names)


def of_one(count, clicks=(0, 0, 0)):
    return carousels([[0, 1, 2]] * count, [clicks] * count, user_ids=["busy"] * count)


def trust(*batches):
    visitors = Visitors()
    for batch in batches:
        visitors.observe(batch)
    return visitors.trust(batches[-1])


@pytest.mark.parametrize("named", [True, False])
def test_a_visitor_past_the_allowance_counts_by_its_inverse_square(named):
    assert (trust(crowd(named=named), of_one(100)) == 1).all()
    assert trust(crowd(named=named), of_one(400)) == pytest.approx((100 / 400) ** 2)
    assert trust(crowd(named=named), of_one(100, (1, 0, 0))) == pytest.approx((100 / 1100) ** 2)


def test_the_crowd_counts_in_full_beside_a_busy_visitor():
    assert trust(of_one(5000), crowd()).mean() > 0.998  # one may share the visitor's bucket


def test_a_site_whose_visitors_are_all_busy_is_learned_in_full():
    assert (trust(of_one(5000, (1, 0, 0))) == 1).all()


@pytest.mark.parametrize(("rate", "weight"), [(0.05, 1 / 64), (0.1, 1 / 8), (0.3, 1)])
def test_clicking_all_in_view_counts_as_far_as_people_click(rate, weight):
    bot = carousels([[0, 1, 2]] * 2, [[1, 1, 1], [1, 1, 0]])

    assert trust(crowd(rate=rate), bot) == pytest.approx([weight, 1], rel=0.05)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("batches", [1, 50])
def test_a_thousand_clicks_by_one_visitor_do_not_make_an_item_first(late, batches):
    taught, rng = learner(3), np.random.default_rng(0)
    for _ in range(3):
        lists = rng.permuted(np.tile([0, 1, 2], (1000, 1)), axis=1)
        taught.learn(
            Batch(carousels(lists, rng.random((1000, 3)) < np.array([0.06, 0.04, 0.02])[lists]))
        )
    skipped, clicked = (Observation("r", 0, ["2"], c, 1, user_id="busy") for c in ([], [0]))

    for _ in range(batches):
        take(taught, [skipped if late else clicked] * (1000 // batches))
        take(taught, [], [Correction(skipped, clicked)] * (late * 1000 // batches))

    assert np.argsort(expected(taught.policy, nobody(1))[0]).tolist() == [2, 1, 0]
    assert taught.state()["popularity"].argmin() == 2 and taught.items.clicks[2] > 1000


def test_loads_survive_a_restart():
    first, second = Visitors(), Visitors()
    for batch in (crowd(), of_one(400)):
        first.observe(batch)

    second.restore(first.state())

    assert second.trust(of_one(1)) == pytest.approx(1 / 16)
