"""Tells clicks that have stopped arriving from users who do not click."""

from math import ceil

from msgspec import Struct

_EXPECTED_CLICKS = 50  # so many never fail to come by chance
_HIGHEST_RATE = 0.25  # trusted no further, as traffic comes in bursts of one kind
_PRIOR_IMPRESSIONS = 100  # with one click among them
_MEMORY = 20_000  # impressions


class Silence(Struct):
    """Counts over a partition's impressions, in the order in which they were closed."""

    impressions: float = 0
    clicked: float = 0
    run: int = 0  # since the last one that was clicked

    @property
    def limit(self) -> int:
        """The length from which a run of impressions with no click is an outage."""
        rate = (self.clicked + 1) / (self.impressions + _PRIOR_IMPRESSIONS)
        return ceil(_EXPECTED_CLICKS / min(rate, _HIGHEST_RATE))

    def count(self, clicked: bool) -> None:
        if not clicked:
            self.run += 1
            return
        self.impressions += min(self.run, self.limit) + 1
        self.clicked += 1
        self.run = 0
        if self.impressions > _MEMORY:
            self.impressions /= 2
            self.clicked /= 2
