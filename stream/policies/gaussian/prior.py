"""The prior N(m₀ + Wᵀz, S₀) of an item's weights, learned from all items by empirical Bayes.

It is stated in standard units (`features.py`), with the bias last. S₀ is shrunk toward a diagonal
of two fitted scales, one for the bias and one for all user weights. So with few clicks two numbers
are learned, and with many the whole matrix is.

Each refit is a step within a trust region. The items' evidence is a quadratic, which holds only
near where it stands: at a rate of 0.01%, one click reads as a logit 1,000 higher. An unbounded step
takes that for variance, the wider prior lets the items fly further, and the fit runs away.
"""

import numpy as np

from stream.batch import Arrays, Floats, Ints
from stream.policies.arrays import before_bias, nested, part
from stream.policies.gaussian.effects import Effects
from stream.policies.gaussian.measurements import Measurements

_WEIGHTS_VARIANCE = 0.1  # of all user weights together at the start, where the bias has 1
_SCALE_PSEUDO_ITEMS = 5  # at the starting scales, or a few rows would shrink them to nothing
_PSEUDO_ITEMS = 20  # at the fitted scales, for the whole matrix
_MOST_GROWTH = 2.0  # of any variance in one step
_MOST_VARIANCE = 25.0  # in logits. Items that are always or never clicked would ask for infinity.
_MOST_RETIRED = 200  # items' worth, so that S₀ can still follow a catalogue that changes


class Prior:
    """The mean and covariance of the weights of an item that has not been seen.

    Variances go by `unit`, that of a score, and by `spread`, the users' total in standard units.
    """

    def __init__(self, size: int) -> None:
        self.mean: Floats = np.zeros(size)  # m₀
        self.covariance: Floats = np.eye(size)  # S₀
        self.effects = Effects(size)
        self.scales = np.ones(2)  # of the user weights and the bias, over their starting values
        self.share = 1.0  # of the starting variances, which is less where taste explains much
        self.retired = 0.0  # items' worth of evidence that S₀ is as it was when they left
        self.retired_covariance = np.eye(size)

    def start(self, bias: float, unit: float, spread: float) -> None:
        self.mean = np.append(np.zeros(len(self.mean) - 1), bias)
        self.covariance = np.diag(self._target(unit, spread))

    def rescale(self, share: float) -> None:
        self.covariance, self.share = self.covariance * (share / self.share), share

    def means(self, items: Ints) -> Floats:
        """Return each of these items' prior mean: (items, size)."""
        if not len(self.effects.weights):
            return np.tile(self.mean, (len(items), 1))
        means: Floats = self.mean + self.effects.columns[items] @ self.effects.weights
        return means

    def widen(self, added: int, unit: float, spread: float) -> None:
        self.mean = before_bias(self.mean, added)
        self.effects.widen(added)
        self.covariance = before_bias(self.covariance, added, axes=2)
        self.retired_covariance = before_bias(self.retired_covariance, added, axes=2)
        self.drop(np.arange(added) + len(self.mean) - 1 - added, unit, spread)

    def keep(self, weights: Ints) -> None:
        self.mean, cells = self.mean[weights], np.ix_(weights, weights)
        self.covariance = self.covariance[cells]
        self.retired_covariance = self.retired_covariance[cells]
        self.effects.keep(weights)

    def drop(self, columns: Ints, unit: float, spread: float) -> None:
        """Unlearn these user columns."""
        self.mean[columns] = 0
        self.effects.drop(columns)
        for matrix in (self.covariance, self.retired_covariance):
            matrix[columns] = matrix[:, columns] = 0
            matrix[columns, columns] = self._target(unit, spread)[columns]

    def shift(self, logits: float) -> None:
        """Raise the mean bias, and with it what retired items said of it."""
        self.mean[-1] += logits
        self.effects.retired_information[0, -1] += logits * self.effects.retired[0, -1]

    def decay(self, keep: float) -> None:
        self.retired *= keep
        self.effects.decay(keep)

    def retire(self, leaving: Measurements) -> None:
        self.effects.retire(leaving, self.mean)
        # What an item says of a variance goes by the square of how much of it was measured.
        known = np.minimum(leaving.diagonals / np.linalg.inv(self.covariance).diagonal(), 1)
        if worth := float((known**2).mean(axis=1).sum()):
            share = worth / (self.retired + worth)
            self.retired_covariance += share * (self.covariance - self.retired_covariance)
            self.retired = min(self.retired + worth, _MOST_RETIRED)

    def refit(self, measured: Measurements, unit: float, spread: float) -> float:
        """Step toward the prior that best explains the items. Return how far their biases moved.

        The fixed point of S₀ is that of EM, with pseudo-items at the two scales. But EM divides
        by all items, and so crawls while most are barely known. This divides by how much of them
        has been measured, as MacKay (1992) does for a single variance.
        """
        self.mean, moves, arrived = self.effects.refit(
            measured, self.mean, unit, spread, self.share
        )
        moved = float(np.abs(moves[:, -1]).mean())
        if not arrived:  # what still parts the items from their means is no variance
            return moved
        # From here on the units are those in which S₀ is the identity.
        colour = np.linalg.cholesky(self.covariance)
        whiten = np.linalg.inv(colour)
        offsets = (measured.slopes - measured.times(moves)) @ colour
        scatter, known = offsets.T @ offsets, colour.T @ measured.total @ colour
        squares, counts = (
            np.array([np.trace(matrix[:-1, :-1]), matrix[-1, -1]]) for matrix in (scatter, known)
        )
        wanted = (self.scales * squares + _SCALE_PSEUDO_ITEMS) / (
            np.maximum(counts, 0) + _SCALE_PSEUDO_ITEMS
        )
        ceiling = _MOST_VARIANCE / unit / self.share / np.array([_WEIGHTS_VARIANCE, 1])
        self.scales = np.minimum(wanted, np.minimum(_MOST_GROWTH * self.scales, ceiling))
        pseudo = (
            _PSEUDO_ITEMS * np.diag(self._target(unit, spread))
            + self.retired * self.retired_covariance
        )
        values, vectors = np.linalg.eigh(known)
        shrink = (
            vectors / np.sqrt(np.maximum(values, 0) + _PSEUDO_ITEMS + self.retired)
        ) @ vectors.T
        growth = _at_most(shrink @ (scatter + whiten @ pseudo @ whiten.T) @ shrink, _MOST_GROWTH)
        self.covariance = _at_most(colour @ growth @ colour.T, _MOST_VARIANCE)
        return moved

    def state(self) -> Arrays:
        fitting = {
            "scales": self.scales.copy(),
            "share": np.array(self.share),
            "retired": np.array(self.retired),
            "retired_covariance": self.retired_covariance.copy(),
        }
        return {
            **nested("prior", {"mean": self.mean.copy(), "covariance": self.covariance.copy()}),
            **nested("fitting", fitting),
            **nested("effects", self.effects.state()),
        }

    def restore(self, state: Arrays) -> None:
        """Take a `state`. One of format 1 has only m₀ and S₀."""
        self.mean, self.covariance = state["prior.mean"].copy(), state["prior.covariance"].copy()
        if fitting := part("fitting", state):
            self.scales, self.retired = fitting["scales"], float(fitting["retired"])
            self.share = float(fitting.get("share", 1))
            self.retired_covariance = fitting["retired_covariance"].copy()
            self.effects.restore(part("effects", state))

    def _target(self, unit: float, spread: float) -> Floats:
        """Return the diagonal that S₀ is shrunk toward."""
        weights, bias = self.share * self.scales * [_WEIGHTS_VARIANCE / spread, 1]
        target: Floats = unit * np.append(np.full(len(self.mean) - 1, weights), bias)
        return target


def _at_most(covariance: Floats, most: float) -> Floats:
    """Return the nearest covariance whose variance is at most this in every direction."""
    values, vectors = np.linalg.eigh(covariance)
    bounded: Floats = (vectors * np.minimum(values, most)) @ vectors.T
    return (bounded + bounded.T) / 2
