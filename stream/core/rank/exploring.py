"""The slots that go by chance and not by score: trials of new items, and random fills."""

import numpy as np

from stream.batch import EMPTY, Bools, Ints
from stream.core.rank.chunks import Chunk
from stream.core.rank.top_k import Factors, top_k
from stream.diversity.caps import Caps, complete, place
from stream.policies.protocol import Scores


def try_new_items(lists: Ints, chunk: Chunk, visible: Ints, rng: np.random.Generator) -> Ints:
    """Move at most one item on trial into each list's last visible slot. Return it, or EMPTY."""
    tried = _newcomers(chunk, rng)
    rows = np.flatnonzero(tried != EMPTY)
    newcomers, before = tried[rows, None], lists[rows]
    lengths = np.count_nonzero(before != EMPTY, axis=1, keepdims=True)
    slot = np.minimum(visible[rows, None], lengths) - 1
    # The items from that slot on move down, as far as its old place or the end of the list.
    present = before == newcomers
    vacated = np.where(present.any(1)[:, None], present.argmax(1)[:, None], lengths - 1)
    columns = np.arange(lists.shape[1])
    allowed = chunk.allowed[chunk.masks[rows, None], newcomers]
    moved = (slot <= columns) & (columns <= vacated) & allowed
    after = np.where(columns == slot, newcomers, np.roll(before, 1, axis=1))
    lists[rows] = np.where(moved, after, before)
    tried[rows[~moved.any(axis=1)]] = EMPTY
    return tried


def reserve_trials(
    lists: Ints, chunk: Chunk, caps: Caps, visible: Ints, rng: np.random.Generator
) -> Ints:
    """As `try_new_items`, before lists with pins or caps are filled, so that both hold."""
    tried, columns = _newcomers(chunk, rng), np.arange(lists.shape[1])
    free = (lists == EMPTY) & (columns < np.minimum(visible, chunk.sizes)[:, None])
    slots = np.where(free, columns, EMPTY).max(axis=1)
    place(lists, tried[:, None], slots[:, None], chunk.allowed, chunk.masks, caps)
    return np.where((slots != EMPTY) & (lists[np.arange(len(lists)), slots] == tried), tried, EMPTY)


def fill_at_random(lists: Ints, chunk: Chunk, first: int, rng: np.random.Generator) -> None:
    """Fill each free slot in turn from the items at place `first` and up that fit.

    The draw is uniform, unless the chunk has factors.
    """
    if not (choices := len(chunk.pool) - first):
        return
    short = np.flatnonzero(np.count_nonzero(lists != EMPTY, axis=1) < chunk.sizes)
    if not len(short):
        return

    def draw(rows: Ints, allowed: Bools, masks: Ints) -> Ints:
        draws = Scores(rng.random((len(rows), choices), np.float32))
        depths = np.full(len(rows), lists.shape[1] * (1 + bool(chunk.frame)))
        values, by_row = chunk.only(short[rows]).factors
        factors = Factors(np.ascontiguousarray(values[:, first:]), by_row)
        best = top_k(draws, allowed[:, first:], masks, depths, rng, factors)[0]
        best[best != EMPTY] += first
        return best

    own, masks = lists[short], chunk.masks[short]
    caps = chunk.frame.caps if chunk.frame else Caps.none(len(chunk.pool))
    best = draw(np.arange(len(short)), chunk.allowed, masks)
    complete(own, chunk.sizes[short], best, draw, chunk.allowed, masks, caps)
    lists[short] = own


def _newcomers(chunk: Chunk, rng: np.random.Generator) -> Ints:
    on_trial, edges = chunk.pool.trials
    picks = np.searchsorted(edges, rng.random(len(chunk.rows)), side="right")
    newcomers: Ints = np.append(on_trial, EMPTY)[picks]
    return newcomers
