"""Backtests on the product's own Thompson traffic: the same policy, with xQuAD switched off.

python -m benchmarks.replay.own_lists

Each log has a share of random lists, and a share of the policy's own lists with propensities. The
estimates from each kind are held against the true click rate of the policy under test.
"""

from collections import Counter, defaultdict

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.replay.coverage import VISIBLE
from stream import Recommender, config
from stream.core.catalogue import Catalogue
from stream.core.observation import Observation
from stream.events import Click, Impression, Item, Request
from stream.offline.replay.backtest import Backtest, Method, batch_sizes
from stream.offline.replay.estimators import Estimators
from stream.offline.replay.joining import Served
from stream.offline.replay.logged import Logged
from stream.world import World, browse, small_world

RANDOM_SHARE, SLOTS, ROUND = 0.05, 6, 200
POLICY = "logistic-ts"


def world_of(items: int, seed: int) -> World:
    """The small world's users, with the items of as many small worlds as it takes."""
    weights = np.vstack([small_world([seed, part]).weights for part in range(-(-items // 20))])
    first = small_world(seed)
    return World(first.users, first.user_ids, weights[:items])


def traffic(world: World, users, share: float, seed: int) -> list[tuple[Observation, Served]]:
    """What `Recommender` serves and learns under its defaults, xQuAD included."""
    shares = {"rank.control_share": RANDOM_SHARE, "rank.propensity_share": share}
    live, rng = Recommender({"rank.size": SLOTS, **shares}, seed), np.random.default_rng([seed, 3])
    live.update_items(Item(item_id, True) for item_id in world.item_ids)
    log = []
    for start in range(0, len(users), ROUND):
        some = users[start : start + ROUND]
        features = world.users.features[some]
        responses = live.rank(
            Request(str(start + at), str(user), features[at].tolist())
            for at, user in enumerate(some)
        )
        lists = np.array([response.items for response in responses], int)
        clicked = browse("swipe", world.chances(some, lists), VISIBLE, rng)
        for at, sent in enumerate(responses):
            slots = np.flatnonzero(clicked[at]).tolist()
            seen = Observation(sent.request_id, start + at, sent.items, slots, VISIBLE)
            seen.user_id, seen.features = sent.user_id, features[at].tobytes()
            seen.propensities = sent.propensities
            log.append((seen, Served(is_own=bool(sent.draws))))
        shown = [seen for seen, _ in log[start:]]
        live.learn(
            [Impression(seen.request_id, seen.items) for seen in shown],
            [Click(seen.request_id, seen.items[slot]) for seen in shown for slot in seen.clicked],
        )
    return log


def trial(
    items: int, carousels: int, share: float, seed: int
) -> tuple[float, dict[str, Estimators]]:
    """The true click rate of the policy under test, and the estimators of each kind of list."""
    world = world_of(items, seed)
    users = np.random.default_rng([seed, 2]).integers(len(world.users), size=carousels)
    log, catalogue = traffic(world, users, share, seed), Catalogue(world.item_ids, world.item_ids)
    settings = config.load({"xquad.kind": "off"})
    backtest, earned, start = Backtest([POLICY], settings, catalogue, Method(seed=seed)), 0, 0
    for size in batch_sizes(settings, carousels):
        rows = slice(start, start := start + size)
        observations, served = zip(*log[rows], strict=True)
        lists = backtest.add(Logged.of(observations, catalogue, served))[POLICY]
        earned += world.chances(users[rows], lists[:, :VISIBLE]).sum()
    return earned / (carousels * VISIBLE), backtest.policies[POLICY].sources


@click.command()
@click.option("--trials", default=100, show_default=True)
@click.option("--items", default=200, show_default=True)
@click.option("--carousels", default=3000, show_default=True)
@click.option("--share", default=0.05, show_default=True, help="rank.propensity_share")
def main(trials: int, items: int, carousels: int, share: float) -> None:
    covered, widths, errors, weights = Counter(), defaultdict(list), defaultdict(list), []
    with threadpool_limits(1):
        for seed in range(trials):
            truth, sources = trial(items, carousels, share, seed)
            weights.append(sources["own"].mean_weight)
            for source, estimators in sources.items():
                for kind, estimate in estimators.estimates().items():
                    covered[source, kind] += int(estimate.low <= truth <= estimate.high)
                    widths[source, kind].append(estimate.high - estimate.low)
                    errors[source, kind].append(estimate.value / truth - 1)
    print("| lists | estimator | held the truth | mean width | mean error |\n|---|---|---|---|---|")
    for key, count in covered.items():
        figures = f"{count} | {np.mean(widths[key]):.1%} | {np.mean(errors[key]):+.1%}"
        print(f"| {'own' if key[0] == 'own' else 'random'} | {key[1]} | {figures} |")
    ratio = np.mean(widths["own", "dr"]) / np.mean(widths["stated", "dr"])
    print(
        f"\nOwn lists: DR is {ratio:.2f} times as wide; the mean weight is {np.mean(weights):.2f}."
    )
    if min(covered["own", kind] for kind in ("ips", "snips", "dr")) < 0.9 * trials or ratio >= 0.5:
        raise SystemExit("Missed: 90% of the intervals should hold, at under half the width.")


if __name__ == "__main__":
    main()
