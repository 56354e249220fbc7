"""Personalised xQuAD (Abdollahpouri, Burke and Mobasher, FLAIRS 2019).

A list S grows by the candidate v, of class c (short head or long tail), with the highest

    (1 − λ) · P(v|u) + λ · P(c|u) · shortage(c, S)

The second term is the same for all of a class, so each step only has to compare the best
remaining head item with the best remaining tail item.

Where λ is `auto` only the tail gets that term, so that a list never loses tail items by it.
The first term is then weighted by the slot's attention, as that is what a worse item costs there.
"""

import math
from functools import cache

import numpy as np

from stream.batch import EMPTY, Bools, Floats, Ints
from stream.compiling import compiled, inlined
from stream.config.ranking import XquadKind, XquadSettings

_ROUNDING = 1e-12  # values that differ by a smaller share than this are a tie


def xquad(
    items: Ints,
    scores: Floats,
    tail: Bools,
    tail_preference: Floats,
    sizes: Ints,
    settings: XquadSettings,
    logits: bool = False,
    weights: Floats | float | None = None,
    attention: Floats | None = None,
) -> Ints:
    """Each user's list, (users, largest size), padded with EMPTY.

    `items` and `scores` are (users, candidates), best first, and `items` is padded with EMPTY.
    `tail` is over all items. With `logits`, P(v|u) is the sigmoid of a score. `weights` are λ,
    for all users or for each, and must be given where the settings leave it `auto`. Only
    then is `attention` read, as by `by_slot`.
    """
    each = np.empty(len(items))
    each[:] = 0 if settings.kind == "off" else settings.weight if weights is None else weights
    lists = np.empty((len(items), max(sizes.tolist(), default=0)), np.int32)
    steered, slots = settings.weight == "auto", lists.shape[1]
    _fill(
        lists,
        np.ascontiguousarray(items, np.int32),
        np.ascontiguousarray(scores, np.float64),
        tail,
        np.ascontiguousarray(tail_preference, np.float64),
        np.ascontiguousarray(sizes, np.int64),
        _shortages(settings.kind, max(lists.shape[1] - 1, 0).bit_length()),
        each,
        by_slot(attention, slots) if steered else np.ones(slots),
        not steered,
        settings.scale,
        logits,
    )
    return lists


def by_slot(attention: Floats | None, slots: int) -> Floats:
    """Return each slot's attention. Where it has not been measured, it falls as 1 / slot."""
    known = np.ones(1) if attention is None or not len(attention) else attention[:slots]
    if len(known) >= slots:
        return known.astype(float)
    return np.append(known, known[-1] * len(known) / np.arange(len(known) + 1, slots + 1))


@cache
def _shortages(kind: XquadKind, bits: int) -> Floats:
    """shortage(c, S) by the length of S, up to 2^bits, and by how many in S are of class c."""
    length, count = np.arange(2**bits)[:, None], np.arange(2**bits)
    length, count = np.maximum(length, 1), np.minimum(count, length)
    shortages: Floats
    if kind == "smooth":
        shortages = (1 - count / length) ** length
    elif kind == "smooth-count":
        shortages = (1 - 1 / length) ** count
    else:
        shortages = (count == 0).astype(np.float64)
    return shortages


@compiled
def _fill(
    lists: Ints,
    items: Ints,
    scores: Floats,
    tail: Bools,
    tail_preference: Floats,
    sizes: Ints,
    shortages: Floats,
    weights: Floats,
    attention: Floats,
    reward_head: bool,
    scale: bool,
    logits: bool,
) -> None:
    columns = np.empty((2, items.shape[1] + 1), np.int64)  # of head and of tail items, best first
    lists.fill(EMPTY)
    for user in range(len(items)):
        count, weight = items.shape[1], weights[user]
        while count and items[user, count - 1] == EMPTY:
            count -= 1
        size = min(sizes[user], count)
        heads = tails = 0
        while heads + tails < count and min(heads, tails) < size:
            columns[0, heads] = columns[1, tails] = heads + tails  # one is kept, without a branch
            in_tail = tail[items[user, heads + tails]]
            heads, tails = heads + (not in_tail), tails + in_tail
        if not heads or not tails:
            for slot in range(size):
                lists[user, slot] = items[user, slot]
            continue
        spread = 1.0
        if scale:  # min-max; the minimum cancels when two candidates are compared
            spread = _chance(scores[user, 0], logits) - _chance(scores[user, count - 1], logits)
        head_chance = _chance(scores[user, columns[0, 0]], logits)
        tail_chance = _chance(scores[user, columns[1, 0]], logits)
        h = t = 0  # head and tail items in the list so far
        for slot in range(size):
            from_tail = h == heads
            if h < heads and t < tails:
                lead = (tail_chance - head_chance) / spread if spread else 0.0
                tail_bonus = weight * tail_preference[user] * shortages[slot, t]
                head_bonus = reward_head * weight * (1 - tail_preference[user]) * shortages[slot, h]
                gain = (1 - weight) * attention[slot] * lead + tail_bonus - head_bonus
                tie = abs(gain) <= _ROUNDING * (tail_bonus + head_bonus)
                from_tail = columns[1, t] < columns[0, h] if tie else gain > 0
            if from_tail:
                lists[user, slot] = items[user, columns[1, t]]
                t += 1
                tail_chance = _chance(scores[user, columns[1, min(t, tails - 1)]], logits)
            else:
                lists[user, slot] = items[user, columns[0, h]]
                h += 1
                head_chance = _chance(scores[user, columns[0, min(h, heads - 1)]], logits)


@inlined
def _chance(score: float, logits: bool) -> float:
    """P(v|u), before scaling."""
    return 1 / (1 + math.exp(-score)) if logits else score
