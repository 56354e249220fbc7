"""Estimates each item's rewards per click and their mean value, shrunk toward similar items'.

Both are log-linear in the item's columns, times a factor of its own. Each function returns an
estimate for every item, and the variance of its logarithm.
"""

from collections import Counter

import numpy as np

from stream.batch import Floats, Ints

_USUAL = 0.95  # values are clipped at the magnitude that this share of them stays within
_WITNESSES = 3  # events, from which an item's own median value is believed
_SHAPE = 2  # of an item's gamma factor on the rate: its prior counts for so many events
_WEIGHT_VARIANCE = 0.5  # of a column's weight, beforehand
_ITEM_VARIANCE = _EVENT_VARIANCE = 0.25  # of a log value, among like items and within one
_STEPS = 8


def per_click(events: Floats, clicks: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """Estimate each item's events per click, by a negative binomial regression."""
    known = np.flatnonzero((clicks > 0) | (events > 0))
    exposure = np.where(events > 0, np.maximum(clicks, 1), clicks)  # a dislike needs no click
    design, precision = _design(columns, known)
    x, y, n = design[known], events[known], exposure[known]
    weights = np.append(np.zeros(columns.shape[1]), np.log(y.sum() / n.sum()))
    for _ in range(_STEPS):
        expected = n * np.exp(x @ weights)
        damping = _SHAPE / (_SHAPE + expected)
        curvature = x.T * (expected * damping) @ x + np.diag(precision)
        step = np.linalg.solve(curvature, x.T @ ((y - expected) * damping) - precision * weights)
        weights += step / max(np.abs(x @ step).max(), 1)
    alike = np.exp(design @ weights)
    prior_share = _SHAPE / (_SHAPE + exposure * alike)
    variance = 1 / (events + _SHAPE) + prior_share**2 * _variances(design, curvature)
    return alike * prior_share * (events + _SHAPE) / _SHAPE, variance


def per_event(events: Floats, sums: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """Estimate each item's value per event, by a ridge regression of its logarithm.

    `sums` are above 0 wherever there are events.
    """
    known = np.flatnonzero(events)
    design, precision = _design(columns, known)
    x, y = design[known], np.log(sums[known] / events[known])
    trust = 1 / (_ITEM_VARIANCE + _EVENT_VARIANCE / events[known])
    curvature = x.T * trust @ x + np.diag(precision)
    logs = design @ np.linalg.solve(curvature, x.T @ (trust * y))
    own_share = events / (events + _EVENT_VARIANCE / _ITEM_VARIANCE)
    logs[known] += own_share[known] * (y - logs[known])
    means = np.exp(logs)
    variance = (1 - own_share) * _ITEM_VARIANCE + (1 - own_share) ** 2 * _variances(
        design, curvature
    )
    return means * sums.sum() / (means @ events), variance


def clipped(items: Ints, powers: Floats, counts: Floats, sums: Floats) -> Floats:
    """Return the mean value of each row of events, held within what is usual."""
    order = np.argsort(powers)
    below = counts[order].cumsum()
    # The largest value never sets the bound. A kind's only value counts as 1 at most.
    rank = min(_USUAL * below[-1], below[-1] - 1)
    bounds = np.full(len(items), powers[order][np.searchsorted(below, rank)] if rank > 0 else 0)
    totals, passed = np.bincount(items, counts), Counter[int]()
    medians = np.full(len(totals), -np.inf)
    for row in order[totals[items[order]] >= _WITNESSES].tolist():
        if passed[item := items[row]] < totals[item] / 2:
            medians[item] = powers[row]
        passed[item] += counts[row]
    limits = 2 ** np.maximum(bounds, medians[items] + 1)
    values: Floats = np.clip(sums / counts, -limits, limits)
    return values


def _design(columns: Floats, known: Ints) -> tuple[Floats, Floats]:
    """Return the centred columns and one of ones, and the prior precision of their weights."""
    design = np.column_stack([columns - columns[known].mean(axis=0), np.ones(len(columns))])
    return design, np.append(np.full(columns.shape[1], 1 / _WEIGHT_VARIANCE), 1e-9)


def _variances(design: Floats, curvature: Floats) -> Floats:
    """Return the variance of each item's prediction, held at 1 for one unlike any that is known."""
    variances: Floats = np.minimum(np.vecdot(design @ np.linalg.inv(curvature), design), 1)
    return variances
