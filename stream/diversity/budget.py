"""Measures what xQuAD costs in clicks, and chooses the λ that stays within `xquad.budget`.

A sample of requests is reranked with each λ of a grid. That gives the whole curve of cost against
λ before any of them is served, so there is no feedback loop to settle or to overshoot.
"""

from collections.abc import Callable

import numpy as np

from stream.batch import EMPTY, Floats, Ints
from stream.config.ranking import XquadSettings
from stream.diversity.xquad import by_slot

_ODDS = np.geomspace(0.005, 100, 64)  # λ / (1 − λ)
_SETTLED = 256  # requests, all of which are sampled
_EVERY = 512  # then one in so many
_GATHERED = 8  # samples are taken together where batches allow, as each call has a fixed cost
_MEMORY = 2_048  # sampled requests
_AT_ONCE = 64


class Budget:
    """Chooses λ and tracks its cost. It outlives a model, as the next one's curve is alike."""

    def __init__(self, settings: XquadSettings) -> None:
        self._settings = settings
        steered = settings.weight == "auto"
        self._grid = np.append(0, _ODDS / (1 + _ODDS) if steered else settings.weight)
        self._clicks = np.zeros(len(self._grid))  # expected of the sampled requests, at each λ
        self._sampled = 0.0
        self._passed = 0  # requests since the last sample
        self.weight = 0.0 if steered or settings.kind == "off" else float(settings.weight)
        self.cost = 0.0  # the share of the expected clicks that it gives up

    def renew(self) -> None:
        """Give the samples so far less weight, so that those of a new model soon count as much."""
        self._keep(_SETTLED / 2)

    def due(self, requests: int) -> int:
        """Return how many of the next requests to `measure`."""
        self._passed += requests
        owed = self._passed // _EVERY
        wanted = max(round(_SETTLED - self._sampled), owed * (owed >= min(requests, _GATHERED)))
        if wanted:
            self._passed %= _EVERY
        return min(wanted, requests, _AT_ONCE)

    def measure(
        self,
        requests: int,
        rerank: Callable[[Ints, Floats], Ints],
        expect: Callable[[Ints], Floats],
        attention: Floats | None,
    ) -> None:
        """Add a sample of requests to the curve, and choose λ again.

        `rerank` takes rows of the sample and a λ for each, and gives their lists. `expect` gives
        the click chances of some items, or what they earn, (requests, those items).
        """
        steps = len(self._grid)
        rows = np.repeat(np.arange(requests), steps)
        lists = rerank(rows, np.tile(self._grid, requests))
        filled = lists != EMPTY
        if not filled.any():
            return
        used = np.flatnonzero(np.bincount(lists[filled]))
        places = np.zeros(used[-1] + 1, int)
        places[used] = np.arange(len(used))
        chances = expect(used)[rows[:, None], places[lists]] * filled
        clicks = np.nan_to_num(chances) @ by_slot(attention, lists.shape[1])
        self._keep(_MEMORY)
        self._clicks += clicks.reshape(requests, steps).sum(axis=0)
        self._sampled += requests
        self._choose()

    def _keep(self, requests: float) -> None:
        if self._sampled > requests:
            self._clicks *= requests / self._sampled
            self._sampled = requests

    def _choose(self) -> None:
        if not self._clicks[0] > 0:
            return
        costs, step = 1 - self._clicks / self._clicks[0], -1
        if self._settings.weight == "auto":
            within = np.maximum.accumulate(costs) <= self._settings.budget
            step = int(within.sum()) - 1 if self._settings.budget else 0
        self.weight, self.cost = float(self._grid[step]), float(costs[step])
