"""Bandit policies, one package a family."""

from collections.abc import Callable
from difflib import get_close_matches
from importlib.metadata import entry_points

import numpy as np

from stream.batch import Arrays
from stream.config.learning import PolicySettings
from stream.errors import CarouselError
from stream.policies.counting import Counting, exploration
from stream.policies.counting.groups import Clusters, Everyone, Segments
from stream.policies.gaussian import Gaussian, Logistic
from stream.policies.gaussian.diagonal import Diagonal
from stream.policies.protocol import Policy, Scorer, Scores

__all__ = ["POLICIES", "Policy", "Scorer", "Scores", "check", "create", "scorer"]

ENTRY_POINTS = "carousel_stream.policies"  # the group in which a package registers its own

POLICIES: dict[str, Callable[[PolicySettings, np.random.Generator], Policy]] = {
    "logistic-ts": lambda s, _: Logistic(s),
    "logistic-ucb": lambda s, _: Logistic(s, optimistic=True),
    "logistic-ts-fixed": lambda s, _: Gaussian.textbook(s),
    "lin-ts": lambda s, _: Gaussian(s, logistic=False),
    "lin-ucb": lambda s, _: Gaussian(s, logistic=False, optimistic=True),
    "ts-lin-naive": lambda *_: Diagonal(bias=0),
    "ts-lin-pessimistic": lambda *_: Diagonal(bias=-5),
    "ts-seg-naive": lambda *_: Counting(Segments(), exploration.thompson(1, 1)),
    "ts-seg-pessimistic": lambda *_: Counting(Segments(), exploration.thompson(1, 99)),
    "kl-ucb-seg": lambda *_: Counting(Segments(), exploration.kl_ucb),
    "etc-seg-explore": lambda *_: Counting(Segments(), exploration.explore_then_commit(100)),
    "etc-seg-exploit": lambda *_: Counting(Segments(), exploration.explore_then_commit(20)),
    "epsilon-greedy-explore": lambda *_: Counting(Segments(), exploration.epsilon_greedy(0.1)),
    "epsilon-greedy-exploit": lambda *_: Counting(Segments(), exploration.epsilon_greedy(0.01)),
    "cluster-ts": lambda s, rng: Counting(Clusters(s.clusters, rng), exploration.thompson(1, 1)),
    "bernoulli-ts": lambda *_: Counting(Everyone(), exploration.thompson(1, 1)),
    "cascade-ucb": lambda *_: Counting(Everyone(), exploration.cascade_ucb),
    "cascade-kl-ucb": lambda *_: Counting(Everyone(), exploration.cascade_kl_ucb),
    "random": lambda *_: Counting(Everyone(), exploration.epsilon_greedy(1)),
}


def check(name: str) -> None:
    """Make sure that `POLICIES` has this name, loading its entry point if it is not built in."""
    if name in POLICIES:
        return
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        known = [*POLICIES, *sorted(installed.names - POLICIES.keys())]
        nearest = get_close_matches(name, known, n=1, cutoff=0)[0]
        raise CarouselError(
            f"{name!r} is not a policy. Did you mean {nearest}? "
            f"The policies are {', '.join(known)}. One of your own must be installed here."
        )
    try:
        POLICIES[name] = installed[name].load()
    except Exception as error:
        place = installed[name].value
        raise CarouselError(f"The policy {name} did not load from {place}: {error!r}.") from error


def create(settings: PolicySettings, rng: np.random.Generator) -> Policy:
    """Return the policy that the settings name, knowing nothing yet."""
    check(settings.name)
    return POLICIES[settings.name](settings, rng)


def scorer(name: str, exported: Arrays) -> Scorer:
    """Return what serves the export of the policy of this name."""
    return create(PolicySettings(name=name), np.random.default_rng(0)).scorer(exported)
