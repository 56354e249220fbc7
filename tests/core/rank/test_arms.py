from collections import Counter

import numpy as np
from scipy import stats

from stream.core.rank.arms import assign

USERS = [f"user-{n}" for n in range(20_000)]
ARMS = {"default": 85, "challenger": 10, "random": 5}


def split(arms, surface="home", users=USERS, seed=0):
    return assign(surface, arms, users, np.random.default_rng(seed))


def test_users_and_anonymous_requests_are_split_by_the_weights():
    for users in (USERS, [None] * len(USERS)):
        counts = Counter(split(ARMS, users=users))
        assert stats.chisquare([counts[a] for a in ARMS], [17_000, 2_000, 1_000]).pvalue > 0.001


def test_an_arm_depends_on_neither_the_process_nor_the_order_of_the_weights():
    assert split(ARMS) == split(dict(reversed(ARMS.items())), seed=1)


def test_raising_a_weight_moves_users_only_to_that_arm():
    moves = zip(split(ARMS), split(ARMS | {"challenger": 50}), strict=True)

    assert {after for before, after in moves if before != after} == {"challenger"}


def test_surfaces_split_independently():
    halves = {"a": 1, "b": 1}
    cells = Counter(zip(split(halves), split(halves, "basket"), strict=True))

    assert stats.chisquare(list(cells.values())).pvalue > 0.001 and len(cells) == 4
