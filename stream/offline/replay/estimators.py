"""Off-policy estimates of clicks per visible slot, and how good a model's predictions are.

For a logged slot with item a, click r and propensity p, the weight is w = π(a) / p, where π(a) is
the chance that the policy under test would have put a in that slot. With q a model's chance of a
click, and N slots:

    IPS    Σ w·r / N
    SNIPS  Σ w·r / Σ w
    DR     Σ (E_π[q] + w·(r − q(a))) / N
"""

import numpy as np

from stream.batch import Bools, Floats
from stream.offline.replay.intervals import Ratio, rate_interval, share_interval
from stream.offline.replay.results import Bin, Estimate

_EDGES = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7])
_LOW_SLOTS, _LOW_CLICKS, _LOW_SHARE = 200, 20, 0.01
_NEAREST = 1e-6  # to 0 or 1 that a prediction counts as, or one miss would cost without bound


class Estimators:
    """The running sums of IPS, SNIPS and DR for one policy."""

    def __init__(self) -> None:
        self._ratios = {"ips": Ratio(), "snips": Ratio(), "dr": Ratio()}
        self._squares = self._cubes = 0.0  # of the weights

    def add(
        self, counted: Bools, weights: Floats, clicks: Bools, predicted: Floats, direct: Floats
    ) -> None:
        """All are (carousels, slots). `predicted` is q(a), and `direct` is E_π[q]."""
        weights = np.where(counted, weights, 0)
        slots, earned = counted.sum(axis=1), (weights * clicks).sum(axis=1)
        robust = np.where(counted, direct + weights * (clicks - predicted), 0)
        self._ratios["ips"].add(earned, slots)
        self._ratios["snips"].add(earned, weights.sum(axis=1))
        self._ratios["dr"].add(robust.sum(axis=1), slots)
        self._squares += float((weights**2).sum())
        self._cubes += float((weights**3).sum())

    @property
    def slots(self) -> float:
        return self._ratios["ips"].total

    @property
    def ess(self) -> float:
        """The effective sample size, (Σw)² / Σw²."""
        return self._ratios["snips"].total ** 2 / self._squares if self._squares else 0.0

    @property
    def clicks(self) -> float:
        """The clicks that the effective sample is worth."""
        return self.ess * self._ratios["snips"].value

    @property
    def mean_weight(self) -> float:
        """Near 1 when the log covers all that the policy would show."""
        return self._ratios["snips"].total / self.slots

    def is_sample_low(self) -> bool:
        """Whether the effective sample is few slots or few clicks, or little of what was logged."""
        return self.ess < max(_LOW_SLOTS, _LOW_SHARE * self.slots) or self.clicks < _LOW_CLICKS

    def is_mean_weight_off(self) -> bool:
        """Whether it is far from 1, and further than chance explains."""
        spread = max(self._squares / self.slots - self.mean_weight**2, 0) ** 0.5
        return bool(abs(self.mean_weight - 1) > max(0.1, 3 * spread / self.slots**0.5))

    def estimates(self) -> dict[str, Estimate]:
        found = {}
        spread = self._cubes * self._ratios["snips"].total / self._squares**2 if self.ess else 1
        for name, ratio in self._ratios.items() if self.slots else ():
            interval = rate_interval(ratio.value, ratio.variance, self.ess, spread)
            found[name] = Estimate(interval.value, interval.low, interval.high, self.ess)
        return found


class Calibration:
    """Predicted chances against what happened, in bins that are finer where chances are small."""

    def __init__(self) -> None:
        self._bins = np.zeros((3, len(_EDGES) + 1))  # slots, predicted clicks, clicks
        self._loss = 0.0

    def add(self, predicted: Floats, clicks: Bools) -> None:
        predicted = np.clip(predicted.astype(float), _NEAREST, 1 - _NEAREST)
        self._loss -= float(np.log(np.where(clicks, predicted, 1 - predicted)).sum())
        bins = np.searchsorted(_EDGES, predicted)
        for row, values in enumerate((None, predicted, clicks)):
            self._bins[row] += np.bincount(bins, values, len(_EDGES) + 1)

    @property
    def log_loss(self) -> float | None:
        slots = float(self._bins[0].sum())
        return self._loss / slots if slots else None

    def bins(self) -> list[Bin]:
        return [
            Bin(int(slots), predicted / slots, share_interval(clicks, slots))
            for slots, predicted, clicks in self._bins.T.tolist()
            if slots
        ]
