"""What some items' evidence says about their prior means, in standard units.

With its own weights integrated out, an item's evidence is a Gaussian likelihood of its prior mean.
The precision is P = S₀⁻¹ − S₀⁻¹ΣS₀⁻¹, and the slope at the present prior mean is S₀⁻¹(μ − m₀).
"""

import numpy as np

from stream.batch import Floats, Ints
from stream.policies.gaussian import kernels
from stream.policies.gaussian.posterior import Posteriors

_BLOCK_CELLS = 1 << 18  # of the roots at a time, to stay in cache


class Measurements:
    """Each item as a noisy measurement of its prior mean. `basis` leads to standard units."""

    def __init__(
        self, posteriors: Posteriors, items: Ints, basis: Floats, means: Floats, covariance: Floats
    ) -> None:
        self.items = items
        self._roots = posteriors.root
        self._precision = np.linalg.inv(covariance)
        self._transform = basis.T @ self._precision
        offsets = posteriors.mean[items] @ basis.T - means
        offsets[:, -1] -= posteriors.lift[items]
        self.slopes: Floats = offsets @ self._precision  # (items, size)
        self.total: Floats = len(items) * self._precision  # ΣP
        self.diagonals = np.tile(self._precision.diagonal(), (len(items), 1))  # of each P
        size, transform = posteriors.size, self._transform.astype(np.float32)
        step = max(1, _BLOCK_CELLS // size**2)
        for first in range(0, len(items), step):
            block = slice(first, first + step)
            unknown = self._roots[items[block]].reshape(-1, size) @ transform
            self.total -= unknown.T @ unknown
            by_item = unknown.reshape(-1, size, size)
            self.diagonals[block] -= np.einsum("aij,aij->aj", by_item, by_item)
        np.maximum(self.diagonals, 0, out=self.diagonals)

    def times(self, vectors: Floats) -> Floats:
        """Pv for each item and its vector."""
        unknown = kernels.covariances_times(self._roots, self.items, vectors @ self._transform.T)
        products: Floats = vectors @ self._precision - unknown @ self._transform
        return products
