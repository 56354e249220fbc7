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
            self._measure(draw, preferences, np.arange(count) * len(preferences) // count)
        return xquad(
            draw.best,
            draw.scores,
            draw.chunk.pool.tail,
            preferences,
            draw.chunk.sizes,
            self._settings,
            draw.are_logits,
            self._budget.weight,
            self._attention,
            draw.chunk.constraints,
        )

    def _measure(self, draw: Draw, preferences: Floats, rows: Ints) -> None:
        sample = draw.chunk.only(rows)
        self._budget.measure(
            draw.best[rows],
            draw.scores[rows],
            sample.pool.tail,
            preferences[rows],
            sample.sizes,
            draw.are_logits,
            partial(_earnings, sample, draw.users[rows]),
            self._attention,
            sample.constraints,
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
