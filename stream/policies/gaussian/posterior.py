"""A Gaussian posterior for each item, with its evidence kept apart from the prior.

Σ⁻¹ = J + S₀⁻¹ and Σ⁻¹μ = h + S₀⁻¹m₀, so the prior can be refitted and the evidence decayed
without either touching the other.
"""

import numpy as np
from scipy.linalg import lapack

from stream.batch import Floats, Ints
from stream.policies.arrays import before_bias, grown
from stream.policies.gaussian import kernels

_BLOCK = 256  # rows at a time, to stay in cache
_SMALL = 160  # weights, past which LAPACK is the faster


class Posteriors:
    """Each item's evidence, and the mean and covariance that follow from it."""

    def __init__(self, size: int) -> None:
        self.size = size  # weights an item, the bias last
        self.triangle = np.ravel_multi_index(np.triu_indices(size), (size, size))
        self.curvature = np.zeros((0, len(self.triangle)))  # J: its upper triangle, by rows
        self.pull = np.zeros((0, size))  # h
        # What `solve` derives from them.
        self.mean = np.zeros((0, size))
        self.root = np.zeros((0, size, size), np.float32)  # R, with Σ = RᵀR

    def __len__(self) -> int:
        return len(self.pull)

    def grow(self, items: int) -> None:
        self.curvature, self.pull = grown(self.curvature, items), grown(self.pull, items)
        self.mean, self.root = grown(self.mean, items), grown(self.root, items)

    def add(self, item: int, x: Floats, curvatures: Floats, pulls: Floats) -> None:
        """Add rows whose log-likelihood in z = xᵀθ is pull·z − ½·curvature·z²."""
        scales, pull, curvature = np.sqrt(curvatures), self.pull[item], self.curvature[item]
        for first in range(0, len(x), _BLOCK):
            rows = slice(first, first + _BLOCK)
            scaled = kernels.scale_rows(x[rows], scales[rows], pulls[rows], pull)
            kernels.add_triangle(curvature, scaled.T @ scaled)

    def solve(self, items: Ints, mean: Floats, precision: Floats) -> None:
        """Bring these items up to date under the prior N(mean, precision⁻¹)."""
        pulls, packed = self.pull[items] + mean @ precision, precision.take(self.triangle)
        solver = kernels.solve if self.size <= _SMALL else _solve_large
        solver(items, self.curvature, packed, pulls, self.mean, self.root)

    def keep(self, kept: Ints) -> None:
        self.curvature, self.pull = self.curvature[kept], self.pull[kept]
        self.mean, self.root = self.mean[kept], self.root[kept]

    def appended(self, added: int) -> "Posteriors":
        """With further weights before the bias, of which the rows so far say nothing."""
        wider = Posteriors(self.size + added)
        wider.grow(len(self))
        old = before_bias(np.ones((self.size, self.size), bool), added, axes=2)
        wider.curvature[:, old.take(wider.triangle)] = self.curvature
        wider.pull = before_bias(self.pull, added)
        return wider

    def widened(self, size: int) -> "Posteriors":
        """From a bias alone. What the average user did is only a rough guide to any one user."""
        wider = Posteriors(size)
        wider.grow(len(self))
        doubt = 1 + self.curvature[:, -1]
        wider.curvature[:, -1] = self.curvature[:, -1] / doubt
        wider.pull[:, -1] = self.pull[:, -1] / doubt
        return wider


def _solve_large(
    items: Ints, curvatures: Floats, prior: Floats, pulls: Floats, means: Floats, roots: Floats
) -> None:
    """As `kernels.solve`."""
    size = means.shape[1]
    for item, pull in zip(items, pulls, strict=True):
        precision, _ = lapack.dtpttr(size, curvatures[item] + prior, uplo="L")
        precision[np.diag_indices(size)] *= 1 + kernels.RIDGE
        factor, _ = lapack.dpotrf(precision, lower=1, overwrite_a=1)
        root, _ = lapack.dtrtri(factor, lower=1, overwrite_c=1)
        means[item], roots[item] = root @ pull @ root, root
