"""The compiled loops that take a batch's rows, or corrections of them, into the evidence."""

import numpy as np

from stream.batch import Floats, Ints
from stream.compiling import compiled_sums
from stream.policies.gaussian.evidence import (
    NO_CURVATURE,
    Evidence,
    add_logistic_rows,
    add_rows,
    move_anchor,
    rescale,
)
from stream.policies.gaussian.laplace import find_mode
from stream.policies.gaussian.levels import Level, level_of, level_step
from stream.policies.gaussian.rows import ItemRows

_LEAST_LEFT = 1e-3  # of an item's curvature, when rows are taken back


@compiled_sums
def learn_logistic(
    evidence: Evidence, rows: ItemRows, users: Floats, means: Floats, roots: Floats, exact: bool
) -> None:
    """Take each item's Laplace step. With `exact`, its earlier rows move to the new mode too."""
    for place, item in enumerate(rows.items):
        own = slice(rows.edges[place], rows.edges[place + 1])
        x, weights, offsets = _take(users, rows.lists[own]), rows.weights[own], rows.offsets[own]
        root, start = roots[item], _logits(x, means[item]) + offsets
        move, logits = find_mode(x, rows.clicks[own] / weights, weights, start, root)
        if exact:
            move_anchor(evidence, item, means[item] + move.astype(np.float32) @ root)
        add_logistic_rows(evidence, item, x, weights, rows.clicks[own], logits - offsets, offsets)


@compiled_sums
def correct_logistic(
    evidence: Evidence, rows: ItemRows, users: Floats, means: Floats, roots: Floats, average: Floats
) -> None:
    """Add changes of weights and clicks, and expand the evidence afresh at the level they lead to.

    The level goes first, as the curvature that new clicks bring must be there before they pull on
    the other weights.
    """
    for place, item in enumerate(rows.items):
        own = slice(rows.edges[place], rows.edges[place + 1])
        x, weights, offsets = _take(users, rows.lists[own]), rows.weights[own], rows.offsets[own]
        logits, mean = _logits(x, means[item]), means[item].copy()
        chances = 1 / (1 + np.exp(-logits - offsets))
        before = level_of(evidence, item, mean, roots[item], average)
        _take_back(evidence, item, mean, (np.minimum(weights, 0) * chances * (1 - chances)).sum())
        add_logistic_rows(evidence, item, x, weights, rows.clicks[own], logits, offsets)
        after = level_of(evidence, item, mean, roots[item], average)
        level = Level(after.value, after.variance, before.precision, before.slope)
        mean[-1] += level_step(evidence, item, level, 0.0)
        move_anchor(evidence, item, mean)


@compiled_sums
def learn_linear(evidence: Evidence, rows: ItemRows, users: Floats, means: Floats) -> None:
    """Add rows, or changes of them, whose weights and clicks are over the noise's variance."""
    for place, item in enumerate(rows.items):
        own = slice(rows.edges[place], rows.edges[place + 1])
        x, lost = _take(users, rows.lists[own]), np.minimum(rows.weights[own], 0)
        _take_back(evidence, item, means[item], lost.sum())
        information = rows.clicks[own] - lost * _logits(x, means[item])
        add_rows(evidence, item, x, rows.weights[own] - lost, information)


@compiled_sums
def _take_back(evidence: Evidence, item: int, mean: Floats, change: float) -> None:
    """Shrink all of the curvature alike, as subtracting the rows could leave it indefinite."""
    curvature = evidence.curvature[item, -1]
    if change < 0 and curvature > NO_CURVATURE:
        rescale(evidence, item, mean, max(1 + change / curvature, _LEAST_LEFT))


@compiled_sums
def _take(users: Floats, lists: Ints) -> Floats:
    x = np.empty((len(lists), users.shape[1]), np.float32)
    for row in range(len(lists)):
        user = users[lists[row]]
        for j in range(len(user)):
            x[row, j] = user[j]
    return x


@compiled_sums
def _logits(x: Floats, mean: Floats) -> Floats:
    return (x @ mean.astype(np.float32)).astype(np.float64)
