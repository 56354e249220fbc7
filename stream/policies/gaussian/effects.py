"""What each attribute of an item adds to the prior mean of its weights.

θₐ ~ N(m₀ + Wᵀzₐ, S₀), with z the item's attribute columns (Aouali, Kveton and Katariya, 2023). W
has a row for each of those and a column for each weight, so it holds both what a kind of item is
worth and which users like it. Given `Measurements`, m₀ and W are a ridge regression.
"""

from typing import Any

import numpy as np
from scipy import sparse

from stream.batch import Arrays, Floats, Ints
from stream.policies.arrays import before_bias, grown
from stream.policies.gaussian.measurements import Measurements

# Starting variances in logits, each for all its columns together.
_USERS_VARIANCE = 0.5  # how readily a user clicks anything
_APPEAL_VARIANCE = 0.15  # how well a kind of item does with anyone
_TASTES_VARIANCE = 0.05  # how well it does with a kind of user
_PSEUDO_CELLS = 4
_LONGEST_STEP = 2.0  # in logits, of any item's prior mean
_STEPS = 15
_TOLERANCE = 1e-3  # in squared standard deviations
# The name under which each array is stored.
_STORED = {name: name for name in ("weights", "scales", "by_row", "by_column", "retired")}
_STORED |= {"retired_information": "retired_pull"}


class Effects:
    """The items' attribute columns, W, and the prior variances of W's cells.

    A cell's variance is a scale (one for the bias's column, one for the others) times a factor
    for its row and one for its column. All are fitted, so useless attributes fade.
    """

    def __init__(self, size: int) -> None:
        self.columns: Any = sparse.csr_array((0, 0))  # (items, attribute columns)
        self.weights = np.zeros((0, size))  # W
        self.scales = np.ones(2)  # over their starting values
        self.by_row, self.by_column = np.ones(0), np.ones(size)
        # The evidence of retired items about each cell alone. Row 0 is that of m₀.
        self.retired, self.retired_information = np.zeros((1, size)), np.zeros((1, size))

    def grow(self, items: int) -> None:
        if items != self.columns.shape[0]:
            self.columns.resize((items, self.columns.shape[1]))

    def describe(self, columns: Floats) -> Ints:
        """Take all items' columns, and return the items whose own have changed."""
        new, count = sparse.csr_array(columns).astype(float), columns.shape[1]
        self.columns.resize(new.shape)
        changed = np.flatnonzero(np.diff((self.columns - new).indptr))
        self.columns, self.weights = new, grown(self.weights, count)
        self.by_row = grown(self.by_row, count, fill=1)
        self.retired = grown(self.retired, count + 1)
        self.retired_information = grown(self.retired_information, count + 1)
        return changed

    def widen(self, added: int) -> None:
        for name in ("weights", "retired", "retired_information"):
            setattr(self, name, before_bias(getattr(self, name), added))
        self.by_column = np.insert(self.by_column, -1, np.ones(added))

    def keep(self, weights: Ints) -> None:
        for name in ("weights", "retired", "retired_information", "by_column"):
            setattr(self, name, getattr(self, name).take(weights, -1))

    def drop(self, columns: Ints) -> None:
        for array in (self.weights, self.retired, self.retired_information):
            array[:, columns] = 0

    def decay(self, keep: float) -> None:
        self.retired, self.retired_information = (
            keep * self.retired,
            keep * self.retired_information,
        )

    def retire(self, leaving: Measurements, mean: Floats) -> None:
        """Keep these items' evidence as a quadratic in each cell, with its slope as it is now."""
        design = self._design(leaving.items)
        precision = design.power(2).T @ leaving.diagonals
        self.retired = self.retired + precision
        information = design.T @ leaving.slopes + precision * np.vstack([mean, self.weights])
        self.retired_information = self.retired_information + information

    def refit(
        self, measured: Measurements, mean: Floats, unit: float, spread: float, share: float
    ) -> tuple[Floats, Floats, bool]:
        """Step m₀ and W toward their fit. If they arrive, fit W's variances too.

        Return m₀, how far each item's prior moved, and whether they arrived.
        `unit` is the variance of scores, and `spread` the users' total variance in standard units.
        W starts from a `share` of its usual variances.
        """
        design, current = self._design(measured.items), np.vstack([mean, self.weights])
        variances = self.variances(unit, spread)
        variances[1:] *= share
        centre = np.zeros_like(current)
        centre[0, -1] = mean[-1]  # the mean bias has no prior; this only damps its steps
        slope = design.T @ measured.slopes + self.retired_information - self.retired * current
        slope -= (current - centre) / variances
        ridge = 1 / variances + self.retired
        diagonal = design.power(2).T @ measured.diagonals + ridge
        step = _conjugate_gradients(measured, design, ridge, diagonal, slope)
        moves = design @ step
        farthest = float(np.linalg.norm(moves, axis=1).max() / np.sqrt(unit))
        length = _LONGEST_STEP / max(farthest, _LONGEST_STEP)
        current += length * step
        self.weights = current[1:]
        if length == 1 and len(self.weights):
            self._refit_variances(variances[1:], 1 / diagonal[1:])
        return current[0], length * moves, length == 1

    def variances(self, unit: float, spread: float) -> Floats:
        """Return the prior variances of m₀, in row 0, and of W."""
        users = len(self.by_column) - 1
        # The more attributes an item has, the less is expected of each.
        length = max(float(self.columns.power(2).sum()) / max(self.columns.shape[0], 1), 1)
        tastes, appeal = self.scales * [_TASTES_VARIANCE / spread, _APPEAL_VARIANCE] / length
        cells = np.outer(self.by_row, self.by_column * np.append(np.full(users, tastes), appeal))
        shared = np.append(np.full(users, _USERS_VARIANCE / spread), 1)
        variances: Floats = unit * np.vstack([shared, cells])
        return variances

    def state(self) -> Arrays:
        arrays = {key: getattr(self, name) for name, key in _STORED.items()}
        arrays |= {name: getattr(self.columns, name) for name in ("data", "indices", "indptr")}
        arrays["uncertainty"] = np.zeros_like(self.weights)  # unused, but format 2 has it
        return {name: array.copy() for name, array in arrays.items()}

    def restore(self, state: Arrays) -> None:
        for name, key in _STORED.items():
            setattr(self, name, state[key].copy())
        cells = state["data"], state["indices"], state["indptr"]
        self.columns = sparse.csr_array(cells, (len(cells[2]) - 1, len(self.weights)), copy=True)

    def _design(self, items: Ints) -> "sparse.csr_array[np.float64]":
        ones = sparse.csr_array(np.ones((len(items), 1)))
        return sparse.csr_array(sparse.hstack([ones, self.columns[items]], format="csr"))

    def _refit_variances(self, variances: Floats, posterior: Floats) -> None:
        """Make one of MacKay's (1992) updates for each factor, with a few pseudo-cells at 1."""
        squares, known = self.weights**2 / variances, 1 - posterior / variances

        def ratio(square: Floats, count: Floats, factors: Floats) -> Floats:
            return (square + _PSEUDO_CELLS / factors) / (count + _PSEUDO_CELLS)

        def by_kind(cells: Floats) -> Floats:
            return np.array([cells[:, :-1].sum(), cells[:, -1].sum()])

        change = ratio(by_kind(squares), by_kind(known), self.scales)
        self.scales = self.scales * change
        squares[:, :-1] /= change[0]
        squares[:, -1] /= change[1]
        change = ratio(squares.sum(axis=1), known.sum(axis=1), self.by_row)
        self.by_row, squares = self.by_row * change, squares / change[:, None]
        change = ratio(squares.sum(axis=0), known.sum(axis=0), self.by_column)
        self.by_column = np.append((self.by_column * change)[:-1], 1)


def _conjugate_gradients(
    measured: Measurements,
    design: "sparse.csr_array[np.float64]",
    ridge: Floats,
    diagonal: Floats,
    slope: Floats,
) -> Floats:
    """Solve (Σ zzᵀ ⊗ P + ridge)·step = slope, which is exact at once if there is only m₀."""
    values, vectors = np.linalg.eigh(measured.total)
    first = np.linalg.inv((vectors * np.maximum(values, 0)) @ vectors.T + np.diag(ridge[0]))

    def preconditioned(residual: Floats) -> Floats:
        return np.vstack([first @ residual[0], residual[1:] / diagonal[1:]])

    if len(slope) == 1:
        return preconditioned(slope)
    step, residual, direction = np.zeros_like(slope), slope.copy(), preconditioned(slope)
    error = float(np.vdot(residual, direction))
    for _ in range(_STEPS):
        if error < _TOLERANCE:
            break
        bent = design.T @ measured.times(design @ direction) + ridge * direction
        if (bend := float(np.vdot(direction, bent))) <= 0:
            break
        step += error / bend * direction
        residual -= error / bend * bent
        before, descent = error, preconditioned(residual)
        error = float(np.vdot(residual, descent))
        direction = descent + error / before * direction
    return step
