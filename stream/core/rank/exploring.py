"""The slots that go by chance and not by score: trials of new items, and random fills."""

from collections.abc import Callable

import numpy as np

from stream.batch import EMPTY, Bools, Ints
from stream.core.rank.chunks import Chunk
from stream.core.rank.top_k import Factors, top_k
from stream.diversity.caps import Caps, Constraints, complete, place
from stream.policies.protocol import Scores

Visible = Callable[[int], int]  # gives the visible slots of a row of the batch


def insert_trials(
    lists: Ints, chunk: Chunk, visible: Visible, rng: np.random.Generator
) -> dict[int, int]:
    """Move at most one item on trial into each finished list's last visible slot.

    The items from that slot on move down. Return the item of each list that got one.
    """
    tried = {}
    for at, item in _draw_trials(chunk, rng):
        own = [each for each in lists[at].tolist() if each != EMPTY]
        slot = min(visible(chunk.rows[at]), len(own)) - 1
        if own and chunk.allowed[chunk.masks[at], item] and item not in own[:slot]:
            moved = [item, *(each for each in own[slot:] if each != item)]
            lists[at, slot : len(own)], tried[at] = moved[: len(own) - slot], item
    return tried


def reserve_trials(
    chunk: Chunk, constraints: Constraints, visible: Visible, rng: np.random.Generator
) -> dict[int, int]:
    """Do as `insert_trials` before the draw, as one more pin, so that pins and caps both hold."""
    (pinned, caps), drawn = constraints, _draw_trials(chunk, rng)
    if not drawn:
        return {}
    items, slots = np.full((2, len(pinned), 1), EMPTY)
    for at, item in drawn:
        in_view = pinned[at, : min(visible(chunk.rows[at]), chunk.sizes[at])].tolist()
        free = [slot for slot, each in enumerate(in_view) if each == EMPTY]
        items[at], slots[at] = item, max(free, default=EMPTY)
    place(pinned, items, slots, chunk.allowed, chunk.masks, caps)
    placed = (slots != EMPTY) & (np.take_along_axis(pinned, slots, 1) == items)
    return {at: item for at, item in drawn if placed[at, 0]}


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
        depths = np.full(len(rows), lists.shape[1] * (1 + bool(chunk.constraints)))
        values, by_row = chunk.only(short[rows]).factors
        factors = Factors(np.ascontiguousarray(values[:, first:]), by_row)
        best = top_k(draws, allowed[:, first:], masks, depths, rng, factors)[0]
        best[best != EMPTY] += first
        return best

    own, masks = lists[short], chunk.masks[short]
    caps = chunk.constraints.caps if chunk.constraints else Caps.none(len(chunk.pool))
    best = draw(np.arange(len(short)), chunk.allowed, masks)
    complete(own, chunk.sizes[short], best, draw, chunk.allowed, masks, caps)
    lists[short] = own


def _draw_trials(chunk: Chunk, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Return the lists that are to try an item, each with that item."""
    on_trial, edges = chunk.pool.trials
    if not len(on_trial):
        return []
    picks = np.searchsorted(edges, rng.random(len(chunk.rows)), side="right")
    return [(at, int(on_trial[picks[at]])) for at in np.flatnonzero(picks < len(on_trial)).tolist()]
