"""Features in standard units, so that nothing depends on the units or offsets that they came in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream.batch import Arrays, Bools, Floats, Ints, Users
from stream.compiling import compiled_sums
from stream.policies import sentinels

_SAMPLE = 512  # users by whom each column's usual range is judged
_TRUSTED = 20  # values off the sample's median, after which no single one can set that range
_REACH = 8  # typical distances from the median, past which a value is clipped
_WILD = 12  # times as far, past which a value teaches no more than a missing one
_DOUBTFUL_REACH = 100  # standard deviations, while the sample cannot be trusted
_MEMORY = 1_000_000  # users; the sample follows about this many of the latest
_LEAST_COUNT = 1_000
_LEAST_SPREAD = 1e-18
_BY_COLUMN = ("count", "origin", "mean", "variance", "median", "typical", "reach")


@dataclass(frozen=True, slots=True)
class Units:
    """Standardises features: z = (x − centre)·gain. One that never varied has gain 0."""

    centre: Floats  # (width,), float32
    gain: Floats  # (width,), float32
    bounds: Floats  # (2, width), float32: the least and the greatest z
    sentinels: Floats  # (pairs, 2): a column, and a value that stands for a missing one there

    def standardise(self, users: Users) -> Floats:
        """(users, width + 1), float32, with a last column of ones for the bias."""
        features = sentinels.as_missing(users.features, self.sentinels)
        return _standardise(features, users.known, self.centre, self.gain, self.bounds)

    def is_near(self, other: Self) -> bool:
        moved = np.abs(self.centre - other.centre) * self.gain
        return bool((moved < 0.1).all()) and np.allclose(self.gain, other.gain, rtol=0.1, atol=0)

    def arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in ("centre", "gain", "bounds", "sentinels")}

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        wide = np.outer([-1, 1], np.full(len(arrays["gain"]), _DOUBTFUL_REACH)).astype(np.float32)
        bounds, codes = arrays.get("bounds", wide), arrays.get("sentinels", np.zeros((0, 2)))
        return cls(arrays["centre"], arrays["gain"], bounds, codes)


class Moments:
    """The running mean and variance of each column, after clipping to its usual range.

    That range comes from quantiles of a sample of the users, which a few wild values cannot move.
    Values are kept about an origin, the first median, so that a large offset costs no precision.
    """

    def __init__(self, width: int) -> None:
        self.count = np.zeros(width)
        self.origin = np.zeros(width)
        self.mean = np.zeros(width)
        self.variance = np.zeros(width)
        self.indicators = np.zeros(width, bool)
        self.median = np.zeros(width)  # about the origin
        self.typical = np.zeros(width)  # distance from the median; near 1 standard deviation
        self.reach = np.full(width, np.inf)  # from the median, at which values are clipped
        self.sample = np.zeros((0, width), np.float32)
        self.offered = 0.0  # users who could have entered the sample
        self.sentinels: Floats = np.zeros((0, 2))  # as in `Units`

    def widen(self, indicators: Bools) -> None:
        added = len(indicators)
        for name in _BY_COLUMN:
            setattr(self, name, np.append(getattr(self, name), np.zeros(added)))
        self.indicators = np.append(self.indicators, indicators)
        self.typical[self.indicators] = self.reach[self.indicators] = 1
        self.sample = np.pad(self.sample, ((0, 0), (0, added)), constant_values=np.nan)
        if not indicators.all():  # so that the new columns soon fill the sample
            self.offered = min(self.offered, _SAMPLE)

    def keep(self, kept: Ints) -> None:
        for name in (*_BY_COLUMN, "indicators", "sample"):
            setattr(self, name, getattr(self, name).take(kept, -1))
        self.sentinels = sentinels.find(self.sample)

    def observe(self, users: Users) -> tuple[Floats, Bools]:
        """Count these users. Return their `rows`, and the columns that have started afresh.

        A column does so when its earlier values prove wild. What they taught should be dropped.
        """
        features = users.features[users.known]
        self._add_to_sample(features)
        self.sentinels = sentinels.find(self.sample)
        restarted = self._judge_ranges(sentinels.as_missing(features, self.sentinels))
        rows, count, total, squares = self._about_origin(users)
        before, self.count = self.count, self.count + count
        shift = total / np.maximum(self.count, 1)
        self.variance = (before * self.variance + squares) / np.maximum(self.count, 1) - shift**2
        self.variance, self.mean = np.maximum(self.variance, 0), self.mean + shift
        rows[~users.known, :-1] = self.mean
        return rows, restarted

    def rows(self, users: Users) -> Floats:
        """Return the users as (users, width + 1): about the origin, then a 1."""
        return self._about_origin(users)[0]

    def decay(self, keep: float) -> None:
        """Let later users count for more, so that the average user follows the population."""
        self.count = np.maximum(keep * self.count, np.minimum(self.count, _LEAST_COUNT))
        self.offered = max(keep * self.offered, min(self.offered, _LEAST_COUNT))

    def units(self) -> Units:
        # The floor gives a column of two values one scale, however rare either of them is.
        spread = np.maximum(np.sqrt(self.variance), self.typical / 2)
        gain = (spread > _LEAST_SPREAD) / np.maximum(spread, _LEAST_SPREAD)
        ends = self.median - self.mean + np.outer([-1, 1], np.minimum(self.reach, 1e30))
        bounds = np.clip(ends * gain, -_DOUBTFUL_REACH, _DOUBTFUL_REACH)
        arrays = self.origin + self.mean, gain, bounds, self.sentinels
        return Units(*(array.astype(np.float32) for array in arrays))

    def state(self) -> Arrays:
        state = {name: np.array(value) for name, value in vars(self).items()}
        state["reach"] = np.minimum(self.reach, 1e30)
        if len(set(self.count)) <= 1:  # as format 1 has it
            state["count"] = np.array(self.count.max(initial=0))
        return state

    def restore(self, state: Arrays) -> None:
        """Take a `state`. What an older one lacks starts empty."""
        for name, empty in vars(Moments(len(state["mean"]))).items():
            setattr(self, name, np.array(state.get(name, empty)))
        self.count, self.offered = np.full(len(self.mean), self.count), float(self.offered)

    def _about_origin(self, users: Users) -> tuple[Floats, Floats, Floats, Floats]:
        features = sentinels.as_missing(users.features, self.sentinels)
        features = np.require(features, np.float32, ["C", "W"])
        known = users.known.copy()
        return _about_origin(features, known, self.origin, self.mean, self.median, self.reach)

    def _add_to_sample(self, features: Floats) -> None:
        """Reservoir sampling, seeded by the count so that a restored run goes the same way."""
        room = _SAMPLE - len(self.sample)
        self.sample = np.vstack([self.sample, features[:room]])
        ranks = self.offered + 1 + np.arange(len(features))[room:]
        rng = np.random.default_rng([int(self.offered), int(self.count.sum())])
        places = (rng.random(len(ranks)) * np.minimum(ranks, _MEMORY)).astype(int)
        self.sample[places[places < _SAMPLE]] = features[room:][places < _SAMPLE]
        self.offered += len(features)

    def _judge_ranges(self, features: Floats) -> Bools:
        columns = np.flatnonzero(~self.indicators)
        sample = sentinels.as_missing(self.sample, self.sentinels)
        median, typical, varied = _ranges(sample[:, columns])
        # A rare value may be missing from the sample, so this batch speaks for such a column too.
        if (few := varied < _TRUSTED).any():
            more = np.vstack([sample[:, columns[few]], features[:, columns[few]]])
            median[few], typical[few], varied[few] = _ranges(more)
        spread = np.sqrt(self.variance[columns])
        extent = np.abs(self.origin[columns] + self.mean[columns] - median) + spread
        trusted, unseen = varied >= _TRUSTED, self.count[columns] == 0
        restarted = np.zeros(len(self.count), bool)
        restarted[columns] = trusted & ~unseen & (extent > 2 * _REACH * typical)
        fresh = restarted[columns] | unseen
        self.origin[columns[fresh]] = median[fresh]
        self.count[restarted] = self.mean[restarted] = self.variance[restarted] = 0
        self.median[columns] = median - self.origin[columns]
        self.typical[columns] = np.where(typical > 0, typical, self.typical[columns])
        leeway = np.where(trusted, 0, _DOUBTFUL_REACH * spread)
        self.reach[columns] = np.maximum(_REACH * self.typical[columns], leeway)
        return restarted


def _ranges(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each column's median, the typical distance from it, and how many values are off it.

    That distance is half the 95th percentile or, for a column that seldom varies, the median of
    the distances that are not 0. A NaN is left out, as it sorts last.
    """
    if not len(values):
        return np.zeros(values.shape[1]), np.zeros(values.shape[1]), np.zeros(values.shape[1])
    columns = np.arange(values.shape[1])
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    median = np.nan_to_num(np.sort(values.T)[columns, last // 2])
    distances = np.sort(np.abs(values - median).T)
    varied = np.count_nonzero(distances > 0, axis=1)
    wide, middle = distances[columns, last * 95 // 100], distances[columns, last - varied // 2]
    typical = np.nan_to_num(np.maximum(wide / 2, middle))
    return median.astype(float), typical.astype(float), varied.astype(float)


@compiled_sums
def _standardise(
    features: Floats, known: Bools, centre: Floats, gain: Floats, bounds: Floats
) -> Floats:
    z = np.zeros((len(known), len(centre) + 1), np.float32)
    for row in range(len(known)):
        z[row, -1] = 1
        for j in range(len(centre) if known[row] else 0):
            scaled = (features[row, j] - centre[j]) * gain[j]
            z[row, j] = min(max(scaled, bounds[0, j]), bounds[1, j]) if scaled == scaled else 0
    return z


@compiled_sums
def _about_origin(
    features: Floats, known: Bools, origin: Floats, mean: Floats, median: Floats, reach: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the rows, and each column's count, sum and sum of squares about the mean."""
    users, width = features.shape
    rows = np.empty((users, width + 1), np.float32)
    count, total, squares = np.zeros(width), np.zeros(width), np.zeros(width)
    for row in range(users):
        rows[row, width] = 1
        for j in range(width):
            off = features[row, j] - origin[j] - median[j]
            given = known[row] & (abs(off) <= _WILD * reach[j])  # which a NaN is not
            distance = min(max(off, -reach[j]), reach[j]) + median[j] - mean[j]
            distance = distance if given else 0.0
            rows[row, j] = mean[j] + distance
            count[j] += given
            total[j] += distance
            squares[j] += distance * distance
    return rows, count, total, squares
