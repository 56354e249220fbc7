"""Puts carousels together: pins, a draw for each request, xQuAD, trials and the control share."""

from collections.abc import Collection, Sequence
from copy import copy
from itertools import chain
from typing import Self

import numpy as np

from stream import policies
from stream.batch import EMPTY, Bools, Floats, Ints, Users
from stream.config.schema import RankerSettings
from stream.core.model import Model
from stream.core.rank.batches import Ranked, RequestBatch
from stream.core.rank.chunks import Chunk, Chunker
from stream.core.rank.explaining import reasons
from stream.core.rank.exploring import fill_at_random, reserve_trials, try_new_items
from stream.core.rank.item_index import ItemAttributes, ItemIndex
from stream.core.rank.plans import Planner
from stream.core.rank.pool import Pool, subset
from stream.core.rank.random_lists import random_lists
from stream.core.rank.tiles import top_k_of_tiles
from stream.core.rank.top_k import top_k
from stream.diversity import Budget, xquad
from stream.diversity.caps import Frame, close_up, complete
from stream.policies.protocol import Scorer, Scores

_CHUNK_SCORES = 256 * 1024  # scores made at a time, so that they are still in cache when drawn
_CHUNK_ROWS = 32  # but no fewer requests, or reading the model would be most of the work
_LEAST_TILED_ROWS, _TILED_ROWS = 24, 256  # requests at a time, where items are scored in tiles
_MOST_PLAIN = 64
_FEW_SCORES = 16_000  # cost less than picking out their items would
_CAPPED_DEPTH = 8  # times a list's size: the items drawn at a time to fill it under caps


class Ranker:
    """Chooses lists by one model from one catalogue. When either changes, build another.

    Active items that the model does not know only fill slots left over, in random order. So with
    no model every list is uniformly random. `active=None` stands for all of the model's items.
    Pass on the `budget` of the ranker before, so that λ need not be found anew. Rules read the
    items' `attributes`.
    """

    def __init__(
        self,
        model: Model | None,
        settings: RankerSettings,
        rng: np.random.Generator,
        active: Collection[str] | None = None,
        budget: Budget | None = None,
        attributes: ItemAttributes | None = None,
    ) -> None:
        self._model, self._rng = model, rng
        learned = list(model.item_ids) if model else []
        self.item_ids = learned if active is None else learned + sorted(set(active) - set(learned))
        self.numbers = {item_id: number for number, item_id in enumerate(self.item_ids)}
        self.active: Bools = np.zeros(len(self.item_ids), bool)
        self.active[[self.numbers[i] for i in (learned if active is None else active)]] = True
        self.scorer: Scorer | None = None
        self.tail: Bools = np.ones(len(self.item_ids), bool)
        self.index = ItemIndex(self.numbers, attributes or {})
        self._worth: Floats | None = None
        trial: Floats = np.zeros(0)
        if model:
            self.scorer = policies.scorer(model.policy, model.exported)
            self.tail[: len(learned)] = model.tail
            trial = model.trial * self.active[: len(learned)]
            if model.worth is not None:
                self._worth = np.append(model.worth, np.ones(len(self.item_ids) - len(learned)))
        self._everything = Pool(
            np.arange(len(self.item_ids), dtype=np.int32),
            self.scorer if learned else None,
            self.tail,
            trial / max(trial.sum(), 1),
        )
        self._pools: dict[bytes, tuple[Pool, list[Scorer]]] = {}  # shared with its copies
        self._take(settings, budget)

    def under(self, settings: RankerSettings, budget: Budget | None = None) -> Self:
        """Return the ranker of another surface, which shares this one's model and catalogue."""
        other = copy(self)
        other._take(settings, budget)
        return other

    def _take(self, settings: RankerSettings, budget: Budget | None) -> None:
        model, self._settings = self._model, settings
        self.budget, self._measured = budget or Budget(settings.xquad), False
        self._attention = model.attention_on(settings.surface) if model else None
        self._planner = Planner(settings.rules, self.index, self.numbers, self._worth)
        offered = self.active & self.index.meeting(settings.rules.filter)
        if (key := offered.tobytes()) not in self._pools:
            pool = self._everything.narrowed(np.flatnonzero(offered))
            self._pools[key] = pool, pool.tiles(model.width if model else 0)
        self._pool, self._tiles = self._pools[key]
        # Small batches with no options, by their shape. Making a chunk costs as much as ranking it.
        self._plain: dict[tuple[int, int] | None, tuple[Chunk, Chunker]] = {}
        self._chunk = max(
            _TILED_ROWS if self._tiles else _CHUNK_ROWS, _CHUNK_SCORES // max(len(self._pool), 1)
        )

    def rank(self, batch: RequestBatch) -> Ranked:
        if (shape := batch.plain_shape()) in self._plain:
            return self._rank_chunk(batch, *self._plain[shape])
        chunker = Chunker(batch, self.numbers, self._planner)
        largest = max(chunker.sizes.tolist(), default=0)
        items = np.full((len(chunker.sizes), largest), EMPTY, np.int32)
        propensities: dict[int, Sequence[float]] = {}
        explained: dict[int, list[str]] = {}
        for chunk in chunker.chunks(self._pool, self._chunk):
            ranked = self._rank_chunk(batch, chunk, chunker)
            if ranked.items.shape == items.shape:
                if shape and len(self._plain) < _MOST_PLAIN and len(items) <= _CHUNK_ROWS:
                    self._plain[shape] = chunk, chunker
                return ranked
            items[chunk.rows, : ranked.items.shape[1]] = ranked.items
            propensities |= ranked.propensities
            explained |= ranked.reasons
        return Ranked(items, propensities, explained)

    def estimated_regret(
        self, batch: RequestBatch, ranked: Ranked, rows: Ints | Sequence[int]
    ) -> Floats:
        """By the model's own beliefs, how much likelier the best allowed list is to be clicked."""
        rows, batch = np.asarray(rows, np.int64), batch.take(rows)
        chunker, own = Chunker(batch, self.numbers, self._planner), np.arange(len(rows))
        pool = chunker.narrowest(self._pool, own)
        served = ranked.items[rows, : len(pool)]
        if not pool.scorer or not served.size:
            return np.zeros(len(rows))
        chunk = chunker.chunk(pool, own)
        misses = np.ones((len(rows), len(pool)))  # an item not yet learned adds nothing
        misses[:, : pool.learned] -= pool.scorer.expect(batch.users)
        misses[~chunk.allowed[chunk.masks]] = 1
        filled, slots = served != EMPTY, served.shape[1]
        best = np.sort(np.partition(misses, slots - 1)[:, :slots]).prod(axis=1, where=filled)
        places = np.searchsorted(pool.items, served)
        actual = np.take_along_axis(misses, places, axis=1).prod(axis=1, where=filled)
        regret: Floats = np.maximum(actual - best, 0)
        return regret

    def _rank_chunk(self, batch: RequestBatch, chunk: Chunk, chunker: Chunker) -> Ranked:
        pool, rows, frame, rng = chunk.pool, chunk.rows, chunk.frame, self._rng
        share, tried = self._settings.rank.control_share, None
        if pool.scorer and share < 1:
            lists, by_score, tried = self._choose(chunk, batch)
        else:
            empty = np.full((len(rows), chunk.sizes.max()), EMPTY, np.int32)
            lists, by_score = frame.lists.copy() if frame else empty, empty[:, :0]
        if share < 1:
            fill_at_random(lists, chunk, pool.learned, rng)
        if frame:
            close_up(lists)
        propensities = {}
        if share and len(control := np.flatnonzero(rng.random(len(rows)) < share)):
            lists[control], chances = random_lists(chunk.only(control), lists.shape[1], rng)
            propensities = dict(zip(rows[control].tolist(), chances, strict=True))
        explained = {}
        for at, row in enumerate(rows.tolist() if batch.explain else ()):
            if row in batch.explain:
                boosted, is_random = chunker.plan(row).boosted, row in propensities
                explained[row] = reasons(
                    lists[at],
                    by_score[at],
                    frame.lists[at] if frame else (),
                    EMPTY if tried is None or is_random else tried[at],
                    0 if is_random else pool.learned,
                    pool.tail,
                    None if boosted is None or is_random else pool.of(boosted),
                )
        if len(pool) < len(self.item_ids):
            lists = np.where(lists == EMPTY, lists, pool.items[lists])
        return Ranked(lists, propensities, explained)

    def _choose(self, chunk: Chunk, batch: RequestBatch) -> tuple[Ints, Ints, Ints | None]:
        """Return the lists, the best items by their drawn scores, and each list's trial."""
        settings, pool, frame, sizes = self._settings.xquad, chunk.pool, chunk.frame, chunk.sizes
        users = batch.users if len(sizes) == len(batch.users) else batch.users[chunk.rows]
        reranks = settings.kind != "off" and bool(
            settings.budget if settings.weight == "auto" else settings.weight
        )
        depths, tried = np.maximum(sizes, settings.candidates) if reranks else sizes, None
        if frame:
            frame = Frame(frame.lists.copy(), frame.caps)
            chunk = chunk._replace(frame=frame)
            capped = frame.caps.groups.size and not reranks
            depths = np.full_like(depths, depths.max() * (_CAPPED_DEPTH if capped else 1))
            if len(pool.trials[0]):
                visible = self._visible(chunk, batch)
                tried = reserve_trials(frame.lists, chunk, frame.caps, visible, self._rng)
        tiled = self._tiles and pool is self._pool and len(users) >= _LEAST_TILED_ROWS
        assert pool.scorer is not None
        scores = None if tiled else pool.scorer.score(users, self._rng)
        best, drawn, logits = self._best(chunk, users, scores, depths)
        if reranks:
            preferences = batch.tail_preference[chunk.rows]
            lists = self._rerank(chunk, users, preferences, best, drawn, logits)
        else:
            lists = frame.lists if frame else best.copy() if batch.explain else best
        if frame:

            def draw(rows: Ints, allowed: Bools, masks: Ints) -> Ints:
                some = chunk.only(rows)._replace(allowed=allowed, masks=masks)
                own = scores and _rows(scores, rows)
                return self._best(some, users[rows], own, depths[rows])[0]

            complete(lists, sizes, best, draw, chunk.allowed, chunk.masks, frame.caps)
        elif len(pool.trials[0]):
            tried = try_new_items(lists, chunk, self._visible(chunk, batch), self._rng)
        return lists, best, tried

    def _visible(self, chunk: Chunk, batch: RequestBatch) -> Ints:
        usual = self._settings.visible
        return np.array([batch.visible.get(row, usual) for row in chunk.rows.tolist()])

    def _best(
        self, chunk: Chunk, users: Users, scores: Scores | None, depths: Ints
    ) -> tuple[Ints, Floats, bool]:
        """Return the best items, their drawn scores, and whether those are logits.

        With no `scores`, the items are scored in tiles.
        """
        rest = chunk.allowed, chunk.masks, depths, self._rng, chunk.factors
        if scores is None:
            tiles = (tile.score(users, self._rng) for tile in self._tiles)
            scores = next(tiles)
            best, drawn = top_k_of_tiles(chain([scores], tiles), *rest)
        else:
            best, drawn = top_k(scores, *rest)
        return best, drawn, scores.logits and not len(chunk.factors.rows)

    def _rerank(
        self,
        chunk: Chunk,
        users: Users,
        preferences: Floats,
        best: Ints,
        drawn: Floats,
        logits: bool,
    ) -> Ints:
        """Apply xQuAD, having measured what it costs on a sample."""
        budget, pool, attention = self.budget, chunk.pool, self._attention
        if not self._measured:  # not when it is built, which another thread may do
            budget.renew()
            self._measured = True
        if count := budget.due(len(users)):
            some = np.arange(count) * len(users) // count
            sample = chunk.only(some)
            budget.measure(
                best[some],
                drawn[some],
                pool.tail,
                preferences[some],
                sample.sizes,
                logits,
                lambda items: _earnings(sample, users[some], items),
                attention,
                sample.frame,
            )
        settings, weight = self._settings.xquad, budget.weight
        return xquad(
            best,
            drawn,
            pool.tail,
            preferences,
            chunk.sizes,
            settings,
            logits,
            weight,
            attention,
            chunk.frame,
        )


def _rows(scores: Scores, rows: Ints) -> Scores:
    variance = None if scores.variance is None else scores.variance[rows]
    return Scores(scores.mean[rows], variance, scores.logits)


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
