"""A budget is kept, by the clicks that a plain sum over the served lists gives."""

import numpy as np
import pytest

from stream import Recommender, config
from stream.batch import Users
from stream.core.model import Model
from stream.core.rank import Ranker, RequestBatch
from stream.errors import CarouselError
from stream.policies.protocol import Scores

ITEMS, HEAD, USERS = 60, 12, 6_000
ATTENTION = np.array([1, 0.7, 0.5, 0.1, 0.05, 0.02])
# Each user has chances of their own, and the head is half again as likely to be clicked.
CHANCES = np.random.default_rng(0).uniform(0.01, 0.05, (USERS, ITEMS)).astype(np.float32)
CHANCES[:, :HEAD] *= 1.5


class Table:
    """A scorer that looks each segment's chances up in `CHANCES`."""

    def __init__(self, *_):
        pass

    def expect(self, users):
        return CHANCES[users.segments]

    def score(self, users, rng):
        return Scores(self.expect(users))


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr("stream.policies.scorer", Table)

    def serve(preference=0.3, **xquad):
        """Return the share of clicks given up, the share of slots in the tail, and the budget."""
        ids, tail = list(map(str, range(ITEMS))), np.arange(ITEMS) >= HEAD
        model = Model("table", 0, ids, tail, np.zeros(ITEMS), {}, attention=ATTENTION)
        settings = config.load({f"xquad.{key}": value for key, value in xquad.items()}).ranker
        ranker = Ranker(model, settings, np.random.default_rng(0))
        users = Users(np.zeros((USERS, 0)), np.zeros(USERS, bool), np.arange(USERS))
        batches = (users[at : at + 100] for at in range(0, USERS, 100))
        lists = np.vstack(
            [ranker.rank(RequestBatch(some, 6, np.full(100, preference))).items for some in batches]
        )
        best = (-np.sort(-CHANCES)[:, :6] @ ATTENTION).sum()
        served = (np.take_along_axis(CHANCES, lists, axis=1) @ ATTENTION).sum()
        return 1 - served / best, tail[lists].mean(), ranker.budget

    return serve


@pytest.mark.parametrize("share", [0.02, 0.05, 0.1])
def test_most_of_the_budget_is_spent_and_no_more(serve, share):
    cost, tail, budget = serve(budget=share)

    assert 0.6 * share < cost < 1.1 * share
    assert budget.cost == pytest.approx(cost, rel=0.2)
    assert tail > serve(kind="off")[1]


def test_a_budget_of_0_leaves_the_order_alone(serve):
    assert serve(budget=0)[:2] == serve(kind="off")[:2]


def test_a_budget_never_takes_tail_items_away_as_the_papers_formula_does(serve):
    plain = serve(kind="off")[1]

    assert serve(preference=0, **{"lambda": 0.9})[1] < plain == serve(preference=0)[1]


def test_a_lambda_that_is_set_rules_and_its_cost_is_measured(serve):
    cost, _, budget = serve(budget=0.02, **{"lambda": 0.95})

    assert (budget.weight, budget.cost) == (0.95, pytest.approx(cost, rel=0.1))
    assert cost > 0.05


@pytest.mark.parametrize(
    ("saved", "given", "expected"),
    [
        ({"xquad.lambda": 0.3}, {"xquad.budget": 0.1}, 0.3),
        ({}, {"xquad.lambda": "0.3"}, 0.3),
        ({}, {}, "auto"),
        ({"xquad.lambda": 0.3}, {"xquad.lambda": "auto"}, "auto"),
    ],
)
def test_a_checkpoint_records_whether_lambda_was_set(tmp_path, saved, given, expected):
    Recommender(saved).save(tmp_path / "model")

    assert Recommender.load(tmp_path / "model", given)._settings.xquad.weight == expected


def test_lambda_is_a_number_or_auto():
    with pytest.raises(CarouselError, match=r"xquad\.lambda cannot be 'high'"):
        config.load({"xquad.lambda": "high"})
