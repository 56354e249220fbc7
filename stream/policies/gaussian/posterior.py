"""A Gaussian posterior for each item, with its evidence kept apart from the prior.

Σ⁻¹ = J + S₀⁻¹ and Σ⁻¹μ = h + S₀⁻¹m₀, so the prior can be refitted and the evidence decayed
without either touching the other.
"""

from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from stream.batch import Arrays, Bools, Floats, Ints
from stream.policies.arrays import before_bias, grown
from stream.policies.gaussian import kernels
from stream.policies.gaussian.evidence import NO_CURVATURE, Evidence

_SMALL = 160  # weights, past which LAPACK is the faster


class Posteriors:
    """Each item's evidence, and the mean and covariance that follow from it."""

    def __init__(self, size: int, items: int = 0) -> None:
        self.size = size  # weights an item, the bias last
        self.triangle = np.ravel_multi_index(np.triu_indices(size), (size, size))
        self.evidence = Evidence(
            np.zeros((items, len(self.triangle))),
            np.zeros((items, size)),
            np.zeros(items),
            np.zeros(items),
        )
        self.lift = np.zeros(items)  # of the prior mean's bias; see `levels.py`
        # What `solve` derives from them.
        self.mean = np.zeros((items, size))
        self.root = np.zeros((items, size, size), np.float32)  # R, with Σ = RᵀR

    def __len__(self) -> int:
        return len(self.lift)

    def seen(self) -> Bools:
        seen: Bools = self.evidence.curvature[:, -1] > NO_CURVATURE
        return seen

    def grow(self, items: int) -> None:
        self.evidence = Evidence(*(grown(array, items) for array in self.evidence))
        self.lift, self.mean = grown(self.lift, items), grown(self.mean, items)
        self.root = grown(self.root, items)

    def keep(self, kept: Ints) -> None:
        self.evidence = Evidence(*(array[kept] for array in self.evidence))
        self.lift, self.mean, self.root = self.lift[kept], self.mean[kept], self.root[kept]

    def decay(self, keep: float | Floats) -> None:
        """Keep this share of the evidence, or of each item's."""
        for array in (self.evidence.curvature, self.evidence.information, self.evidence.expected):
            np.multiply(array.T, keep, out=array.T)

    def shift(self, logits: float) -> None:
        """Take all rows so far to have had logits this much too low. `solve` must follow."""
        self.evidence.information[:] += logits * self.evidence.curvature[:, self._last_column()]
        self.evidence.anchor[:] += logits

    def drop(self, columns: Bools) -> None:
        """Take all rows so far to have been at the origin in these user columns."""
        dropped = np.append(columns, False)
        self.evidence.curvature[:, (dropped | dropped[:, None]).take(self.triangle)] = 0
        self.evidence.information[:, dropped] = 0

    def widened(self, added: int) -> Self:
        """Return a copy with further weights before the bias, of which nothing is known."""
        wider = type(self)(self.size + added, len(self))
        old = before_bias(np.ones((self.size, self.size), bool), added, axes=2)
        wider.evidence.curvature[:, old.take(wider.triangle)] = self.evidence.curvature
        wider.evidence.information[:] = before_bias(self.evidence.information, added)
        wider.evidence.anchor[:], wider.evidence.expected[:] = self.evidence[2:]
        wider.lift = self.lift
        return wider

    def narrowed(self, kept: Ints) -> Self:
        """Return a copy with just these weights, in rising order. The others are taken to be 0."""
        narrower, stays = type(self)(len(kept), len(self)), np.isin(np.arange(self.size), kept)
        cells = (stays & stays[:, None]).take(self.triangle)
        curvature, information, *levels = self.evidence
        narrower.evidence = Evidence(
            curvature.compress(cells, 1), information.take(kept, 1), *levels
        )
        narrower.lift = self.lift
        return narrower

    def solve(self, items: Ints, means: Floats, precision: Floats) -> None:
        """Bring these items up to date under their priors N(mean, precision⁻¹)."""
        information = self.evidence.information[items] + means @ precision
        information += np.outer(self.lift[items], precision[-1])
        solver = kernels.solve if self.size <= _SMALL else _solve_large
        packed = precision.take(self.triangle)
        solver(items, self.evidence.curvature, packed, information, self.mean, self.root)

    def mean_square_row(self) -> Floats:
        """Return the mean of xxᵀ over all items' rows, weighted by their curvature."""
        total = np.zeros((self.size, self.size))
        total.put(self.triangle, self.evidence.curvature.sum(axis=0))
        moments: Floats = (total + np.triu(total, 1).T) / max(total[-1, -1], NO_CURVATURE)
        return moments

    def state(self) -> Arrays:
        return {name: array.copy() for name, array in self._stored().items()}

    @classmethod
    def restored(cls, state: Arrays) -> Self:
        """Read a `state`, unsolved. One of format 1 has no anchors: see `anchor_at_means`."""
        items, size = state["pull"].shape
        posteriors = cls(size, items)
        for name, array in posteriors._stored().items():
            array[:] = state.get(name, 0)
        return posteriors

    def anchor_at_means(self) -> None:
        """Take each item's rows to have been expanded about its mean as it is now."""
        seen, curvature = np.flatnonzero(self.seen()), self.evidence.curvature
        last = self._last_column()
        levels = np.vecdot(curvature[seen[:, None], last], self.mean[seen]) / curvature[seen, -1]
        self.evidence.anchor[seen] = levels
        self.evidence.expected[seen] = curvature[seen, -1] / np.maximum(expit(-levels), 1e-3)

    def _stored(self) -> Arrays:
        names = "curvature", "pull", "anchor", "expected", "lift"
        return dict(zip(names, (*self.evidence, self.lift), strict=True))

    def _last_column(self) -> Ints:
        return np.flatnonzero(self.triangle % self.size == self.size - 1)


def _solve_large(
    items: Ints,
    curvatures: Floats,
    prior: Floats,
    information: Floats,
    means: Floats,
    roots: Floats,
) -> None:
    """As `kernels.solve`."""
    size = means.shape[1]
    for item, own in zip(items, information, strict=True):
        precision, _ = lapack.dtpttr(size, curvatures[item] + prior, uplo="L")
        precision[np.diag_indices(size)] *= 1 + kernels.RIDGE
        factor, _ = lapack.dpotrf(precision, lower=1, overwrite_a=1)
        root, _ = lapack.dtrtri(factor, lower=1, overwrite_c=1)
        means[item], roots[item] = root @ own @ root, root
