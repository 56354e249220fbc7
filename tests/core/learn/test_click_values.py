import numpy as np
import pytest

from benchmarks.shop.purchases import PURCHASE, Shop
from stream import config
from stream.core.catalogue import Catalogue
from stream.core.learn import Learner, rates
from stream.core.observation import Correction, Observation, Outcome
from stream.core.rewards import outcome_worth
from tests.policies.lists import take

REWARDS = {"rewards.purchase.use_value": True, "rewards.dislike.weight": -20}


def learner(items="abc", **attributes):
    made = Learner(config.load({**REWARDS, "policy.name": "bernoulli-ts"}).learner)
    for item in items:
        made.items.set_active(item, True, {"kind": attributes[item]} if attributes else None)
    return made


def clicked(item, count, *values, kind="purchase"):
    """So many clicks, of which the first have an event each."""
    outcomes = [[Outcome(0, kind, value)] for value in values] + [()] * (count - len(values))
    return [Observation("r", 0, [item], [0], 1, outcomes=each) for each in outcomes]


def worth(made):
    return dict(zip(made.items.ids, made.model().click_values, strict=True))


def test_rates_are_the_gamma_posterior_around_the_common_rate():
    events, clicks = np.array([30.0, 10, 0]), np.array([200.0, 200, 0])

    mean, _ = rates.per_click(events, clicks, np.zeros((3, 0)))

    assert mean == pytest.approx([(30 + 2) / (200 + 20), (10 + 2) / (200 + 20), 0.1])


def test_a_new_item_is_worth_what_its_kind_is():
    made = learner("abcdxy", a="tv", b="tv", x="tv", c="toy", d="toy", y="toy")
    take(made, [seen for i in "abcd" for seen in clicked(i, 200, *[30] * (40 if i in "ab" else 4))])

    assert worth(made)["x"] > 2 * worth(made)["y"]


@pytest.mark.parametrize("absurd", [1e15, -1e15])
def test_one_absurd_value_moves_little_even_if_it_comes_first(absurd):
    made = learner()
    take(made, clicked("a", 1, absurd))
    take(made, clicked("a", 100, *[20] * 5) + clicked("b", 100, *[25] * 15) + clicked("c", 100))

    found = worth(made)

    assert found["b"] > found["a"] > found["c"] > 0


def test_an_item_that_is_often_bought_at_a_high_price_is_believed():
    made = learner()
    take(made, clicked("a", 100, *[2000] * 4) + clicked("b", 1000, *[20] * 200))

    assert worth(made)["a"] > 5 * worth(made)["b"]  # the truth is 81 against 5


def test_dislikes_make_an_item_worth_less_than_nothing():
    made = learner()
    dislikes = [Observation("r", 0, ["a"], [], 1, outcomes=[Outcome(0, "dislike")])] * 40
    take(made, dislikes + clicked("a", 100) + clicked("b", 2000))

    assert worth(made)["a"] < 0 < worth(made)["b"]


def test_a_late_purchase_teaches_what_a_punctual_one_does_and_survives_a_restart():
    punctual, late, again = learner(), learner(), learner()
    bought, plain = (
        clicked("a", 5, 10, 90, -30) + clicked("b", 9),
        clicked("a", 5) + clicked("b", 9),
    )
    take(punctual, bought)
    take(late, plain)
    assert late.model().click_values is None
    take(late, [], [Correction(*pair) for pair in zip(plain, bought, strict=True)])

    again.restore(late.state(), Catalogue("abc", "abc"))

    assert worth(again) == pytest.approx(worth(punctual))


def test_declaring_purchases_raises_the_value_of_a_shop_of_clickbait():
    shop = Shop(40, -2, seed=0, level=-2.5)

    plain, valued = (
        sum(shop.play(given, 20, 600, seed)[0] for seed in range(3)) for given in ({}, PURCHASE)
    )

    assert valued > 1.2 * plain


@pytest.mark.parametrize(("weight", "value"), [(-0.1, 30), (0.1, -30), (-0.1, -30)])
def test_a_refund_is_a_loss_whichever_of_its_signs_is_negative(weight, value):
    settings = config.load({"rewards.refund": {"weight": weight, "use_value": True}})
    made = Learner(settings.learner)

    take(made, clicked("a", 100, *[value] * 20, kind="refund") + clicked("b", 100))

    assert outcome_worth(Outcome(0, "refund", value), settings.rewards) == -3
    assert worth(made)["a"] < 0.6 * worth(made)["b"]  # the truth is 0.4 against 1
