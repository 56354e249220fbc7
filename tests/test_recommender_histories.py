"""No history of events makes a score that is not finite, even before the guard sees it."""

from math import isnan

import numpy as np
import pytest

from stream import Recommender, policies
from stream.batch import Users

QUICK = 36
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= QUICK)) for seed in range(600)]
POLICIES = ["logistic-ts"] * 6 + ["logistic-ucb", "lin-ts"]
NUMBERS = {
    "normal": lambda rng, n: rng.normal(40, 12, n),
    "constant": lambda rng, n: np.full(n, 7.0),
    "sentinels": lambda rng, n: np.where(rng.random(n) < rng.random(), -999, rng.normal(40, 9, n)),
    "missing": lambda rng, n: np.where(rng.random(n) < 0.9, np.nan, rng.normal(size=n)),
    "heavy": lambda rng, n: np.minimum(rng.lognormal(0, 6, n), 1e15),
    "rare": lambda rng, n: (rng.random(n) < 0.01) * 1e6,
}


@pytest.fixture(autouse=True)
def unchecked_messages(monkeypatch):
    """Take a site's messages as they are. They are valid, and checking them is slow."""
    monkeypatch.setattr(
        "stream.recommender.messages", lambda kind, values, _: [kind(**each) for each in values]
    )


def numbers(kind, rng, count):
    return [None if isnan(x) else float(x) for x in NUMBERS[kind](rng, count).tolist()]


class Site:
    """A site whose catalogue, users, rate and reporting all change at random."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        settings = {
            "rank.size": int(rng.integers(3, 8)),
            "policy.name": rng.choice(POLICIES),
            "policy.feedback": rng.choice(["auto"] * 3 + ["prefix", "examination", "all"]),
        }
        settings |= {"policy.half_life": 3600} if rng.random() < 0.2 else {}
        self.recommender = Recommender(settings, seed)
        self.kinds = rng.choice(list(NUMBERS), rng.integers(4))
        self.features, self.visitors = rng.choice([0, 0, 3]), rng.choice([0, 1, 50, 10**6])
        self.rate, self.appeal, self.active, self.late = 10 ** rng.uniform(-3, -0.5), [], [], []
        self.add_items(int(rng.choice([1, 8, 60, 300])))

    def add_items(self, count):
        rng, new = self.rng, range(len(self.appeal), len(self.appeal) + count)
        prices = numbers(rng.choice(list(NUMBERS)), rng, count)
        self.recommender.update_items(
            {"item_id": str(n), "active": True, "attributes": {"genre": str(n % 5), "price": price}}
            for n, price in zip(new, prices, strict=True)
        )
        self.appeal += rng.lognormal(0, rng.choice([0, 1, 3]), count).tolist()
        self.active += new

    def turn_over(self):
        leaving = self.active[: self.rng.integers(len(self.active) + 1)]
        self.add_items(len(leaving) + 1)
        self.recommender.update_items({"item_id": str(n), "active": False} for n in leaving)
        del self.active[: len(leaving)]

    def users(self, number, count):
        rng = self.rng
        if len(self.kinds) and rng.random() < 0.2:
            self.kinds[0] = rng.choice(list(NUMBERS))
        columns = [numbers(kind, rng, count) for kind in self.kinds]
        return [
            {
                "request_id": f"{number}-{n}",
                "user_id": f"u{rng.integers(self.visitors)}" if self.visitors else None,
                "features": rng.normal(size=self.features).tolist() or None,
                "attributes": {f"a{at}": own[n] for at, own in enumerate(columns)}
                | ({"country": f"c{n % 3}"} if len(columns) > 1 else {})
                or None,
            }
            for n in range(count)
        ]

    def play(self, number):
        rng = self.rng
        if rng.random() < 0.2:
            self.turn_over()
        if rng.random() < 0.25:
            self.rate = np.clip(self.rate * rng.choice([100, 0.01]), 1e-5, 0.95)
        count = 20_000 if rng.random() < 0.01 else int(3_000 ** rng.random())
        users = self.users(number, count)
        lists = [response.items for response in self.recommender.rank(users)]
        items, mood = np.array(lists, int), rng.choice(["usual"] * 4 + ["none", "all", "first"])
        clicked = rng.random(items.shape) < self.rate * np.array(self.appeal)[items]
        if mood != "usual":
            clicked[:] = np.arange(items.shape[1]) < {"none": 0, "all": 99, "first": 1}[mood]
        stamp = {"timestamp": 1.7e9 + 7200 * number}
        shown = [user | stamp | {"items": own} for user, own in zip(users, lists, strict=True)]
        clicks = [
            {"request_id": users[row]["request_id"], "item_id": lists[row][slot], **stamp}
            for row, slot in np.argwhere(clicked).tolist()
        ]
        punctual = 0 if rng.random() < 0.3 else len(clicks)
        self.recommender.learn(shown, self.late + clicks[:punctual])
        self.late = clicks[punctual:]


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_stay_finite(seed):
    site = Site(seed)
    for number in range(12):
        site.play(number)

        model = site.recommender._models.default.model()
        features = np.outer([0, 1, -1e6], np.ones(model.width)).astype(np.float32)
        users = Users(features, np.array([False, True, True]), np.zeros(3, int))
        scores = policies.scorer(model.policy, model.exported).score(users, site.rng)
        assert model.refusal is None or "log loss" in model.refusal
        assert np.isfinite(scores.mean).all()
        assert scores.variance is None or np.isfinite(scores.variance).all()
