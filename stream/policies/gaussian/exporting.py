"""How uncertain each item's score is, in the form that a snapshot carries."""

import numpy as np

from stream.batch import Floats
from stream.policies.gaussian import kernels, levels
from stream.policies.gaussian.posterior import Posteriors

# A catalogue has a few great hits, which a Gaussian prior would write off after a slow start. So in
# ranking, this share of the items is taken to have this much more variance in its logit.
_HITS, _HIT_VARIANCE = 0.1, 1.0
# Whoever sees an item teaches its user weights something, so those need less exploring.
_USER_WEIGHTS_SHARE = 0.5
# An item is explored more as it falls behind the mean item's clicks, so that none is written off
# for good: its spread grows by this share for each factor of e.
_SECOND_CHANCE = 0.12
_BLOCK_CELLS = 1 << 18  # of the roots at a time, to stay in cache


def spreads(
    posteriors: Posteriors, basis: Floats, full: bool, logistic: bool, share: float
) -> Floats:
    """Return the variances to explore, in standard units: a diagonal or, if `full`, `triangles`.

    `share` is the prior's.
    """
    average = basis[-1].copy()
    diagonal = kernels.variances(posteriors.root, average) * basis.diagonal() ** 2
    added = np.zeros(len(diagonal))  # to the bias's
    if logistic:
        known = posteriors.evidence, posteriors.mean, posteriors.root, posteriors.lift
        added = np.maximum(levels.hit_variances(*known, average, _HITS, share * _HIT_VARIANCE), 0)
        clicks = posteriors.evidence.expected
        behind = np.log1p(clicks.sum() / max(posteriors.seen().sum(), 1) / (1 + clicks))
        added += (diagonal[:, -1] + added) * ((1 + _SECOND_CHANCE * behind) ** 2 - 1)
    if full:
        cells = triangles(posteriors, basis)
    else:
        cells, scales = diagonal, _diagonal_scales(posteriors, basis, diagonal)
        cells[:, :-1] *= _USER_WEIGHTS_SHARE * scales[:, None]
    cells[:, -1] += added
    return cells


def triangles(posteriors: Posteriors, basis: Floats) -> Floats:
    """Return each covariance's upper triangle in standard units, doubled off the diagonal."""
    roots = posteriors.root @ basis.T.astype(np.float32)
    cells = (roots.mT @ roots) * (2 - np.eye(posteriors.size, dtype=np.float32))
    packed: Floats = cells.reshape(-1, basis.size).take(posteriors.triangle, axis=1)
    return packed


def _diagonal_scales(posteriors: Posteriors, basis: Floats, diagonal: Floats) -> Floats:
    """Return the factors that give each diagonal its covariance's variance for the mean user.

    Columns that depend on one another, as one-hot ones do, leave directions in which no user
    varies. Nothing is ever learned along those, and a bare diagonal would explore them for good.
    """
    moments = posteriors.mean_square_row()
    users = moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])
    scale = basis.diagonal()[:-1]
    values, vectors = np.linalg.eigh(users / np.outer(scale, scale))
    factor = np.zeros((posteriors.size, posteriors.size - 1), np.float32)
    factor[:-1] = scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    true, step = np.zeros(len(diagonal)), max(1, _BLOCK_CELLS // posteriors.size**2)
    for first in range(0, len(true), step):
        roots = posteriors.root[first : first + step]
        spread = (roots.reshape(-1, posteriors.size) @ factor).reshape(len(roots), -1)
        true[first : first + step] = np.vecdot(spread, spread)
    bare = diagonal[:, :-1] @ (users.diagonal() / scale**2)
    scales: Floats = np.divide(true, bare, out=np.ones_like(true), where=bare > true)
    return scales
