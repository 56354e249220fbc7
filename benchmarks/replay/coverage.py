"""How often the 95% intervals hold the truth, in simulated logs where it is known.

python -m benchmarks.replay.coverage
"""

from collections import Counter
from dataclasses import dataclass

import click
import numpy as np
from threadpoolctl import threadpool_limits

from stream import config
from stream.core.catalogue import Catalogue
from stream.core.observation import Observation
from stream.offline.replay.backtest import Backtest, Method, batch_sizes
from stream.offline.replay.logged import Logged
from stream.offline.replay.results import Estimate
from stream.world import World, browse, small_world

POLICIES = ("random", "logistic-ts")
SLOTS, VISIBLE = 6, 3


@dataclass(frozen=True)
class Scenario:
    skew: float  # how many times as often the logger shows its favourite as its least favourite
    rarity: float  # taken off every item's bias


SCENARIOS = {
    "uniform logger": Scenario(1, 0),
    "skewed logger": Scenario(20, 0),
    "skewed logger, rare clicks": Scenario(20, 3),
}


def logged_lists(world: World, count: int, skew: float, rng: np.random.Generator):
    """Lists and exact propensities: a run of one fixed cycle of the items, from a random start."""
    items = len(world.item_ids)
    cycle, odds = rng.permutation(items), np.geomspace(1, skew, items)
    odds /= odds.sum()
    starts = rng.choice(items, count, p=odds)[:, None]
    return cycle[(starts + np.arange(SLOTS)) % items], np.repeat(odds[starts], SLOTS, axis=1)


def trial(
    scenario: Scenario, carousels: int, seed: int, policies=POLICIES
) -> dict[str, tuple[float, dict[str, Estimate]]]:
    """For each policy, the true click rate of the lists that it chose, and its estimates."""
    rng, world = np.random.default_rng([seed, 2]), small_world(seed)
    world.weights[:, -1] -= scenario.rarity
    users = rng.integers(len(world.users), size=carousels)
    lists, propensities = logged_lists(world, carousels, scenario.skew, rng)
    clicks = browse("swipe", world.chances(users, lists), VISIBLE, rng)
    settings = config.load({"xquad.kind": "off"})
    backtest = Backtest(
        policies, settings, Catalogue(world.item_ids, world.item_ids), Method(seed=seed)
    )
    earned, start = Counter(), 0
    for size in batch_sizes(settings, carousels):
        rows = range(start, min(start := start + size, carousels))
        observations = [
            Observation(
                request_id=str(row),
                time=row,
                items=[world.item_ids[item] for item in lists[row]],
                clicked=np.flatnonzero(clicks[row]).tolist(),
                visible=VISIBLE,
                features=world.users.features[users[row]].tobytes(),
                propensities=propensities[row].tolist(),
            )
            for row in rows
        ]
        chosen = backtest.add(Logged.of(observations, Catalogue(world.item_ids, world.item_ids)))
        for name, own in chosen.items():
            earned[name] += world.chances(users[rows], own[:, :VISIBLE]).sum()
    return {
        name: (earned[name] / (carousels * VISIBLE), policy.sources["stated"].estimates())
        for name, policy in backtest.policies.items()
    }


def coverage(scenario: Scenario, carousels: int, trials: int, policies=POLICIES) -> Counter:
    """The trials in which each policy's and estimator's interval held the truth."""
    covered = Counter()
    for seed in range(trials):
        for name, (truth, estimates) in trial(scenario, carousels, seed, policies).items():
            for kind, estimate in estimates.items():
                covered[name, kind] += int(estimate.low <= truth <= estimate.high)
    return covered


@click.command()
@click.option("--trials", default=100, show_default=True)
@click.option("--carousels", default=3000, show_default=True)
def main(trials: int, carousels: int) -> None:
    print("| log | policy | IPS | SNIPS | DR |\n|---|---|---|---|---|")
    least = trials
    with threadpool_limits(1):
        for title, scenario in SCENARIOS.items():
            covered = coverage(scenario, carousels, trials)
            least = min(least, *covered.values())
            for name in POLICIES:
                counts = " | ".join(str(covered[name, kind]) for kind in ("ips", "snips", "dr"))
                print(f"| {title} | `{name}` | {counts} |", flush=True)
        print("\nOne uniform log of 100,000 carousels:")
        large = trial(SCENARIOS["uniform logger"], 100_000, seed=0)
    for name, (truth, estimates) in large.items():
        spans = (f"{kind} {e.low:.2%} to {e.high:.2%}" for kind, e in estimates.items())
        print(f"{name}: truth {truth:.2%}; {'; '.join(spans)}")
    if least < 0.9 * trials:
        raise SystemExit(f"Missed: an interval held the truth in only {least} of {trials} trials.")


if __name__ == "__main__":
    main()
