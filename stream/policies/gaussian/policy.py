"""Contextual policies: a Gaussian posterior over each item's weights, under one shared prior.

The evidence is kept about the features' fixed origin, and the prior and the export are in standard
units. The matrix `_basis` takes weights from the one to the other.
"""

from typing import Self

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, logit

from stream import limits
from stream.batch import EMPTY, Arrays, Bools, Floats, Ints, Users
from stream.config.learning import PolicySettings
from stream.errors import CarouselError
from stream.policies.arrays import before_bias, grown, nested, part
from stream.policies.features import Moments, Units
from stream.policies.gaussian import kernels
from stream.policies.gaussian.laplace import find_mode
from stream.policies.gaussian.posterior import Posteriors
from stream.policies.gaussian.prior import Prior
from stream.policies.gaussian.rows import by_item, changes, logits_of
from stream.policies.gaussian.scorer import GaussianScorer, probabilities
from stream.policies.protocol import Rows

# The prior is refitted when this share of the rows is new, or this many for each item.
_REFIT_SHARE = 0.1
_REFIT_ROWS = 300
_LEAST_LATER = 0.02  # so that a click counts for something even in the last slot


def selection_offsets(chances: Floats) -> Floats:
    """What is added to a slot's logit by its counting only if it or a later slot is clicked.

    A click always gives a row, and a skip only with the chance q of a later click, so among rows
    the odds are p / ((1 − p)·q). Taking every later slot for seen errs toward no correction.
    """
    later = np.zeros_like(chances)
    later[:, :-1] = 1 - np.cumprod(1 - chances[:, :0:-1], axis=1)[:, ::-1]
    offsets: Floats = -np.log(np.maximum(later, _LEAST_LATER))
    return offsets


class Gaussian:
    """A logistic or linear model of each item, with a full covariance."""

    def __init__(
        self,
        settings: PolicySettings,
        logistic: bool = True,
        optimistic: bool = False,
        fixed: bool = False,
    ) -> None:
        self.settings = settings
        self.logistic = logistic  # or linear, with the noise variance of the average row
        self.optimistic = optimistic  # rank by an upper bound, and not by a draw
        self.fixed = fixed  # the prior is N(0, λI) over the features as they are given
        self.rows = self.clicks = self.fresh_rows = 0.0  # the last: since the prior's refit
        self.posteriors = Posteriors(1)
        self.moments = Moments(0)
        self.units = self.moments.units()
        self.prior = self._starting_prior()
        self.columns: Floats = np.zeros((0, 0))  # (items, columns): the items' attributes
        self.effects: Floats = np.zeros((0, 1))  # (columns, size): what each adds to the prior mean

    @classmethod
    def textbook(cls, settings: PolicySettings) -> Self:
        return cls(replace(settings, exploration=1, covariance="full", debias=False), fixed=True)

    def grow(self, items: int, width: int) -> None:
        if items * (width + 1) ** 2 > limits.COVARIANCE_CELLS:
            raise CarouselError(
                f"{items:,} items with {width:,} features are too many for {self.settings.name}: "
                f"items × (features + 1)² may be {limits.COVARIANCE_CELLS:,} at most. Send fewer "
                "features, or use ts-lin-pessimistic, which keeps no covariances."
            )
        solved = len(self.posteriors)
        if width + 1 != self.posteriors.size:
            self.posteriors, self.moments = self.posteriors.widened(width + 1), Moments(width)
            self.units, self.prior, solved = self.moments.units(), self._starting_prior(), 0
            self.effects = before_bias(self.effects, width)
        self.posteriors.grow(items)
        self.columns = grown(self.columns, items)
        if items > solved:
            self._solve(np.arange(solved, items))

    def expect(self, users: Users, items: Ints) -> Floats:
        means = self.posteriors.mean @ self._basis().T
        return probabilities(logits_of(self.units.standardise(users), means, items), self.logistic)

    def update(
        self, users: Users, items: Ints, clicks: Bools, weights: Floats, selected: Bools
    ) -> None:
        self.absorb(users, items, clicks, weights, selected)
        enough = min(_REFIT_SHARE * self.rows, _REFIT_ROWS * len(self.posteriors))
        if self.fresh_rows > enough and not self.fixed:
            self.refit()

    def absorb(
        self, users: Users, items: Ints, clicks: Bools, weights: Floats, selected: Bools
    ) -> None:
        """The Laplace step of each item that was seen, under the prior as it stands."""
        if not weights.any():
            return
        first, fair = not self.rows, weights * ~selected
        self.rows += float(fair.sum())
        self.clicks += float(fair[clicks].sum())
        self.fresh_rows += float(fair.sum())
        features = self.moments.observe(users)
        if first:
            self.prior = self._starting_prior()
        if first or not self.units.is_near(self.moments.units()):
            self.units = self.moments.units()
            self._solve()
        offsets, posteriors = self._offsets(users, items, weights, selected), self.posteriors
        for item, lists, (y, w, offset) in by_item(items, weights, clicks, weights, offsets):
            x = features.take(lists, axis=0)
            if self.logistic:
                start = x @ posteriors.mean[item].astype(np.float32) + offset
                _, z = find_mode(x, y, w, start, posteriors.root[item].astype(float))
                chances = expit(z)
                curvatures = w * chances * (1 - chances)
                posteriors.add(item, x, curvatures, curvatures * (z - offset) + w * (y - chances))
            else:
                posteriors.add(item, x, w / self._scale(), w * y / self._scale())
        self._solve(np.flatnonzero(np.bincount(items[weights > 0])))

    def refit(self) -> None:
        """Fit the shared prior to the items, and bring them all up to date under it."""
        posteriors, basis = self.posteriors, self._basis()
        means = posteriors.mean
        if self.columns.size:
            centred = self.columns - self.columns.mean(axis=0)
            ridge = centred.T @ centred + np.eye(centred.shape[1])
            self.effects = np.linalg.solve(ridge, centred.T @ means @ basis.T)
            means = means - self.columns @ self.effects @ np.linalg.inv(basis).T
        self.prior = self.prior.refitted(means, posteriors.root, basis, self._scale())
        self.units, self.fresh_rows = self.moments.units(), 0.0
        self._solve()

    def correct(self, users: Users, items: Ints, before: Rows, after: Rows) -> None:
        """Add the slope of the change in the likelihood, and the curvature of added weight."""
        weights, clicks = changes(before, after)
        changed, features = abs(weights) + abs(clicks), self.moments.rows(users)
        fair = ~(before.selected | after.selected)
        self.rows = max(self.rows + float(weights[fair].sum()), 0)
        self.clicks = min(max(self.clicks + float(clicks[fair].sum()), 0), self.rows)
        offsets, posteriors = self._offsets(users, items, changed, after.selected), self.posteriors
        for item, lists, (y, w, offset) in by_item(items, changed, clicks, weights, offsets):
            x = features.take(lists, axis=0)
            z = x @ posteriors.mean[item]
            if self.logistic:
                chances = expit(z + offset)
                curvatures = np.maximum(w, 0) * chances * (1 - chances)
                posteriors.add(item, x, curvatures, curvatures * z + y - w * chances)
            else:
                pulls = y - np.minimum(w, 0) * z
                posteriors.add(item, x, np.maximum(w, 0) / self._scale(), pulls / self._scale())
        self._solve(np.unique(items[changed > 0]))

    def widen(self, indicators: Bools) -> None:
        self.moments.widen(indicators)
        self.posteriors = self.posteriors.appended(len(indicators))
        self.prior = self.prior.widened(len(indicators), self._scale())
        self.effects = before_bias(self.effects, len(indicators))
        self.units = self.moments.units()
        self._solve()

    def describe_items(self, columns: Floats) -> None:
        self.grow(len(columns), self.posteriors.size - 1)
        self.columns, self.effects = columns.astype(float), grown(self.effects, columns.shape[1])
        self._solve()

    def keep_items(self, kept: Ints) -> None:
        self.posteriors.keep(kept)
        self.columns = self.columns[kept]

    def forget(self, keep: float) -> None:
        self.posteriors.curvature *= keep
        self.posteriors.pull *= keep
        self.rows, self.clicks = keep * self.rows, keep * self.clicks
        self.moments.forget(keep)
        self._solve()

    def state(self) -> Arrays:
        return {
            "curvature": self.posteriors.curvature.copy(),
            "pull": self.posteriors.pull.copy(),
            "totals": np.array([self.rows, self.clicks, self.fresh_rows]),
            **({"columns": self.columns, "effects": self.effects} if self.effects.size else {}),
            **nested("prior", self.prior.arrays()),
            **nested("units", self.units.arrays()),
            **nested("moments", self.moments.state()),
        }

    def restore(self, state: Arrays) -> None:
        items, size = state["pull"].shape
        self.posteriors = Posteriors(size)
        self.posteriors.grow(items)
        self.posteriors.curvature[:], self.posteriors.pull[:] = state["curvature"], state["pull"]
        self.rows, self.clicks, self.fresh_rows = state["totals"].tolist()
        self.prior, self.units = Prior(**part("prior", state)), Units.of(part("units", state))
        self.moments.restore(part("moments", state))
        self.columns = state.get("columns", np.zeros((items, 0)))
        self.effects = state.get("effects", np.zeros((0, size)))
        self._solve()

    def export(self) -> Arrays:
        posteriors, basis = self.posteriors, self._basis()
        if self.settings.covariance == "full":
            roots = posteriors.root @ basis.T.astype(np.float32)
            cells = (roots.mT @ roots) * (2 - np.eye(posteriors.size, dtype=np.float32))
            spread = cells.reshape(-1, basis.size).take(posteriors.triangle, axis=1)
        else:
            spread = kernels.variances(posteriors.root, basis[-1]) * basis.diagonal() ** 2
        return {
            **self.units.arrays(),
            "mean": (posteriors.mean @ basis.T).astype(np.float32),
            "spread": (self.settings.exploration**2 * spread).astype(np.float32),
            "logistic": np.array(self.logistic),
            "optimistic": np.array(self.optimistic),
        }

    @staticmethod
    def scorer(exported: Arrays) -> GaussianScorer:
        return GaussianScorer(exported)

    def _rate(self) -> float:
        return (self.clicks + 0.5) / (self.rows + 1)

    def _scale(self) -> float:
        """The variance of a score that nothing is known of."""
        return 1.0 if self.logistic else self._rate() * (1 - self._rate())

    def _starting_prior(self) -> Prior:
        bias = float(logit(self._rate())) if self.logistic else self._rate()
        return Prior.starting(self.posteriors.size - 1, bias, self._scale())

    def _basis(self) -> Floats:
        gain = np.where(self.units.gain > 0, self.units.gain, 1).astype(float)
        basis = np.diag(np.append(1 / gain, 1))
        basis[-1, :-1] = self.units.centre - self.moments.origin
        return basis

    def _solve(self, items: Ints | None = None) -> None:
        items = np.arange(len(self.posteriors)) if items is None else items
        if self.fixed:
            given = np.eye(self.posteriors.size)
            given[-1, :-1] = -self.moments.origin
            mean, precision = np.zeros(len(given)), given.T @ given / self.settings.prior_variance
        else:
            basis = self._basis()
            mean = (self.prior.mean + self.columns[items] @ self.effects) / basis.diagonal()
            mean[:, -1] -= mean[:, :-1] @ basis[-1, :-1]
            precision = basis.T @ np.linalg.solve(self.prior.covariance, basis)
        self.posteriors.solve(items, mean, precision)

    def _offsets(self, users: Users, items: Ints, weights: Floats, selected: Bools) -> Floats:
        offsets = np.zeros(items.shape)
        lists = np.flatnonzero((selected & (weights > 0)).any(axis=1))
        if self.logistic and self.settings.debias and len(lists):
            chances = self.expect(users[lists], items[lists]) * (items[lists] != EMPTY)
            offsets[lists] = selection_offsets(chances) * selected[lists]
        return offsets
