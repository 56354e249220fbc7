"""The stage that scores a chunk's items, and keeps the best of each request's own draw."""

from itertools import chain

import numpy as np

from stream.batch import Bools, Floats, Ints, Users
from stream.core.rank.chunks import Chunk
from stream.core.rank.tiles import top_k_of_tiles
from stream.core.rank.top_k import top_k
from stream.policies.protocol import Scores

_LEAST_TILED_ROWS = 24  # requests; the scores of fewer are made at once


class Draw:
    """Each request's `best` items, as many as its depth, with their drawn `scores`."""

    def __init__(self, chunk: Chunk, users: Users, depths: Ints, rng: np.random.Generator) -> None:
        self.chunk, self.users, self._depths, self._rng = chunk, users, depths, rng
        assert chunk.pool.scorer is not None
        is_tiled = chunk.pool.tiles and len(users) >= _LEAST_TILED_ROWS
        self._whole = None if is_tiled else chunk.pool.scorer.score(users, rng)
        self.best, self.scores, logits = self._top_k(chunk, users, self._whole, depths)
        self.are_logits = logits and not len(chunk.factors.rows)

    def again(self, rows: Ints, allowed: Bools, masks: Ints) -> Ints:
        """Return the best items of a new draw, for some requests and among other items."""
        chunk = self.chunk.only(rows)._replace(allowed=allowed, masks=masks)
        if scores := self._whole:
            variance = None if scores.variance is None else scores.variance[rows]
            scores = Scores(scores.mean[rows], variance, scores.logits)
        return self._top_k(chunk, self.users[rows], scores, self._depths[rows])[0]

    def _top_k(
        self, chunk: Chunk, users: Users, whole: Scores | None, depths: Ints
    ) -> tuple[Ints, Floats, bool]:
        """Return the best items, their scores, and whether the policy gives logits."""
        rest = chunk.allowed, chunk.masks, depths, self._rng, chunk.factors
        if whole:
            return *top_k(whole, *rest), whole.logits
        tiles = (tile.score(users, self._rng) for tile in chunk.pool.tiles)
        first = next(tiles)
        return *top_k_of_tiles(chain([first], tiles), *rest), first.logits
