"""The prior N(m₀, S₀) that all items share, learned from them by empirical Bayes.

It is stated in standard units (`features.py`), with the bias last. It starts with the bias at the
observed click rate, and with a variance of `scale` for the bias and for the weights together.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream.batch import Arrays, Floats
from stream.policies.arrays import before_bias

_PSEUDO_ITEMS = 5  # at the starting value, or a few rows would shrink the prior to nothing
_BLOCK = 32  # items at a time, to stay in cache


@dataclass(frozen=True, slots=True)
class Prior:
    """The mean and covariance of the weights of an item that has not been seen."""

    mean: Floats  # (size,)
    covariance: Floats  # (size, size)

    @classmethod
    def starting(cls, width: int, bias: float, scale: float) -> Self:
        variances = np.append(np.full(width, 1 / max(width, 1)), 1)
        return cls(np.append(np.zeros(width), bias), np.diag(scale * variances))

    def widened(self, added: int, scale: float) -> Self:
        size = len(self.mean) + added
        covariance, new = before_bias(self.covariance, added, axes=2), np.arange(added)
        covariance[new + size - 1 - added, new + size - 1 - added] = scale / max(size - 1, 1)
        return type(self)(before_bias(self.mean, added), covariance)

    def refitted(self, means: Floats, roots: Floats, basis: Floats, scale: float) -> Self:
        """One step toward the prior that best explains the posteriors that this one gave.

        `basis` takes their means and roots to standard units. The fixed point is that of EM:
        m₀ = mean μ and S₀ = cov μ + mean Σ, with the pseudo-items. But EM divides by all items,
        and so crawls while most are barely known. This divides by how much of them has been
        measured, Σ(I − Σₐ) in units of S₀, as MacKay (1992) does for a single variance.
        """
        count, size = means.shape
        colour = np.linalg.cholesky(self.covariance)
        whiten = np.linalg.inv(colour)
        measured = (count + _PSEUDO_ITEMS) * np.eye(size)
        transform = (whiten @ basis).T.astype(np.float32)
        for first in range(0, count, _BLOCK):
            white = roots[first : first + _BLOCK].reshape(-1, size) @ transform
            measured -= white.T @ white
        values, vectors = np.linalg.eigh(measured)
        shrink = (vectors / np.sqrt(np.maximum(values, _PSEUDO_ITEMS))) @ vectors.T

        start = self.starting(size - 1, self.mean[-1], scale)
        offsets = (means @ basis.T - self.mean) @ whiten.T
        total = offsets.sum(axis=0) + _PSEUDO_ITEMS * whiten @ (start.mean - self.mean)
        scatter = offsets.T @ offsets + _PSEUDO_ITEMS * whiten @ start.covariance @ whiten.T
        step = colour @ shrink
        covariance = step @ scatter @ step.T
        return type(self)(self.mean + step @ shrink @ total, (covariance + covariance.T) / 2)

    def arrays(self) -> Arrays:
        return {"mean": self.mean, "covariance": self.covariance}
