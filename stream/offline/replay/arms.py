"""The arms of one A/B test, compared with the user as the unit, since users are what is split."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.special import bdtr, bdtrc

from stream.batch import Floats
from stream.offline.replay.intervals import Ratio, Z, difference, mean_limit, traffic_needed, uplift
from stream.offline.replay.results import Interval, Split, Variant

# The columns of a user's totals.
CAROUSELS, SLOTS, VISIBLE_CLICKS, CLICKED, VALUE = range(5)
FEW_USERS = 30  # with fewer, an arm says too little of how users differ

_MEASURES = {
    "ctr": (VISIBLE_CLICKS, SLOTS),
    "clicked": (CLICKED, CAROUSELS),
    "value": (VALUE, CAROUSELS),
}
_SPLIT_ALARM = 0.001


class _Measure:
    """One rate in each arm, and the users of any arm who pull it down and up the most."""

    def __init__(self, mean: float, span: tuple[float, float]) -> None:
        self.arms: dict[str, Ratio] = defaultdict(Ratio)
        self._mean, self._span = mean, span
        self._extremes = np.zeros((2, 0))  # their y and n

    def add(self, arm: str, y: Floats, n: Floats) -> None:
        self.arms[arm].add(y, n)
        users = np.hstack([self._extremes, [y, n]])
        pull = users[0] - self._mean * users[1]
        self._extremes = users[:, [pull.argmin(), pull.argmax()]]

    def interval(self, arm: str) -> Interval:
        """Allow at each end for one more user: the most extreme that was seen, or could be."""
        ratio = self.arms[arm]
        if not ratio.total:
            return Interval(0, *self._span)
        sizes = [1, ratio.total / ratio.units] if ratio.units < FEW_USERS else [1]
        lows, highs = (
            [
                mean_limit(ratio, user, self._span, quantile)
                for user in [tuple(seen), *((bound * size, size) for size in sizes)]
            ]
            for seen, bound, quantile in zip(
                self._extremes.T, self._span, (0.025, 0.975), strict=True
            )
        )
        return Interval(ratio.value, min(ratio.value, *lows), max(ratio.value, *highs))


class Arms:
    """Running sums over the users of each arm.

    `totals` are the sums of all users' totals. `values` are the least and the most that a carousel
    was worth, or None where value is not measured.
    """

    def __init__(self, totals: Floats, values: tuple[float, float] | None = None) -> None:
        spans = {"ctr": (0.0, 1.0), "clicked": (0.0, 1.0)}
        if values:
            spans["value"] = min(values[0], 0), values[1] if values[1] > 0 else 1
        self._measures = {
            name: _Measure(totals[y] / max(totals[n], 1), spans[name])
            for name, (y, n) in _MEASURES.items()
            if name in spans
        }

    def add(self, arm: str, users: Floats) -> None:
        """Add a row of totals for each of some users. No user may be added to an arm twice."""
        for name, measure in self._measures.items():
            measure.add(arm, *users[:, _MEASURES[name]].T)

    @property
    def users(self) -> dict[str, int]:
        return {arm: ratio.units for arm, ratio in self._measures["clicked"].arms.items()}

    def rates(self, arm: str) -> Variant:
        """Return the arm by itself."""
        found = {name: measure.interval(arm) for name, measure in self._measures.items()}
        counts = self._measures["clicked"].arms[arm]
        return Variant(
            int(counts.total),
            found["ctr"],
            found["clicked"],
            uplift=None,
            clicked_uplift=None,
            users=counts.units,
            value=found.get("value"),
        )

    def against(self, baseline: str) -> dict[str, Variant]:
        """Return every arm compared with the baseline, which comes first."""
        base = self.rates(baseline)
        found = {baseline: base}
        for name in sorted(self.users.keys() - {baseline}):
            arm = found[name] = self.rates(name)
            few = min(arm.users, base.users) < FEW_USERS
            arm.uplift = uplift(arm.ctr, base.ctr, few)
            arm.clicked_uplift = uplift(arm.clicked, base.clicked, few)
            gap = arm.clicked_difference = difference(arm.clicked, base.clicked, few)
            if arm.value and base.value:
                arm.value_uplift = uplift(arm.value, base.value, few)
                arm.value_difference = difference(arm.value, base.value, few)
            if base.clicked.value and not few:
                variance = ((gap.high - gap.low) / 2 / Z) ** 2
                arm.traffic_needed = traffic_needed(variance, base.clicked.value)
        return found


def check_split(users: Mapping[str, int], weights: Mapping[str, float]) -> Split | None:
    """Test each planned arm's count of users against its share, by the exact binomial test.

    An arm with a weight of 0 is no longer served, so the log may hold any number of its users.
    """
    planned = {arm: weight / sum(weights.values()) for arm, weight in weights.items() if weight}
    counts = np.array([users.get(arm, 0) for arm in planned])
    if len(planned) < 2 or not (total := int(counts.sum())):
        return None
    shares = np.array([*planned.values()])
    tail = np.minimum(bdtr(counts, total, shares), bdtrc(counts - 1, total, shares)).min()
    tests = len(planned) if len(planned) > 2 else 1  # of two arms, one mirrors the other
    p_value = min(2 * float(tail) * tests, 1)
    return Split(planned, p_value, p_value >= _SPLIT_ALARM)
