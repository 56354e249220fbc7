"""95% intervals for rates of rare events, from running sums."""

from copy import deepcopy
from math import hypot, sqrt

import numpy as np
from scipy.special import betaincinv, gammaincinv

from stream.batch import Floats, Ints
from stream.offline.replay.results import Interval

Z = 1.959964
CHANGE = 0.1  # the relative change that a forecast of traffic is made for
_POWER_Z = 0.841621  # which that traffic finds four times in five


class Ratio:
    """Σy / Σn over independent units, such as carousels, whose slots may depend on each other."""

    def __init__(self) -> None:
        self.units = 0
        self._sums = np.zeros(5)

    def add(self, y: Floats | Ints, n: Floats | Ints) -> None:
        y, n = y.astype(float), n.astype(float)
        self.units += len(y)
        self._sums += y.sum(), n.sum(), y @ y, y @ n, n @ n

    @property
    def total(self) -> float:
        return float(self._sums[1])

    @property
    def value(self) -> float:
        return float(self._sums[0]) / self.total if self.total else 0.0

    @property
    def variance(self) -> float:
        """By the delta method: the spread of y − value·n, over (Σn)²."""
        if self.units < 2 or not self.total:
            return 0.0
        yy, yn, nn = self._sums[2:].tolist()
        squares = max(yy - 2 * self.value * yn + self.value**2 * nn, 0)
        return squares / self.total**2 * self.units / (self.units - 1)


def rate_interval(value: float, variance: float, size: float, spread: float = 1) -> Interval:
    """Return the interval of a click rate that rests on `size` slots, or as good as that many.

    With few clicks, or heavy weights, a sample that happens to miss the rare large terms has both
    a low estimate and a low variance, and the normal interval lies below the truth. So the upper
    end is that of a gamma distribution with one more click (Fay and Feuer, 1997), which for equal
    weights is the exact Poisson limit. With many clicks the two agree.

    That click falls on a slot by its weight, and so adds 1 / size on average. `spread` is the mean
    square of what it adds, over the square of that mean: 1 for equal weights.
    """
    if size < 2:
        return Interval(value, min(value, 0), max(value, 1))
    margin, step = Z * sqrt(variance), 1 / size
    mean = max(value, 0) + step
    # A gamma's upper end falls again once its shape is tiny, so the plain form is a floor.
    scales = (variance + np.array([1, spread]) * step**2) / mean
    high = max(float(np.max(gammaincinv(mean / scales, 0.975) * scales)), max(value, 0) + margin)
    low = min(value - margin, 1 - Z**2 * step)  # all slots clicked is no proof of a rate of 1
    return Interval(value, min(max(low, 0), value), max(min(high, 1), value))


def share_interval(clicks: float, slots: float) -> Interval:
    rate = clicks / slots
    return rate_interval(rate, rate * (1 - rate) / slots, slots)


def mean_limit(
    ratio: Ratio, unit: tuple[float, float], span: tuple[float, float], q: float
) -> float:
    """Return the quantile `q` of a mean that lies in `span`, had there been one more unit (y, n).

    A small sample tends to miss the rare extreme unit, and then understates its own spread. So
    each end of an interval supposes one such unit, and is read from the beta distribution with
    the resulting mean and variance. For units of 0 or 1 that is Clopper and Pearson's exact limit.
    """
    ratio, (bottom, top) = deepcopy(ratio), span
    ratio.add(np.array(unit[:1]), np.array(unit[1:]))
    mean = (ratio.value - bottom) / (top - bottom)
    variance = ratio.variance * (ratio.units - 1) / (ratio.units + 1) / (top - bottom) ** 2
    if not variance or (size := mean * (1 - mean) / variance - 1) <= 0:
        return ratio.value
    return bottom + (top - bottom) * float(betaincinv(mean * size, (1 - mean) * size, q))


def difference(rate: Interval, base: Interval, outer: bool = False) -> Interval:
    """Return rate − base for independent samples, from their own lopsided intervals.

    The margins add as squares (the MOVER method), or with `outer` in full.
    """
    down, up = (
        (rate.value - rate.low, base.high - base.value),
        (
            rate.high - rate.value,
            base.value - base.low,
        ),
    )
    below, above = (sum(margins) if outer else hypot(*margins) for margins in (down, up))
    gap = rate.value - base.value
    return Interval(gap, gap - below, gap + above)


def uplift(rate: Interval, base: Interval, outer: bool = False) -> Interval | None:
    """Return rate / base − 1, or None if the base may be 0 or the rate negative.

    It holds each r − 1 for which the `difference` of rate and r·base holds 0.
    """
    if base.low <= 0 or rate.low < 0:
        return None
    low, high = rate.low / base.high, rate.high / base.low
    if not outer:
        both = rate.value * base.value
        a, b, c, d = (
            end * (2 * each.value - end) for each in (rate, base) for end in (each.low, each.high)
        )
        low = a / (both + sqrt(max(both**2 - a * d, 0))) if a else 0
        high = (both + sqrt(max(both**2 - b * c, 0))) / c
    return Interval(rate.value / base.value - 1, low - 1, high - 1)


def traffic_needed(variance: float, base: float) -> float:
    """Return the multiple of a log that finds a `CHANGE` of `base`, from a gap's variance."""
    return variance * ((Z + _POWER_Z) / (CHANGE * base)) ** 2
