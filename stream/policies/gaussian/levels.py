"""Each item's level (`evidence.py`) under its exact likelihood: a problem in one dimension.

A mode understates the mean click rate of a little-known item. The variational fit of a Gaussian to
a count puts that right: it is the mode under a prior whose mean is raised by half the posterior's
variance. That rise is the item's *lift*.
"""

from typing import NamedTuple

import numpy as np

from stream.batch import Bools, Floats, Ints
from stream.compiling import compiled_sums
from stream.policies.gaussian.evidence import (
    NO_CURVATURE,
    Evidence,
    binomial,
    mean_row,
    move_anchor,
)
from stream.policies.gaussian.kernels import dot, variance_along

_TOLERANCE = 0.04  # in logits, within which an expansion or a lift is left as it is
MOST_LIFT = 1.0
_LEAST_PRECISION = 0.02
_WELL_KNOWN = 100.0  # curvature, past which the prior's shape no longer matters
_GRID = np.linspace(-4.5, 4.5, 25)  # in standard deviations


class Level(NamedTuple):
    """An item's level as the Gaussian posterior has it."""

    value: float
    variance: float
    precision: float  # that is not from the item's own likelihood of the level
    slope: float  # of the expansion of that likelihood, at the value


@compiled_sums
def level_of(evidence: Evidence, item: int, mean: Floats, root: Floats, average: Floats) -> Level:
    """Return an item's level. One with no rows has it at the average user."""
    curvature = evidence.curvature[item, -1]
    row = mean_row(evidence, item) if curvature > NO_CURVATURE else average
    value, variance = dot(row, mean), variance_along(root, row)
    precision = max(1 / variance - curvature, _LEAST_PRECISION)
    return Level(value, variance, precision, evidence.information[item, -1] - curvature * value)


@compiled_sums
def level_step(evidence: Evidence, item: int, level: Level, push: float) -> float:
    """Return how far the level moves under the exact likelihood, given an added slope."""
    curvature = evidence.curvature[item, -1]
    if curvature <= NO_CURVATURE:
        return 0.0
    clicks = evidence.information[item, -1] - curvature * evidence.anchor[item]
    clicks += max(evidence.expected[item], curvature)
    # The search starts at the anchor, as a poor expansion can put the level anywhere.
    step, limit = float(evidence.anchor[item] - level.value), 1.0
    for _ in range(30):
        expected, bend = binomial(evidence, item, level.value + step)
        slope = clicks - expected - level.slope + push - level.precision * step
        change = min(max(slope / (bend + level.precision), -limit), limit)
        step, limit = step + change, 0.9 * limit
        if abs(change) < 1e-3:
            break
    return step


@compiled_sums
def settle(
    evidence: Evidence,
    items: Ints,
    means: Floats,
    roots: Floats,
    lifts: Floats,
    average: Floats,
    most_lift: float,
) -> Bools:
    """Move these items' anchors and lifts to where they belong. Return which have changed."""
    changed = np.zeros(len(items), np.bool_)
    for place, item in enumerate(items):
        level = level_of(evidence, item, means[item], roots[item], average)
        variance = min(level.variance, variance_along(roots[item], average))
        lift = min(max(-variance / 2 * np.tanh(level.value / 2), 0.0), most_lift)
        step = level_step(evidence, item, level, level.precision * (lift - lifts[item]))
        seen = evidence.curvature[item, -1] > NO_CURVATURE
        astray = seen and abs(level.value + step - evidence.anchor[item]) > _TOLERANCE
        if astray or abs(lift - lifts[item]) > _TOLERANCE / 2:
            weights = means[item].copy()
            weights[-1] += step
            move_anchor(evidence, item, weights)
            lifts[item], changed[place] = lift, True
    return changed


@compiled_sums
def hit_variances(
    evidence: Evidence,
    means: Floats,
    roots: Floats,
    lifts: Floats,
    average: Floats,
    share: float,
    extra: float,
) -> Floats:
    """Return what each level's variance gains under a prior with heavier tails.

    In that prior a `share` of the items have `extra` variance. The moments are those of the click
    rate, which its upper tail rules, put back into logits.
    """
    widenings = np.zeros(len(means))
    for item in range(len(means)):
        curvature = evidence.curvature[item, -1]
        if curvature > _WELL_KNOWN:
            continue
        level = level_of(evidence, item, means[item], roots[item], average)
        expected = chance = 0.0
        if curvature > NO_CURVATURE:
            expected, bend = binomial(evidence, item, level.value)
            chance = min(max(1 - bend / expected, 1e-6), 1 - 1e-6)
        usual, wide = 1 / level.precision, 1 / level.precision + extra
        centre, spread = -level.slope * usual - lifts[item], (1 / wide + curvature) ** -0.5
        rate, logs, rates = 1 / (1 + np.exp(-level.value)), _GRID.copy(), _GRID.copy()
        for point in range(len(_GRID)):
            step = spread * _GRID[point]
            growth, square = np.expm1(step), (step - centre) ** 2 / 2
            ordinary = (1 - share) * np.sqrt(wide / usual) * np.exp(square / wide - square / usual)
            logs[point] = np.log(share + ordinary) - square / wide + (level.slope + expected) * step
            logs[point] -= expected * np.log1p(chance * growth) / chance if expected else 0.0
            rates[point] = (1 + growth) / (1 + rate * growth)  # over the rate at the level
        masses = np.exp(logs - logs.max())
        first = dot(masses, rates) / masses.sum()
        second = dot(masses, rates * rates) / masses.sum()
        missed = max(1 - rate * first, 1e-3)
        widenings[item] = min(np.log(second / first**2) / missed**2, 2 * wide) - level.variance
    return widenings
