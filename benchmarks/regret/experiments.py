"""Each experiment returns its figures, and the targets that they must meet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from benchmarks.regret.runs import Store
from stream.offline.simulation import Run, Scenario, Simulation
from stream.offline.simulation.report import RunSummary, summarise
from stream.policies import POLICIES
from stream.world import World, small_world

# Read off figure 2 of Bendada, Salha and Bontempelli (2020), which has Deezer's real users.
PAPER = {
    "random": 1_310_000,
    "etc-seg-explore": 1_005_000,
    "kl-ucb-seg": 610_000,
    "etc-seg-exploit": 300_000,
    "ts-lin-naive": 300_000,
    "ts-lin-pessimistic": 275_000,
    "epsilon-greedy-exploit": 275_000,
    "ts-seg-naive": 267_000,
    "epsilon-greedy-explore": 252_000,
    "ts-seg-pessimistic": 160_000,
}
DEFAULT = {"policy.name": "logistic-ts", "policy.feedback": "attention"}
_FAVOURITE = 195  # the best playlist of many users


@dataclass(frozen=True)
class Findings:
    summaries: Mapping[str, RunSummary]
    targets: Mapping[str, bool]
    figures: Mapping[str, Any] = field(default_factory=dict)


def total(summary: RunSummary) -> float:
    return summary["cumulative_regret"][-1]


def paper(store: Store, world: World) -> Findings:
    """Every policy of the paper, and the default, learning as the authors' code does."""
    as_published = {"policy.feedback": "first-click", "join.visible": 12}
    found = {
        name: summarise(store.runs("deezer", world, {"policy.name": name, **as_published}))
        for name in [*PAPER, "logistic-ts"]
    }
    targets = {
        f"{name} within 10% of {PAPER[name]:,}": abs(total(found[name]) / PAPER[name] - 1) <= 0.1
        for name in ("random", "ts-seg-naive", "ts-seg-pessimistic")
    }
    return Findings(found, targets)


def default(store: Store, world: World) -> Findings:
    """`logistic-ts` under both ways of browsing, and its three main feedback rules."""
    most = {
        ("attention", "first-click"): 33_000,
        ("prefix", "first-click"): 60_000,
        ("examination", "first-click"): 32_000,
        ("attention", "swipe"): 34_000,
        ("prefix", "swipe"): 57_000,
        ("examination", "swipe"): 34_000,
    }
    found, targets = {}, {}
    for (rule, browse), bound in most.items():
        name, scenario = f"{rule}, {browse}", replace(store.scenario, browse=browse)
        settings = DEFAULT | {"policy.feedback": rule}
        found[name] = summarise(store.runs("deezer", world, settings, scenario))
        targets[f"{name}: at most {bound:,}"] = total(found[name]) <= bound
    last = found["examination, first-click"]["regret_last_rounds"]
    targets["examination, first-click: at most 100 a round at the end"] = last <= 100
    plain = store.runs(
        "deezer", world, DEFAULT | {"policy.feedback": "prefix", "policy.debias": False}
    )
    return Findings(found | {"prefix without debias, first-click": summarise(plain)}, targets)


def units(store: Store, world: World) -> Findings:
    """The same users, with each feature shifted and rescaled by a factor from 0.01 to 1,000."""
    rng, width = np.random.default_rng(0), world.users.features.shape[1]
    scale, shift = 10 ** rng.uniform(-2, 3, width), rng.uniform(-10, 10, width)
    users = replace(world.users, features=((world.users.features + shift) * scale).astype("f4"))
    weights, bias = world.weights[:, :-1], world.weights[:, -1]
    other = World(users, world.user_ids, np.column_stack([weights / scale, bias - weights @ shift]))
    found = {
        "as given": summarise(store.runs("deezer", world, DEFAULT)),
        "rescaled": summarise(store.runs("rescaled", other, DEFAULT)),
    }
    ratio = total(found["rescaled"]) / total(found["as given"])
    return Findings(found, {"rescaled within 10%": abs(ratio - 1) <= 0.1})


def newcomers(store: Store, world: World) -> Findings:
    """The favourite playlist and the one with the lowest bias are added in round 30."""
    late = [_FAVOURITE, int(world.weights[:, -1].argmin())]
    founders = np.delete(world.weights, late, axis=0)
    before = World(world.users, world.user_ids, founders)
    after = World(world.users, world.user_ids, np.vstack([founders, world.weights[late]]))
    good, poor = len(founders), len(founders) + 1

    def play(simulation: Simulation) -> Run:
        regret, exposure = [], {}
        for number in range(1, 40):
            if number == 30:
                simulation.world = after
                for item in (good, poor):
                    simulation.learner.items.set_active(str(item), True)
            played = simulation.step()
            regret.append(played.regret)
            for name, item in (("good", good), ("poor", poor)) if number >= 30 else ():
                exposure[f"{name} {number}"] = (played.carousels.items == item).any(axis=1).mean()
        return Run(regret, exposure)

    found = summarise(store.runs("newcomers", before, DEFAULT, play=play))
    ideal = float((after.best_items(np.arange(len(after.users)), 12) == good).any(axis=1).mean())
    shares = {name: [found[f"{name} {n}"] for n in range(30, 40)] for name in ("good", "poor")}
    targets = {
        "the favourite has half its ideal share in 10 rounds": shares["good"][-1] >= ideal / 2,
        "the poor item falls to under half its trial": shares["poor"][-1] < shares["poor"][0] / 2,
    }
    return Findings({}, targets, {"ideal share of carousels": ideal, **shares})


def drift(store: Store, world: World) -> Findings:
    """The items' weights are shuffled in round 50."""
    shuffled = np.random.default_rng(0).permutation(world.weights)
    changed = World(world.users, world.user_ids, shuffled)

    def play(simulation: Simulation) -> Run:
        regret = [simulation.step().regret for _ in range(49)]
        simulation.world = changed
        return Run(regret + [simulation.step().regret for _ in range(51)], {})

    found = {
        name: summarise(store.runs("drift", world, DEFAULT | {"policy.half_life": h}, play=play))
        for name, h in (("half-life 5", 5), ("no forgetting", 0))
    }
    forgetting, keeping = found.values()
    by_round = np.diff(forgetting["cumulative_regret"])
    earlier, last = float(by_round[38:48].mean()), float(by_round[-1])
    targets = {
        "round 100 within twice the earlier level": last <= 2 * earlier,
        "under a third of the regret of not forgetting": total(forgetting) < total(keeping) / 3,
    }
    return Findings(found, targets, {"rounds 40 to 49": earlier, "round 100": last})


def small(store: Store, _: World) -> Findings:
    """Every policy on the built-in small world."""
    world, scenario = small_world(0), Scenario(100, 1_000, "swipe", "sum")
    found, targets = {}, {}
    for rule in ("prefix", "first-click"):
        shared = {"policy.feedback": rule, "rank.size": 10, "join.visible": 5}
        variants = {name: {"policy.name": name} for name in POLICIES}
        variants["logistic-ts without debias"] = DEFAULT | {"policy.debias": False}
        for name, own in variants.items():
            found[f"{name}, {rule}"] = summarise(store.runs("small", world, own | shared, scenario))
        regret = {name: total(found[f"{name}, {rule}"]) for name in variants}
        worst = max(regret[name] for name in variants if name.startswith("logistic"))
        rival = min(regret["cluster-ts"], regret["bernoulli-ts"])
        targets[f"{rule}: the logistic policies beat cluster-ts and bernoulli-ts"] = worst < rival
    return Findings(found, targets)


EXPERIMENTS: dict[str, Callable[[Store, World], Findings]] = {
    each.__name__: each for each in (paper, default, units, newcomers, drift, small)
}
