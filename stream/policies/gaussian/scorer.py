"""Serves a Gaussian policy. θ is never drawn, as xᵀθ is exactly N(xᵀμ, xᵀΣx)."""

from copy import copy
from typing import Self

import numpy as np
from scipy.special import expit

from stream.batch import Arrays, Floats, Ints, Users
from stream.policies.features import Units
from stream.policies.protocol import Scores

_PRODUCTS = 1 << 22  # of two features, held at a time for a full covariance


def probabilities(scores: Floats, logistic: bool) -> Floats:
    chances: Floats = expit(scores) if logistic else np.clip(scores, 0, 1)
    return chances


class GaussianScorer:
    """Gives the mean and variance of each item's score for each user."""

    def __init__(self, exported: Arrays) -> None:
        self.units = Units.of(exported)
        self.logistic, self.optimistic = bool(exported["logistic"]), bool(exported["optimistic"])
        self.mean = exported["mean"].T.copy()  # (size, items)
        # s²Σ: its diagonal, or its upper triangle with the cells off the diagonal doubled.
        self.spread = exported["spread"].T.copy()
        self.pairs = np.triu_indices(len(self.mean)) if len(self.spread) > len(self.mean) else None

    def score(self, users: Users, rng: np.random.Generator) -> Scores:
        z = self.units.standardise(users)
        mean, variance = z @ self.mean, self._variance(z)
        if self.optimistic:
            return Scores(mean + 2 * np.sqrt(variance), logits=self.logistic)
        return Scores(mean, variance, self.logistic)

    def expect(self, users: Users) -> Floats:
        return probabilities(self.units.standardise(users) @ self.mean, self.logistic)

    def subset(self, items: Ints) -> Self:
        chosen = copy(self)
        chosen.mean, chosen.spread = self.mean[:, items], self.spread[:, items]
        return chosen

    def _variance(self, z: Floats) -> Floats:
        if self.pairs is None:
            return (z * z) @ self.spread
        left, right = self.pairs
        blocks = np.array_split(z, 1 + len(z) * len(left) // _PRODUCTS)
        variance = np.vstack([(rows[:, left] * rows[:, right]) @ self.spread for rows in blocks])
        return np.maximum(variance, 0, out=variance)
