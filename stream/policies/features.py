"""Features in standard units, so that nothing depends on the units or offsets that they came in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream.batch import Arrays, Bools, Floats, Ints, Users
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
        scaled[np.isnan(scaled)] = 0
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
    """The running mean and variance of each column, about an origin that never moves.

    The origin is a typical first value, so that a large offset costs no precision.
    """

    def __init__(self, width: int) -> None:
        self.count = np.zeros(width)
        self.origin = np.zeros(width)
        self.mean = np.zeros(width)
        self.variance = np.zeros(width)
        self.indicators = np.zeros(width, bool)

    def widen(self, indicators: Bools) -> None:
        for name in ("count", "origin", "mean", "variance"):
            setattr(self, name, np.append(getattr(self, name), np.zeros(len(indicators))))
        self.indicators = np.append(self.indicators, indicators)

    def observe(self, users: Users) -> Floats:
        """Count these users, and return their `rows`."""
        features = users.features[users.known]
        for column in np.flatnonzero((self.count == 0) & ~self.indicators):
            first = features[~np.isnan(features[:, column]), column][:1000]
            if len(first):
                self.origin[column] = np.quantile(first, 0.5, method="lower")
        rows, count, total, squares = self._about_origin(users)
        before, self.count = self.count, self.count + count
        shift = total / np.maximum(self.count, 1)
        self.variance = (before * self.variance + squares) / np.maximum(self.count, 1) - shift**2
        self.variance, self.mean = np.maximum(self.variance, 0), self.mean + shift
        rows[~users.known, :-1] = self.mean
        return rows

    def rows(self, users: Users) -> Floats:
        """Return the users as (users, width + 1): about the origin, then a 1."""
        return self._about_origin(users)[0]

    def forget(self, keep: float) -> None:
        """Let later users count for more, so that the average user follows the population."""
        self.count = np.maximum(keep * self.count, np.minimum(self.count, 10 * _SETTLED))

    def units(self) -> Units:
        spread = np.where(self.indicators, 1, np.sqrt(self.variance))
        gain = (spread > _LEAST_SPREAD) / np.maximum(spread, _LEAST_SPREAD)
        return Units((self.origin + self.mean).astype(np.float32), gain.astype(np.float32))

    def state(self) -> Arrays:
        state = {name: np.array(value) for name, value in vars(self).items()}
        if not self.indicators.any():
            del state["indicators"]
        if len(set(self.count)) <= 1:
            state["count"] = np.array(self.count.max(initial=0))
        return state

    def restore(self, state: Arrays) -> None:
        self.origin, self.mean = state["origin"].copy(), state["mean"]
        self.variance, self.count = state["variance"], np.full(len(self.mean), state["count"])
        self.indicators = state.get("indicators", np.zeros(len(self.mean), bool))

    def _about_origin(self, users: Users) -> tuple[Floats, Floats, Floats, Floats]:
        features = np.require(users.features, np.float32, ["C", "W"])
        reach = self._reach(features, np.flatnonzero(users.known))
        return _about_origin(features, users.known.copy(), self.origin, self.mean.copy(), reach)

    def _reach(self, features: Floats, known: Ints) -> Floats:
        """How far from the mean to clip, as one absurd value must not set a scale for good."""
        spread = np.where(self.indicators, 1, np.sqrt(self.variance))
        for column in np.flatnonzero((spread == 0) | (self.count < _SETTLED)):
            distances = np.abs(features[known, column] - self.origin[column] - self.mean[column])
            if (distances > 0).any():
                typical = np.quantile(distances[distances > 0], 0.5, method="lower")
                spread[column] = max(spread[column], typical)
        reach: Floats = REACH * spread
        return reach


@compiled_sums
def _about_origin(
    features: Floats, known: Bools, origin: Floats, mean: Floats, reach: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The rows, and each column's count and sums of distances from the mean and of the squares."""
    users, width = features.shape
    rows = np.empty((users, width + 1), np.float32)
    count, total, squares = np.zeros(width), np.zeros(width), np.zeros(width)
    for row in range(users):
        rows[row, width] = 1
        for j in range(width):
            given = known[row] and not np.isnan(features[row, j])
            distance = min(max(features[row, j] - origin[j] - mean[j], -reach[j]), reach[j])
            distance = distance if given else 0.0
            rows[row, j] = mean[j] + distance
            count[j] += given
            total[j] += distance
            squares[j] += distance * distance
    return rows, count, total, squares
