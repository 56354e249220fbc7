"""A/B results from the `variant` that impressions carry."""

from collections import defaultdict
from zlib import crc32

import numpy as np

from stream.batch import Floats
from stream.offline.replay.intervals import Ratio, rate_interval, uplift, widened
from stream.offline.replay.logged import Logged
from stream.offline.replay.results import Variant

MOST = 100
_BUCKETS = 4096
_BASELINES = ("control", "baseline")


class _Rate:
    """A rate whose variance allows for a user's carousels being alike.

    Users are hashed into buckets, which are as independent as users are and take no more memory
    as the log grows.
    """

    def __init__(self) -> None:
        self.by_carousel = Ratio()
        self._buckets = np.zeros((2, _BUCKETS))

    def add(self, buckets: list[int], y: Floats, n: Floats) -> None:
        self.by_carousel.add(y, n)
        self._buckets += [np.bincount(buckets, values, _BUCKETS) for values in (y, n)]

    def moments(self) -> tuple[float, float]:
        by_user = Ratio()
        by_user.add(*self._buckets[:, self._buckets[1] > 0])
        variance = max(self.by_carousel.variance, widened(by_user.variance, by_user.units))
        return self.by_carousel.value, variance


class Variants:
    """Gathers each variant's click rates."""

    def __init__(self) -> None:
        self._rates: dict[str, tuple[_Rate, _Rate]] = {}  # by visible slot, and by carousel
        self.left_out = 0  # carousels of variants past the first MOST

    def add(self, logged: Logged) -> None:
        rows_of = defaultdict(list)
        for row, seen in enumerate(logged.observations):
            if seen.variant:
                rows_of[seen.variant].append(row)
        clicks, slots = logged.visible_clicks.sum(1, float), logged.visible.sum(1, float)
        clicked = logged.clicks.any(axis=1).astype(float)
        for name, rows in rows_of.items():
            if name not in self._rates:
                if len(self._rates) == MOST:
                    self.left_out += len(rows)
                    continue
                self._rates[name] = _Rate(), _Rate()
            units = (logged.observations[row] for row in rows)
            buckets = [crc32((u.user_id or u.request_id).encode()) % _BUCKETS for u in units]
            self._rates[name][0].add(buckets, clicks[rows], slots[rows])
            self._rates[name][1].add(buckets, clicked[rows], np.ones(len(rows)))

    @property
    def baseline(self) -> str | None:
        """The one called "control" or "baseline", or else the first by name."""
        return min(self._rates, key=lambda n: (n.lower() not in _BASELINES, n), default=None)

    def results(self) -> dict[str, Variant]:
        if (baseline := self.baseline) is None:
            return {}
        base_ctr, base_clicked = (rate.moments() for rate in self._rates[baseline])
        found = {}
        for name in sorted(self._rates, key=lambda name: (name != baseline, name)):
            by_slot, by_carousel = self._rates[name]
            ctr, clicked = by_slot.moments(), by_carousel.moments()
            found[name] = Variant(
                impressions=by_carousel.by_carousel.units,
                ctr=rate_interval(*ctr, by_slot.by_carousel.total),
                clicked=rate_interval(*clicked, by_carousel.by_carousel.total),
                uplift=None if name == baseline else uplift(*ctr, *base_ctr),
                clicked_uplift=None if name == baseline else uplift(*clicked, *base_clicked),
            )
        return found
