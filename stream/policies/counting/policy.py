"""Policies that count: how often each group of users has seen each item, and clicked it.

A policy here is a grouping (`groups.py`) and a way to explore (`exploration.py`).
"""

import numpy as np

from stream.batch import Arrays, Bools, Floats, Ints, Users
from stream.policies.arrays import grown, nested, part
from stream.policies.counting.exploration import Counts, Exploration
from stream.policies.counting.groups import Clusters, Grouping, groups_of
from stream.policies.protocol import Scores


class CountingScorer:
    """Serves a counting policy from its exported tables."""

    def __init__(self, exported: Arrays) -> None:
        self.exported = exported

    def score(self, users: Users, rng: np.random.Generator) -> Scores:
        exported = self.exported
        groups = groups_of(users, exported)
        if "alpha" in exported:
            return Scores(_beta(exported["alpha"][groups], exported["beta"][groups], rng))
        scores = exported["index"][groups]
        if "epsilon" in exported:
            exploring = np.flatnonzero(rng.random(len(users)) < exported["epsilon"])
            scores[exploring] = rng.random((len(exploring), scores.shape[1]), np.float32)
        return Scores(scores)

    def expect(self, users: Users) -> Floats:
        rates: Floats = self.exported["rates"][groups_of(users, self.exported)]
        return rates


def _beta(alpha: Floats, beta: Floats, rng: np.random.Generator) -> Floats:
    """Beta draws. Most have α = 1, as nobody has clicked, and then 1 − e^(−E/β) is far quicker."""
    draws: Floats = -np.expm1(-rng.standard_exponential(beta.shape, np.float32) / beta)
    clicked = np.flatnonzero(alpha != 1)
    draws.put(clicked, rng.beta(alpha.take(clicked), beta.take(clicked)))
    return draws


class Counting:
    """Counts the views and clicks of each item by each group of users."""

    def __init__(self, grouping: Grouping, exploration: Exploration) -> None:
        self.grouping = grouping
        self.exploration = exploration
        # (groups + 1, items). The last row stays empty, for segments that are not known.
        self.seen = np.zeros((len(grouping) + 1, 0))
        self.clicked = np.zeros_like(self.seen)
        self.lists = 0.0

    def grow(self, items: int, width: int) -> None:
        self.seen = grown(self.seen, len(self.grouping) + 1, items)
        self.clicked = grown(self.clicked, *self.seen.shape)

    def expect(self, users: Users, items: Ints) -> Floats:
        groups = groups_of(users, self.grouping.export())
        rates: Floats = self._counts().smoothed_rates()[groups[:, None], items]
        return rates

    def update(
        self, users: Users, items: Ints, clicks: Bools, weights: Floats, selected: Bools
    ) -> None:
        before = len(self.grouping)
        self.grouping.observe(users)
        count = len(self.grouping)
        self.grow(self.seen.shape[1], users.features.shape[1])
        if count > before and isinstance(self.grouping, Clusters):
            # The clusters inherit what the warm-up taught, in equal parts.
            self.seen[:-1], self.clicked[:-1] = self.seen[0] / count, self.clicked[0] / count
        groups = groups_of(users, self.grouping.export())
        lists, slots = np.nonzero((weights > 0) & (groups < count)[:, None])
        cells = groups[lists], items[lists, slots]
        np.add.at(self.seen, cells, weights[lists, slots])
        np.add.at(self.clicked, cells, (weights * clicks)[lists, slots])
        self.lists += len(items)

    def forget(self, keep: float) -> None:
        self.seen *= keep
        self.clicked *= keep
        self.lists *= keep

    def state(self) -> Arrays:
        return {
            "seen": self.seen.copy(),
            "clicked": self.clicked.copy(),
            "lists": np.array(self.lists),
            **nested("groups", self.grouping.state()),
        }

    def restore(self, state: Arrays) -> None:
        self.seen, self.clicked = state["seen"].copy(), state["clicked"].copy()
        self.lists = float(state["lists"])
        self.grouping.restore(part("groups", state))

    def export(self) -> Arrays:
        counts = self._counts()
        tables = {"rates": counts.smoothed_rates(), **self.exploration(counts)}
        return {name: a.astype(np.float32) for name, a in tables.items()} | self.grouping.export()

    @staticmethod
    def scorer(exported: Arrays) -> CountingScorer:
        return CountingScorer(exported)

    def _counts(self) -> Counts:
        return Counts(self.seen, self.clicked, self.lists)
