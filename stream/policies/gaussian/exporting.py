"""How uncertain each item's score is, in the form that a snapshot carries."""

import numpy as np

from stream.batch import Floats
from stream.policies.gaussian import kernels, levels
from stream.policies.gaussian.knobs import K
from stream.policies.gaussian.posterior import Posteriors
from stream.policies.gaussian.prior import Prior


def exploration(
    posteriors: Posteriors, prior: Prior, basis: Floats, full: bool, hits: bool
) -> tuple[Floats, Floats]:
    """Return each item's spread in standard units, and what is added to its bias for ranking.

    The spread is the diagonal of the covariance or, if `full`, its upper triangle with the cells
    off the diagonal doubled. With `hits`, it allows for a few items being far above the rest.
    """
    average = basis[-1].copy()
    diagonal = kernels.variances(posteriors.root, average) * basis.diagonal() ** 2
    added, rise = np.zeros_like(diagonal), np.zeros(len(diagonal))
    if len(prior.effects.weights):  # what W leaves open counts while an item rests on its prior
        open_ = prior.effects.columns.power(2) @ prior.effects.uncertainty
        added += K.wvar * open_ * (diagonal / prior.covariance.diagonal()) ** 2
    if hits and K.hits:
        known = posteriors.evidence, posteriors.mean, posteriors.root, posteriors.lift
        rise, widening = levels.allow_for_hits(*known, average, K.share, K.extra)
        added[:, -1] += np.maximum(widening, 0)
    if not full:
        if K.cal: diagonal[:, :-1] *= _diagonal_scales(posteriors, basis, diagonal)[:, None]
        diagonal[:, :-1] *= K.ws
        return diagonal + added, rise
    roots = posteriors.root @ basis.T.astype(np.float32)
    cells = (roots.mT @ roots) * (2 - np.eye(posteriors.size, dtype=np.float32))
    cells[:, np.arange(posteriors.size), np.arange(posteriors.size)] += added
    return cells.reshape(-1, basis.size).take(posteriors.triangle, axis=1), rise


def _diagonal_scales(posteriors: Posteriors, basis: Floats, diagonal: Floats) -> Floats:
    """The factors that give each item's diagonal its covariance's variance for the mean user.

    Columns that depend on one another, as one-hot ones do, leave directions in which no user
    varies. Nothing is ever learned along those, and a bare diagonal would explore them for good.
    """
    moments = posteriors.mean_square_row()
    users = moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])
    scale = basis.diagonal()[:-1]
    values, vectors = np.linalg.eigh(users / np.outer(scale, scale))
    factor = np.zeros((posteriors.size, posteriors.size - 1), np.float32)
    factor[:-1] = scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    true, step = np.zeros(len(diagonal)), max(1, (1 << 18) // posteriors.size**2)
    for first in range(0, len(true), step):
        roots = posteriors.root[first : first + step]
        spread = (roots.reshape(-1, posteriors.size) @ factor).reshape(len(roots), -1)
        true[first : first + step] = np.vecdot(spread, spread)
    bare = diagonal[:, :-1] @ (users.diagonal() / scale**2)
    scales: Floats = np.divide(true, bare, out=np.ones_like(true), where=bare > true)
    return scales
