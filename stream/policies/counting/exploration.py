"""How a counting policy turns counts into scores.

Each way to explore gives the `alpha` and `beta` of a draw, or an `index` and perhaps the `epsilon`
with which a list ignores it. Those for segments follow Bendada, Salha and Bontempelli (2020) and
their code. The cascade ones follow Kveton, Szepesvári, Wen and Ashkan (2015).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from stream.batch import Arrays, Floats

_TRACE = 1e-6  # of a sighting, below which forgetting has left an item as good as unseen


class Counts(NamedTuple):
    """Views and clicks by group and item, and the number of lists."""

    seen: Floats  # (groups, items)
    clicked: Floats  # (groups, items)
    lists: float

    def rates(self, unseen: float) -> Floats:
        return np.where(self.seen > _TRACE, self.clicked / np.maximum(self.seen, _TRACE), unseen)

    def smoothed_rates(self) -> Floats:
        """Shrink each rate by one click's worth toward the item's, and that toward the overall."""
        overall = (self.clicked.sum() + 0.5) / (self.seen.sum() + 1)
        by_item = (self.clicked.sum(axis=0) + 1) / (self.seen.sum(axis=0) + 1 / overall)
        rates: Floats = (self.clicked + 1) / (self.seen + 1 / by_item)
        return rates


Exploration = Callable[[Counts], Arrays]


def thompson(alpha: float, beta: float) -> Exploration:
    """Explore by a draw from the posterior of the prior Beta(alpha, beta)."""
    return lambda c: {"alpha": alpha + c.clicked, "beta": beta + c.seen - c.clicked}


def epsilon_greedy(epsilon: float) -> Exploration:
    """Serve a random list with chance epsilon; else the best rates, with unseen items first."""
    return lambda c: {"index": c.rates(unseen=1), "epsilon": np.array(epsilon)}


def explore_then_commit(times: int) -> Exploration:
    """Serve the least seen items until each has been seen so many times; then the best rates."""
    return lambda c: {"index": c.rates(unseen=0) + 2 * np.maximum(np.ceil(times - c.seen), 0)}


def kl_ucb(counts: Counts) -> Arrays:
    """Return the KL bound with a budget of log t, where t counts all rows."""
    return {"index": kl_bound(counts, np.log(max(counts.seen.sum(), 1)))}


def cascade_kl_ucb(counts: Counts) -> Arrays:
    """Return the KL bound with a budget of log t + 3 log log t, where t counts lists."""
    log_t = np.log(max(counts.lists, 3))
    return {"index": kl_bound(counts, log_t + 3 * np.log(log_t))}


def cascade_ucb(counts: Counts) -> Arrays:
    """rate + √(1.5 log t / seen), where t counts lists."""
    radius = np.sqrt(1.5 * np.log(max(counts.lists, 2)) / np.maximum(counts.seen, _TRACE))
    return {"index": counts.rates(unseen=1) + radius}


def kl_bound(counts: Counts, budget: float) -> Floats:
    """Return the largest q with seen·KL(rate ‖ q) ≤ budget, by bisection."""
    rates = counts.rates(unseen=1)
    allowed = budget / np.maximum(counts.seen, _TRACE)
    bound, step = rates.copy(), 1 - rates
    for _ in range(24):  # as far as float32 can tell
        step /= 2
        q = bound + step
        bound = np.where(rel_entr(rates, q) + rel_entr(1 - rates, 1 - q) <= allowed, q, bound)
    return bound
