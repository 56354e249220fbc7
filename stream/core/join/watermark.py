"""Tells time by offsets: when a record had reached Kafka, and up to when all have been read."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf


@dataclass(slots=True)
class _Check:
    """End offsets by input, and the first and last time at which they were found so."""

    ends: Mapping[str, int]
    first: float
    last: float


class Watermarks:
    """The end offsets of one partition's inputs, as they were fetched now and then."""

    def __init__(self) -> None:
        self._checks: list[_Check] = []

    def note(self, ends: Mapping[str, int], now: float) -> None:
        if self._checks and self._checks[-1].ends == ends:
            self._checks[-1].last = now
        else:
            self._checks.append(_Check(ends, now, now))

    def arrival(self, name: str, offset: int, now: float) -> tuple[float, float]:
        """Return when a record was first known to be there, and before what offset that holds."""
        at = bisect_left(self._checks, True, key=lambda check: check.ends[name] > offset)
        if at == len(self._checks):
            return now, inf
        return self._checks[at].first, self._checks[at].ends[name]

    def watermark(self, positions: Mapping[str, int]) -> float:
        """Return a time by which no record had arrived that is at or past these positions."""
        passed = self._passed(positions)
        return self._checks[passed - 1].last if passed else -inf

    def prune(self, positions: Mapping[str, int]) -> None:
        """Drop what is of no use once nothing before these positions will be asked about."""
        del self._checks[: max(self._passed(positions) - 1, 0)]

    def _passed(self, positions: Mapping[str, int]) -> int:
        def is_ahead(check: _Check) -> bool:
            return any(check.ends[name] > position for name, position in positions.items())

        return bisect_left(self._checks, True, key=is_ahead)
