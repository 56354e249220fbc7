"""Puts carousels together: a draw for each request, xQuAD, trials and the control share."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

import numpy as np

from stream import policies
from stream.batch import EMPTY, Bools, Floats, Ints, Users
from stream.config.ranking import XquadSettings
from stream.config.schema import RankerSettings
from stream.core.model import Model
from stream.core.rank.explaining import reasons
from stream.core.rank.exploring import fill_at_random, try_new_items
from stream.core.rank.pool import Pool, subset
from stream.core.rank.tiles import top_k_of_tiles
from stream.core.rank.top_k import top_k
from stream.diversity import Budget, xquad
from stream.policies.protocol import Scorer, Scores

_CHUNK_SCORES = 256 * 1024  # scores made at a time, so that they are still in cache when drawn
_CHUNK_ROWS = 32  # but no fewer requests, or reading the model would be most of the work
_LEAST_TILED_ROWS, _TILED_ROWS = 24, 256  # requests at a time, where items are scored in tiles
_LONG_LIST = 100
# Requests with candidates are scored on those alone, where these are a small part of many items.
_MANY_ITEMS = 2_000
_SMALL_PART = 0.05
_GROUP_SCORES = 32 * 1024  # such requests share one pool until it takes so many scores
_KEPT_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True)
class RequestBatch:
    """A batch of requests. The mappings hold only the rows that gave the field."""

    users: Users
    size: int | Ints
    tail_preference: Floats  # (requests,): P(long tail | user)
    candidates: Mapping[int, Sequence[str]] = field(default_factory=dict)
    exclude: Mapping[int, Sequence[str]] = field(default_factory=dict)
    visible: Mapping[int, int] = field(default_factory=dict)
    explain: Collection[int] = ()


@dataclass(frozen=True, slots=True)
class Ranked:
    """The lists chosen for a batch of requests."""

    items: Ints  # (requests, largest size), numbers into `Ranker.item_ids`, padded with EMPTY
    propensities: Mapping[int, Sequence[float]]  # by row, for the control share only
    reasons: Mapping[int, list[str]] = field(default_factory=dict)  # for the rows to explain


class Ranker:
    """Chooses lists by one model from one catalogue. When either changes, build another.

    Active items that the model does not know only fill slots left over, in random order. So with
    no model every list is uniformly random. `active=None` stands for all of the model's items.
    Pass on the `budget` of the ranker before, so that λ need not be found anew.
    """

    def __init__(
        self,
        model: Model | None,
        settings: RankerSettings,
        rng: np.random.Generator,
        active: Collection[str] | None = None,
        budget: Budget | None = None,
    ) -> None:
        self._settings = settings
        self._rng = rng
        learned = list(model.item_ids) if model else []
        self.item_ids = learned if active is None else learned + sorted(set(active) - set(learned))
        self.numbers = {item_id: number for number, item_id in enumerate(self.item_ids)}
        self.active: Bools = np.zeros(len(self.item_ids), bool)
        self.active[self._numbered(self.item_ids if active is None else active)] = True
        self.scorer: Scorer | None = None
        self.tail: Bools = np.ones(len(self.item_ids), bool)
        self.budget = budget or Budget(settings.xquad)
        self._measured = False
        self._attention = model.attention if model else None
        trial: Floats = np.zeros(0)
        if model:
            self.scorer = policies.scorer(model.policy, model.exported)
            self.tail[: len(learned)] = model.tail
            trial = model.trial * self.active[: len(learned)]
        everything = Pool(
            np.arange(len(self.item_ids), dtype=np.int32),
            self.scorer if learned else None,
            self.tail,
            trial / max(trial.sum(), 1),
        )
        self._pool = everything.narrowed(np.flatnonzero(self.active))
        self._tiles = self._pool.tiles(model.width if model else 0)
        self._chunk = max(
            _TILED_ROWS if self._tiles else _CHUNK_ROWS, _CHUNK_SCORES // max(len(self._pool), 1)
        )

    def rank(self, batch: RequestBatch) -> Ranked:
        sizes = np.empty(len(batch.users), np.int64)
        sizes[:] = batch.size
        largest, pool = max(sizes.tolist(), default=0), self._pool
        candidates = {row: self._numbered(ids) for row, ids in batch.candidates.items()}
        if not candidates and 0 < largest <= _LONG_LIST and 0 < len(sizes) <= self._chunk and pool:
            return self._rank_chunk(pool, batch, candidates, np.arange(len(sizes)), sizes)
        items = np.full((len(sizes), largest), EMPTY, np.int32)
        propensities: dict[int, Sequence[float]] = {}
        explained: dict[int, list[str]] = {}
        for pool, rows in self._chunks(sizes, candidates):
            if pool:
                ranked = self._rank_chunk(pool, batch, candidates, rows, sizes[rows])
                items[rows, : ranked.items.shape[1]] = ranked.items
                propensities |= ranked.propensities
                explained |= ranked.reasons
        return Ranked(items, propensities, explained)

    def estimated_regret(
        self, batch: RequestBatch, ranked: Ranked, rows: Ints | Sequence[int]
    ) -> Floats:
        """By the model's own beliefs, how much likelier the best allowed list is to be clicked."""
        rows, pool = np.asarray(rows, np.int64), self._pool
        candidates = {
            r: self._numbered(batch.candidates[r]) for r in batch.candidates.keys() & {*rows}
        }
        if len(candidates) == len(rows) > 0:
            pool = pool.among([*candidates.values()])
        served = ranked.items[rows, : len(pool)]
        if not pool.scorer or not served.size:
            return np.zeros(len(rows))
        allowed, masks = self._allowed(pool, batch, candidates, rows)
        misses = np.ones((len(rows), len(pool)))  # an item not yet learned adds nothing
        misses[:, : pool.learned] -= pool.scorer.expect(batch.users[rows])
        misses[~allowed[masks]] = 1
        filled, slots = served != EMPTY, served.shape[1]
        best = np.sort(np.partition(misses, slots - 1)[:, :slots]).prod(axis=1, where=filled)
        places = np.searchsorted(pool.items, served)
        actual = np.take_along_axis(misses, places, axis=1).prod(axis=1, where=filled)
        regret: Floats = np.maximum(actual - best, 0)
        return regret

    def _chunks(self, sizes: Ints, candidates: Mapping[int, Ints]) -> Iterator[tuple[Pool, Ints]]:
        """Split a batch into the rows that are ranked together, each with the items to score."""
        pool, narrow = self._pool, np.zeros(len(sizes), bool)
        if len(pool) >= _MANY_ITEMS:
            narrow[[r for r, own in candidates.items() if len(own) <= _SMALL_PART * len(pool)]] = (
                True
            )
        # Very long lists go apart, as the longest of a chunk sets the cost of them all.
        for alike in ((sizes > 0) & (sizes <= _LONG_LIST), sizes > _LONG_LIST):
            rows = np.flatnonzero(alike & ~narrow)
            for start in range(0, len(rows), self._chunk):
                yield pool, rows[start : start + self._chunk]
            for group in _groups(np.flatnonzero(alike & narrow).tolist(), candidates):
                yield pool.among([candidates[row] for row in group]), np.array(group)

    def _rank_chunk(
        self,
        pool: Pool,
        batch: RequestBatch,
        candidates: Mapping[int, Ints],
        rows: Ints,
        sizes: Ints,
    ) -> Ranked:
        allowed, masks = self._allowed(pool, batch, candidates, rows)
        tried = None
        if pool.scorer:
            lists, by_score = self._choose(pool, batch, rows, allowed, masks, sizes)
            if len(pool.trials[0]):
                visible = [batch.visible.get(row, self._settings.visible) for row in rows.tolist()]
                tried = try_new_items(lists, pool, np.array(visible), allowed, masks, self._rng)
        else:
            lists = np.full((len(rows), sizes.max()), EMPTY, np.int32)
            by_score = lists[:, :0]
        fill_at_random(lists, allowed, masks, sizes, pool.learned, self._rng)
        propensities = {}
        if share := self._settings.rank.control_share:
            control = np.flatnonzero(self._rng.random(len(rows)) < share)
            uniform = np.full_like(lists[control], EMPTY)
            fill_at_random(uniform, allowed, masks[control], sizes[control], 0, self._rng)
            lists[control] = uniform
            for place in control.tolist():
                choices = np.count_nonzero(allowed[masks[place]])
                slots = range(min(choices, sizes[place]))
                propensities[int(rows[place])] = [1 / int(choices) for _ in slots]
        explained = {}
        for place, row in enumerate(rows.tolist() if batch.explain else ()):
            if row in propensities and row in batch.explain:
                explained[row] = ["random"] * len(propensities[row])
            elif row in batch.explain:
                trial = EMPTY if tried is None else tried[place]
                explained[row] = reasons(lists[place], by_score[place], trial, pool.tail)
        if len(pool) < len(self.item_ids):
            lists = np.where(lists == EMPTY, lists, pool.items[lists])
        return Ranked(lists, propensities, explained)

    def _numbered(self, item_ids: Iterable[str]) -> Ints:
        numbers = np.fromiter(map(self.numbers.get, item_ids, repeat(EMPTY)), np.int32)
        return np.sort(numbers[numbers != EMPTY])

    def _allowed(
        self, pool: Pool, batch: RequestBatch, candidates: Mapping[int, Ints], rows: Ints
    ) -> tuple[Bools, Ints]:
        """Return masks of the items that may be served, (masks, pool), and each row's mask."""
        masks, own = np.zeros(len(rows), np.int64), []
        if candidates or batch.exclude:
            own = [
                (at, r)
                for at, r in enumerate(rows.tolist())
                if r in candidates or r in batch.exclude
            ]
        allowed = np.ones((1 + len(own), len(pool)), bool)
        for number, (place, row) in enumerate(own, 1):
            masks[place] = number
            if row in candidates:
                allowed[number] = False
                allowed[number, pool.places(candidates[row])] = True
            if row in batch.exclude:
                allowed[number, pool.places(self._numbered(batch.exclude[row]))] = False
        return allowed, masks

    def _choose(
        self, pool: Pool, batch: RequestBatch, rows: Ints, allowed: Bools, masks: Ints, sizes: Ints
    ) -> tuple[Ints, Ints]:
        """Return the lists, and the best items in the order of their drawn scores."""
        settings, budget, scorer = self._settings.xquad, self.budget, pool.scorer
        assert scorer is not None
        users = batch.users if len(rows) == len(batch.users) else batch.users[rows]
        if settings.kind == "off" or not (
            settings.budget if settings.weight == "auto" else settings.weight
        ):
            best = self._best(pool, users, allowed, masks, sizes)[0]
            return best, best.copy() if batch.explain else best
        depths, preferences = np.maximum(sizes, settings.candidates), batch.tail_preference[rows]
        best, drawn, logits = self._best(pool, users, allowed, masks, depths)
        if not self._measured:  # not when it is built, which another thread may do
            budget.renew()
            self._measured = True
        if count := budget.due(len(rows)):
            some = np.arange(count) * len(rows) // count
            budget.measure(
                best[some],
                drawn[some],
                pool.tail,
                preferences[some],
                sizes[some],
                logits,
                lambda items: subset(scorer, items).expect(users[some]),
                self._attention,
            )
        lists = xquad(
            best,
            drawn,
            pool.tail,
            preferences,
            sizes,
            settings,
            logits,
            budget.weight,
            self._attention,
        )
        return lists, best

    def _best(
        self, pool: Pool, users: Users, allowed: Bools, masks: Ints, depths: Ints
    ) -> tuple[Ints, Floats, bool]:
        """Return the best items, their drawn scores, and whether those are logits."""
        rng = self._rng
        assert pool.scorer is not None
        if self._tiles and pool is self._pool and len(users) >= _LEAST_TILED_ROWS:
            tiles = (tile.score(users, rng) for tile in self._tiles)
            first = next(tiles)
            return *top_k_of_tiles(chain([first], tiles), allowed, masks, depths, rng), first.logits
        scores = pool.scorer.score(users, rng)
        return *top_k(scores, allowed, masks, depths, rng), scores.logits


def _groups(rows: list[int], candidates: Mapping[int, Ints]) -> Iterator[list[int]]:
    group: list[int] = []
    items = 0
    for row in rows:
        items += len(candidates[row])
        if group and (len(group) + 1) * items > _GROUP_SCORES:
            yield group
            group, items = [], len(candidates[row])
        group.append(row)
    if group:
        yield group


def warm_up() -> None:
    """Compile the kernels or load them from disk, which the first request would wait for."""
    # Once glibc has seen a block this large freed, it keeps smaller ones for reuse. Otherwise each
    # batch's scores get fresh pages from the system, which costs more than computing them.
    np.empty(_KEPT_BYTES, np.uint8)
    rng = np.random.default_rng(0)
    ones, scores = np.ones(1, np.int64), np.ones((1, 1), np.float32)
    best, drawn = top_k(Scores(scores, scores), np.ones((1, 1), bool), ones - 1, ones, rng)
    top_k_of_tiles([Scores(scores, scores)], np.ones((1, 1), bool), ones - 1, ones, rng)
    xquad(best, drawn, np.ones(1, bool), np.ones(1), ones, XquadSettings(), weights=0)
