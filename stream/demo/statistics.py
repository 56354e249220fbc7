"""Running totals of simulated traffic, from which any stretch of the run can be read."""

from bisect import bisect_left
from dataclasses import astuple, dataclass, replace

_MOST_POINTS = 4000


@dataclass
class Totals:
    """What simulated users did in some stretch of a run."""

    seconds: float = 0
    requests: int = 0
    responses: int = 0
    errors: int = 0
    clicked: int = 0  # carousels
    regret: float = 0
    slots: int = 0
    tail_slots: int = 0

    def __sub__(self, other: "Totals") -> "Totals":
        return Totals(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def ctr(self) -> float:
        return self.clicked / max(self.responses, 1)

    @property
    def mean_regret(self) -> float:
        return self.regret / max(self.responses, 1)

    @property
    def tail_share(self) -> float:
        return self.tail_slots / max(self.slots, 1)

    @property
    def rate(self) -> float:
        return self.responses / self.seconds if self.seconds else 0


class TrafficStatistics:
    """Keeps the totals at up to some thousands of moments of a run."""

    def __init__(self) -> None:
        self.total = Totals()
        self._points = [Totals()]
        self._spacing = 0.02

    def note(self, seconds: float) -> None:
        self.total.seconds = seconds
        if seconds - self._points[-1].seconds >= self._spacing:
            self._points.append(replace(self.total))
        if len(self._points) > _MOST_POINTS:
            self._points, self._spacing = self._points[::2], 2 * self._spacing

    def between(self, start: float, end: float) -> Totals:
        return self._at(end) - self._at(start)

    def _at(self, seconds: float) -> Totals:
        index = bisect_left(self._points, seconds, key=lambda point: point.seconds)
        return self._points[index] if index < len(self._points) else self.total
