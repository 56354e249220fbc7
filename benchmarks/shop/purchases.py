"""Value per carousel in synthetic shops, with and without declaring `purchase`."""

from collections import defaultdict
from collections.abc import Mapping

import click
import numpy as np
from msgspec.structs import replace
from scipy.special import expit
from threadpoolctl import threadpool_limits

from stream import config
from stream.core.learn import Learner
from stream.core.observation import Correction, Observation, Outcome
from stream.core.rank import Responder
from stream.diversity import Budget
from stream.events import Request
from stream.world import browse

PURCHASE = {"rewards.purchase": {"weight": 1, "window": "7d", "use_value": True}}
# How an item's log-odds of being bought once clicked go with those of being clicked.
SHOPS = {
    "the most clicked are seldom bought": -2.0,
    "the most clicked are bought less": -1.0,
    "unrelated": 0.0,
    "bought as clicked": 0.5,
}

_CATEGORIES, _SLOTS, _VISIBLE = 12, 6, 3
_LOOKS = np.array([1, 0.7, 0.5, 0.125, 0.0875, 0.06125])  # of `fading`


class Shop:
    """A click is worth 1, and a purchase its price. A purchase comes 1 to 8 rounds late."""

    def __init__(self, items: int, slope: float, seed: int, level: float = -4.2) -> None:
        rng = np.random.default_rng(seed)
        self.categories = rng.integers(_CATEGORIES, size=items)
        appeal = rng.normal(0, 0.6, items) + rng.normal(0, 0.5, _CATEGORIES)[self.categories]
        own = rng.normal(0, 0.4, items) + rng.normal(0, 0.4, _CATEGORIES)[self.categories]
        self.clicks, self.buys = expit(level + appeal), expit(-2.5 + slope * appeal + own)
        self.prices = rng.lognormal(3.4, 0.5, items).round(2)

    def best_value(self) -> float:
        """Return the expected value of the best fixed list."""
        earnings = self.clicks * (1 + self.buys * self.prices)
        return float(np.sort(earnings)[::-1][:_SLOTS] @ _LOOKS)

    def play(
        self, given: Mapping[str, object], rounds: int, users: int, seed: int, absurd: bool = False
    ) -> tuple[float, float]:
        """Return the expected value and clicks of a carousel, over all rounds."""
        settings, rng = config.load({"rank.size": _SLOTS, **given}), np.random.default_rng(seed)
        learner, budget = Learner(settings.learner, seed), Budget(settings.xquad)
        for item, (category, price) in enumerate(zip(self.categories, self.prices, strict=True)):
            attributes = {"category": f"c{category}", "price": float(price)}
            learner.items.set_active(str(item), True, attributes)
        late: dict[int, list[Correction]] = defaultdict(list)
        requests, totals = [Request(str(n)) for n in range(users)], np.zeros(2)
        for now in range(rounds):
            responder = Responder(
                settings.ranker, learner.model(), None, learner.profiles, rng, budget=budget
            )
            lists = [response.items for response in responder.respond(requests, 0).responses]
            items = np.array(lists, int)
            expected = self.clicks[items] * _LOOKS
            totals += (expected * (1 + self.buys * self.prices)[items]).sum(), expected.sum()
            shown = [Observation("", now, own, [], _VISIBLE) for own in lists]
            clicked = browse("fading", self.clicks[items], _VISIBLE, rng)
            for row in np.flatnonzero(clicked.any(axis=1)):
                seen, slots = shown[row], np.flatnonzero(clicked[row])
                seen.clicked = slots.tolist()
                bought = slots[rng.random(len(slots)) < self.buys[items[row, slots]]].tolist()
                if bought and settings.rewards:  # or else it is a second click, and changes nothing
                    prices = [1e12] * len(bought) if absurd else self.prices[items[row, bought]]
                    outcomes = [*map(Outcome, bought, ["purchase"] * len(bought), prices)]
                    absurd, due = False, now + rng.integers(1, 9)
                    late[due].append(Correction(seen, replace(seen, outcomes=outcomes)))
            learner.learn(learner.encode(shown, late.pop(now, [])))
        return tuple(totals / (rounds * users))


@click.command(help=__doc__)
@click.option("--items", default=500, show_default=True)
@click.option("--rounds", default=40, show_default=True)
@click.option("--users", default=5000, show_default=True, help="A round.")
@click.option("--seeds", default=5, show_default=True, help="Each draws a shop of its own.")
def main(items: int, rounds: int, users: int, seeds: int) -> None:
    print(
        "| shop | value, clicks alone | with `purchase` | gain (worst, best seed) | clicks kept "
        "| gain with a first value of 10¹² | best fixed list |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, slope in SHOPS.items():
        shops = [Shop(items, slope, seed) for seed in range(seeds)]
        with threadpool_limits(1):
            plain, valued, spoilt = (
                np.array(
                    [shop.play(given, rounds, users, n, absurd) for n, shop in enumerate(shops)]
                )
                for given, absurd in (({}, False), (PURCHASE, False), (PURCHASE, True))
            )
        gains, (before, after) = valued[:, 0] / plain[:, 0] - 1, (plain.mean(0), valued.mean(0))
        print(
            f"| {name} | {before[0]:.3f} | {after[0]:.3f} | {after[0] / before[0] - 1:+.0%} "
            f"({gains.min():+.0%}, {gains.max():+.0%}) | {after[1] / before[1]:.0%} "
            f"| {spoilt[:, 0].mean() / before[0] - 1:+.0%} "
            f"| {np.mean([shop.best_value() for shop in shops]):.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
