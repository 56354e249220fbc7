"""The stage that applies xQuAD to a draw, and measures what that costs."""

from functools import partial

import numpy as np

from stream.batch import Floats, Ints, Users
from stream.config.ranking import XquadSettings
from stream.core.rank.chunks import Chunk
from stream.core.rank.drawing import Draw
from stream.core.rank.pool import subset
from stream.diversity import Budget, xquad

_FEW_SCORES = 16_000  # cost less than picking out their items would


class Reranker:
    """Applies one surface's xQuAD to the draws of one model."""

    def __init__(self, settings: XquadSettings, budget: Budget, attention: Floats | None) -> None:
        strength = settings.budget if settings.weight == "auto" else settings.weight
        self.is_on = settings.kind != "off" and bool(strength)
        self._settings, self._budget, self._attention = settings, budget, attention
        self._has_ranked = False

    def rerank(self, draw: Draw, preferences: Floats) -> Ints:
        """Return the lists. `preferences` are the users', for the long tail."""
        if not self._has_ranked:  # not when it is built, which another thread may do
            self._budget.renew()
            self._has_ranked = True
        if count := self._budget.due(len(preferences)):
            sample = np.arange(count) * len(preferences) // count
            self._budget.measure(
                count,
                lambda rows, weights: self._xquad(draw, preferences, sample[rows], weights),
                partial(_earnings, draw.chunk.only(sample), draw.users[sample]),
                self._attention,
            )
        return self._xquad(draw, preferences, slice(None), self._budget.weight)

    def _xquad(
        self, draw: Draw, preferences: Floats, rows: Ints | slice, weights: Floats | float
    ) -> Ints:
        chunk = draw.chunk
        return xquad(
            draw.best[rows],
            draw.scores[rows],
            chunk.pool.tail,
            preferences[rows],
            chunk.sizes[rows],
            self._settings,
            draw.are_logits,
            weights,
            self._attention,
            chunk.constraints and chunk.constraints.only(rows),
        )


def _earnings(chunk: Chunk, users: Users, items: Ints) -> Floats:
    """Return what these items, in ascending order, are expected to earn: (users, items)."""
    (values, rows), pool = chunk.factors, chunk.pool
    assert pool.scorer is not None
    earnings, learned = np.zeros((len(users), len(items))), items[items < pool.learned]
    if len(users) * pool.learned <= _FEW_SCORES:
        earnings[:, : len(learned)] = pool.scorer.expect(users)[:, learned]
    else:
        earnings[:, : len(learned)] = subset(pool.scorer, learned).expect(users)
    return earnings * values[:, items][rows] if len(rows) else earnings
