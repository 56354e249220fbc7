"""Puts carousels together: a draw for each request, xQuAD, trials and the control share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream import policies
from stream.batch import EMPTY, Bools, Floats, Ints, Users
from stream.config.ranking import XquadSettings
from stream.config.schema import RankerSettings
from stream.core.model import Model
from stream.core.rank.top_k import top_k
from stream.diversity import xquad
from stream.policies.protocol import Scorer, Scores

_CHUNK_SCORES = 256 * 1024  # scores made at a time, so that they are still in cache when drawn
_CHUNK_ROWS = 32  # but no fewer requests, or reading the model would be most of the work
_LONG_LIST = 100
_KEPT_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True)
class RequestBatch:
    """A batch of requests. The mappings hold only the rows that gave the field."""

    users: Users
    size: int | Ints
    tail_preference: Floats  # (requests,): P(long tail | user)
    candidates: Mapping[int, Sequence[str]] = field(default_factory=dict)
    exclude: Mapping[int, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Ranked:
    """The lists chosen for a batch of requests."""

    items: Ints  # (requests, largest size), numbers into `Ranker.item_ids`, padded with EMPTY
    propensities: Mapping[int, Sequence[float]]  # by row, for the control share only


class Ranker:
    """Chooses lists by one model from one catalogue. When either changes, build another.

    Active items that the model does not know only fill slots left over, in random order. So with
    no model every list is uniformly random. `active=None` stands for all of the model's items.
    """

    def __init__(
        self,
        model: Model | None,
        settings: RankerSettings,
        rng: np.random.Generator,
        active: Collection[str] | None = None,
    ) -> None:
        self._settings = settings
        self._rng = rng
        learned = list(model.item_ids) if model else []
        self._learned = len(learned)
        self.item_ids = learned if active is None else learned + sorted(set(active) - set(learned))
        self.numbers = {item_id: number for number, item_id in enumerate(self.item_ids)}
        self.active = self._marked(self.item_ids if active is None else active)
        self._chunk = max(_CHUNK_ROWS, _CHUNK_SCORES // max(len(self.item_ids), 1))
        self.scorer: Scorer | None = None
        self.width = 0
        self.tail: Bools = np.ones(len(self.item_ids), bool)
        trial: Floats = np.zeros(0)
        if model:
            self.scorer = policies.scorer(model.policy, model.exported)
            self.width = model.width
            self.tail[: self._learned] = model.tail
            trial = model.trial * self.active[: self._learned]
        self._on_trial = np.flatnonzero(trial)
        self._trial_edges = np.cumsum(trial[self._on_trial]) / max(trial.sum(), 1)

    def rank(self, batch: RequestBatch) -> Ranked:
        sizes = np.empty(len(batch.users), np.int64)
        sizes[:] = batch.size
        largest = max(sizes.tolist(), default=0)
        if largest and self.item_ids and len(sizes) <= self._chunk and largest <= _LONG_LIST:
            return self._rank_chunk(batch, np.arange(len(sizes)), batch.users, sizes)
        items = np.full((len(sizes), largest), EMPTY, np.int32)
        propensities: dict[int, Sequence[float]] = {}
        # Very long lists go apart, as the longest of a chunk sets the cost of them all.
        kinds = ((sizes > 0) & (sizes <= _LONG_LIST), sizes > _LONG_LIST) if self.item_ids else ()
        for alike in map(np.flatnonzero, kinds):
            for start in range(0, len(alike), self._chunk):
                rows = alike[start : start + self._chunk]
                ranked = self._rank_chunk(batch, rows, batch.users[rows], sizes[rows])
                items[rows, : ranked.items.shape[1]] = ranked.items
                propensities |= ranked.propensities
        return Ranked(items, propensities)

    def estimated_regret(
        self, batch: RequestBatch, ranked: Ranked, rows: Ints | Sequence[int]
    ) -> Floats:
        """By the model's own beliefs, how much likelier the best allowed list is to be clicked."""
        rows = np.asarray(rows, np.int64)
        if not self.scorer or not self._learned:
            return np.zeros(len(rows))
        allowed, masks = self._allowed(batch, rows)
        misses = np.ones((len(rows), len(self.item_ids)))  # an item not yet learned adds nothing
        misses[:, : self._learned] -= self.scorer.expect(batch.users[rows])
        misses[~allowed[masks]] = 1
        served = ranked.items[rows, : len(self.item_ids)]
        filled = served != EMPTY
        best = np.sort(misses)[:, : served.shape[1]].prod(axis=1, where=filled)
        actual = np.take_along_axis(misses, served, axis=1).prod(axis=1, where=filled)
        regret: Floats = np.maximum(actual - best, 0)
        return regret

    def _rank_chunk(self, batch: RequestBatch, rows: Ints, users: Users, sizes: Ints) -> Ranked:
        allowed, masks = self._allowed(batch, rows)
        if self.scorer and self._learned:
            scores = self.scorer.score(users, self._rng)
            lists = self._choose(scores, allowed, masks, sizes, batch.tail_preference[rows])
            self._try_new_items(lists, allowed, masks)
        else:
            lists = np.full((len(rows), sizes.max()), EMPTY, np.int32)
        self._fill_at_random(lists, allowed, masks, sizes, first=self._learned)
        propensities = {}
        if share := self._settings.rank.control_share:
            control = np.flatnonzero(self._rng.random(len(rows)) < share)
            uniform = np.full_like(lists[control], EMPTY)
            self._fill_at_random(uniform, allowed, masks[control], sizes[control], first=0)
            lists[control] = uniform
            for place in control.tolist():
                choices = np.count_nonzero(allowed[masks[place]])
                slots = range(min(choices, sizes[place]))
                propensities[int(rows[place])] = [1 / int(choices) for _ in slots]
        return Ranked(lists, propensities)

    def _marked(self, item_ids: Iterable[str]) -> Bools:
        marks = np.zeros(len(self.item_ids) + 1, bool)  # the last takes the unknown ids
        marks[[self.numbers.get(item_id, -1) for item_id in item_ids]] = True
        return marks[:-1]

    def _allowed(self, batch: RequestBatch, rows: Ints) -> tuple[Bools, Ints]:
        """Return masks of the items that may be served, (masks, items), and each row's mask."""
        masks = np.zeros(len(rows), np.int64)
        if not batch.candidates and not batch.exclude:
            return self.active[None], masks
        allowed = [self.active]
        for place, row in enumerate(rows.tolist()):
            mask = self.active
            if row in batch.candidates:
                mask = mask & self._marked(batch.candidates[row])
            if row in batch.exclude:
                mask = mask & ~self._marked(batch.exclude[row])
            if mask is not self.active:
                masks[place] = len(allowed)
                allowed.append(mask)
        return np.array(allowed), masks

    def _choose(
        self, scores: Scores, allowed: Bools, masks: Ints, sizes: Ints, tail_preference: Floats
    ) -> Ints:
        settings = self._settings.xquad
        if settings.kind == "off" or not settings.weight:
            return top_k(scores, allowed, masks, sizes, self._rng)[0]
        depths = np.maximum(sizes, settings.candidates)
        best, drawn = top_k(scores, allowed, masks, depths, self._rng)
        return xquad(best, drawn, self.tail, tail_preference, sizes, settings, scores.logits)

    def _try_new_items(self, lists: Ints, allowed: Bools, masks: Ints) -> None:
        """Move at most one item on trial into each list's last visible slot."""
        if not len(self._on_trial):
            return
        picks = np.searchsorted(self._trial_edges, self._rng.random(len(lists)), side="right")
        rows = np.flatnonzero(picks < len(self._on_trial))
        newcomers, before = self._on_trial[picks[rows], None], lists[rows]
        lengths = np.count_nonzero(before != EMPTY, axis=1, keepdims=True)
        slot = np.minimum(self._settings.visible, lengths) - 1
        # The items from that slot on move down, as far as its old place or the end of the list.
        present = before == newcomers
        vacated = np.where(present.any(1)[:, None], present.argmax(1)[:, None], lengths - 1)
        columns = np.arange(lists.shape[1])
        moved = (slot <= columns) & (columns <= vacated) & allowed[masks[rows, None], newcomers]
        after = np.where(columns == slot, newcomers, np.roll(before, 1, axis=1))
        lists[rows] = np.where(moved, after, before)

    def _fill_at_random(
        self, lists: Ints, allowed: Bools, masks: Ints, sizes: Ints, first: int
    ) -> None:
        """Fill the free slots uniformly from the allowed items that are numbered `first` and up."""
        if first == len(self.item_ids):
            return
        lengths = np.count_nonzero(lists != EMPTY, axis=1)
        short = np.flatnonzero(lengths < sizes)
        if len(short):
            draws = Scores(self._rng.random((len(short), len(self.item_ids) - first), np.float32))
            free = (sizes - lengths)[short]
            drawn, _ = top_k(draws, allowed[:, first:], masks[short], free, self._rng)
            rows, columns = np.nonzero(drawn != EMPTY)
            lists[short[rows], lengths[short[rows]] + columns] = first + drawn[rows, columns]


def warm_up() -> None:
    """Compile the kernels or load them from disk, which the first request would wait for."""
    # Once glibc has seen a block this large freed, it keeps smaller ones for reuse. Otherwise each
    # batch's scores get fresh pages from the system, which costs more than computing them.
    np.empty(_KEPT_BYTES, np.uint8)
    ones, scores = np.ones(1, np.int64), np.ones((1, 1), np.float32)
    best, drawn = top_k(
        Scores(scores, scores), np.ones((1, 1), bool), ones - 1, ones, np.random.default_rng(0)
    )
    xquad(best, drawn, np.ones(1, bool), np.ones(1), ones, XquadSettings())
