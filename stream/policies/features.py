"""Features in standard units, so that nothing depends on the units or offsets that they came in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream.batch import Arrays, Floats, Ints, Users
from stream.compiling import compiled_sums

REACH = 100  # standard deviations, past which a value is taken for a fault and clipped
_SETTLED = 100  # users after which a feature's spread is trusted to judge the next values
_LEAST_SPREAD = 1e-18


@dataclass(frozen=True, slots=True)
class Units:
    """Standardises features: z = (x − centre)·gain. One that never varied has gain 0."""

    centre: Floats  # (width,), float32
    gain: Floats  # (width,), float32

    def standardise(self, users: Users) -> Floats:
        """(users, width + 1), float32, with a last column of ones for the bias."""
        z = np.ones((len(users), len(self.centre) + 1), np.float32)
        scaled = (users.features - self.centre) * self.gain
        scaled *= users.known[:, None]
        np.minimum(np.maximum(scaled, -REACH, out=scaled), REACH, out=z[:, :-1])
        return z

    def is_near(self, other: Self) -> bool:
        moved = np.abs(self.centre - other.centre) * self.gain
        return bool((moved < 0.1).all()) and np.allclose(self.gain, other.gain, rtol=0.1, atol=0)

    def arrays(self) -> Arrays:
        return {"centre": self.centre, "gain": self.gain}

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        return cls(arrays["centre"], arrays["gain"])


class Moments:
    """The running mean and variance of the features, about an origin that never moves.

    The origin is a typical first user, so that a large offset costs no precision.
    """

    def __init__(self, width: int) -> None:
        self.count = 0.0
        self.origin = np.zeros(width)
        self.mean = np.zeros(width)
        self.variance = np.zeros(width)

    def observe(self, users: Users) -> Floats:
        """Count these users, and return them as (users, width + 1): about the origin, then a 1."""
        known = np.flatnonzero(users.known)
        if len(known) and not self.count:
            first = users.features[known[:1000]]
            self.origin = np.quantile(first, 0.5, axis=0, method="lower").astype(float)
        features = np.require(users.features, np.float32, ["C", "W"])
        reach = self._reach(features, known)
        rows, total, squares = _about_origin(features, known, self.origin, self.mean, reach)
        if len(known):
            before, self.count = self.count, self.count + len(known)
            shift = total / self.count
            self.variance = (before * self.variance + squares) / self.count - shift**2
            self.variance, self.mean = np.maximum(self.variance, 0), self.mean + shift
        rows[~users.known, :-1] = self.mean
        return rows

    def forget(self, keep: float) -> None:
        """Let later users count for more, so that the average user follows the population."""
        self.count = max(keep * self.count, min(self.count, 10 * _SETTLED))

    def units(self) -> Units:
        spread = np.sqrt(self.variance)
        gain = (spread > _LEAST_SPREAD) / np.maximum(spread, _LEAST_SPREAD)
        return Units((self.origin + self.mean).astype(np.float32), gain.astype(np.float32))

    def state(self) -> Arrays:
        return {name: np.array(value) for name, value in vars(self).items()}

    def restore(self, state: Arrays) -> None:
        self.count = float(state["count"])
        self.origin, self.mean, self.variance = state["origin"], state["mean"], state["variance"]

    def _reach(self, features: Floats, known: Ints) -> Floats:
        """How far from the mean to clip, as one absurd value must not set a scale for good."""
        spread = np.sqrt(self.variance)
        for column in np.flatnonzero((spread == 0) | (self.count < _SETTLED)):
            distances = np.abs(features[known, column] - self.origin[column] - self.mean[column])
            if distances.any():
                typical = np.quantile(distances[distances > 0], 0.5, method="lower")
                spread[column] = max(spread[column], typical)
        reach: Floats = REACH * spread
        return reach


@compiled_sums
def _about_origin(
    features: Floats, known: Ints, origin: Floats, mean: Floats, reach: Floats
) -> tuple[Floats, Floats, Floats]:
    """The rows of `observe`, and the sums of their distances from the mean and of the squares."""
    count, width = features.shape
    rows = np.empty((count, width + 1), np.float32)
    total, squares = np.zeros(width), np.zeros(width)
    for row in range(count):
        rows[row, width] = 1
    for row in known:
        for j in range(width):
            distance = min(max(features[row, j] - origin[j] - mean[j], -reach[j]), reach[j])
            rows[row, j] = mean[j] + distance
            total[j] += distance
            squares[j] += distance * distance
    return rows, total, squares
