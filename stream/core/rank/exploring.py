"""The slots that go by chance and not by score: trials of new items, and random fills."""

import numpy as np

from stream.batch import EMPTY, Bools, Ints
from stream.core.rank.pool import Pool
from stream.core.rank.top_k import top_k
from stream.policies.protocol import Scores


def try_new_items(
    lists: Ints, pool: Pool, visible: Ints, allowed: Bools, masks: Ints, rng: np.random.Generator
) -> Ints:
    """Move at most one item on trial into each list's last visible slot. Return it, or EMPTY."""
    on_trial, edges = pool.trials
    picks = np.searchsorted(edges, rng.random(len(lists)), side="right")
    rows = np.flatnonzero(picks < len(on_trial))
    newcomers, before = on_trial[picks[rows], None], lists[rows]
    lengths = np.count_nonzero(before != EMPTY, axis=1, keepdims=True)
    slot = np.minimum(visible[rows, None], lengths) - 1
    # The items from that slot on move down, as far as its old place or the end of the list.
    present = before == newcomers
    vacated = np.where(present.any(1)[:, None], present.argmax(1)[:, None], lengths - 1)
    columns = np.arange(lists.shape[1])
    moved = (slot <= columns) & (columns <= vacated) & allowed[masks[rows, None], newcomers]
    after = np.where(columns == slot, newcomers, np.roll(before, 1, axis=1))
    lists[rows] = np.where(moved, after, before)
    tried = np.full(len(lists), EMPTY)
    tried[rows] = np.where(moved.any(axis=1), newcomers[:, 0], EMPTY)
    return tried


def fill_at_random(
    lists: Ints, allowed: Bools, masks: Ints, sizes: Ints, first: int, rng: np.random.Generator
) -> None:
    """Fill the free slots uniformly from the allowed items at place `first` and up."""
    if not (choices := allowed.shape[1] - first):
        return
    lengths = np.count_nonzero(lists != EMPTY, axis=1)
    short = np.flatnonzero(lengths < sizes)
    if len(short):
        draws = Scores(rng.random((len(short), choices), np.float32))
        drawn, _ = top_k(draws, allowed[:, first:], masks[short], (sizes - lengths)[short], rng)
        rows, columns = np.nonzero(drawn != EMPTY)
        lists[short[rows], lengths[short[rows]] + columns] = first + drawn[rows, columns]
