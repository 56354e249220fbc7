"""How often an A/A test's 95% intervals hold 0, and how often an A/B test finds a real uplift.

python -m benchmarks.replay.uplift
"""

from collections import Counter
from dataclasses import dataclass

import click
import numpy as np

from stream.offline.replay.arms import Arms
from stream.offline.replay.results import Variant

VISIBLE, BUYING = 3, 0.1  # slots, and the share of clicked carousels that lead to a purchase


@dataclass(frozen=True)
class Scenario:
    users: tuple[int, int]  # of the baseline and of the other arm
    rate: float  # the share of carousels clicked
    carousels: float = 1  # a user's median; above 1, users differ in their count and their rate
    uplift: float = 0


SCENARIOS = {
    "4 carousels and 4, half clicked": Scenario((4, 4), 0.5),
    "300 carousels and 4, 10% clicked": Scenario((300, 4), 0.1),
    "4 carousels and 300, 50% clicked": Scenario((4, 300), 0.5),
    "300 users and 4, unequal, 10% clicked": Scenario((300, 4), 0.1, 10),
    "40 users and 40, unequal, 10% clicked": Scenario((40, 40), 0.1, 10),
    "2,000 users and 100, unequal, 3% clicked": Scenario((2000, 100), 0.03, 10),
    "5,000 users and 5,000, unequal, 3% clicked": Scenario((5000, 5000), 0.03, 10),
    "20,000 carousels and 20,000, 3% clicked": Scenario((20_000, 20_000), 0.03),
    "the same, with a true uplift of 20%": Scenario((20_000, 20_000), 0.03, uplift=0.2),
    "5,000 unequal users each, true uplift 20%": Scenario((5000, 5000), 0.03, 10, uplift=0.2),
}


def arm(count: int, rate: float, carousels: float, rng: np.random.Generator):
    """Each user's totals, and the largest value of a carousel. Prices are log-normal."""
    seen, rates = np.ones(count, int), np.full(count, rate)
    if carousels > 1:
        seen = np.ceil(carousels * rng.lognormal(0, 1.2, count)).astype(int)
        rates = rng.beta(0.5, 0.5 / rate - 0.5, count)
    clicked = rng.binomial(seen, rates)
    buyers = np.repeat(np.arange(count), rng.binomial(clicked, BUYING))
    prices = rng.lognormal(3, 1, len(buyers))
    value = clicked + np.bincount(buyers, prices, count)
    totals = np.column_stack([seen, VISIBLE * seen, clicked, clicked, value])
    return totals, 1 + prices.max(initial=0)


def trial(scenario: Scenario, seed: int) -> Variant:
    rng = np.random.default_rng(seed)
    rates = scenario.rate, scenario.rate * (1 + scenario.uplift)
    (a, most_a), (b, most_b) = (
        arm(count, rate, scenario.carousels, rng)
        for count, rate in zip(scenario.users, rates, strict=True)
    )
    arms = Arms(a.sum(axis=0) + b.sum(axis=0), (0, max(most_a, most_b)))
    arms.add("a", a)
    arms.add("b", b)
    return arms.against("a")["b"]


def holding_zero(scenario: Scenario, trials: int) -> Counter:
    """The trials whose interval held 0. Where no uplift can be given, the difference is judged."""
    held = Counter()
    for seed in range(trials):
        found = trial(scenario, seed)
        held["no uplift"] += found.clicked_uplift is None
        for name, interval in (
            ("clicked", found.clicked_uplift or found.clicked_difference),
            ("value", found.value_uplift or found.value_difference),
        ):
            held[name] += interval.low <= 0 <= interval.high
    return held


@click.command()
@click.option("--trials", default=1000, show_default=True)
def main(trials: int) -> None:
    print("| arms | carousels clicked | value | given as a difference |\n|---|---|---|---|")
    least = trials
    for title, scenario in SCENARIOS.items():
        held = holding_zero(scenario, trials)
        print(
            f"| {title} | {held['clicked']} | {held['value']} | {held['no uplift']} |", flush=True
        )
        if not scenario.uplift:
            least = min(least, held["clicked"], held["value"])
    if least < 0.93 * trials:
        raise SystemExit(f"Missed: an A/A interval held 0 in only {least} of {trials} trials.")


if __name__ == "__main__":
    main()
