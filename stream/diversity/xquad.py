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
from stream.diversity.caps import Caps, Constraints, count_list, fits, take_room

_NO_CAPS = Caps.none(0)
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
    constraints: Constraints | None = None,
) -> Ints:
    """Return each user's reranked list, (users, largest size), padded with EMPTY.

    `items` and `scores` are (users, candidates), best first, and `items` is padded with EMPTY.
    `tail` is over all items. With `logits`, P(v|u) is the sigmoid of a score. `weights` are λ,
    for all users or for each, and must be given where the settings leave it `auto`. Only
    then is `attention` read, as by `by_slot`. With `constraints`, only the slots with no pin are
    filled, by the candidates that the caps allow.
    """
    each = np.empty(len(items))
    each[:] = 0 if settings.kind == "off" else settings.weight if weights is None else weights
    shape = len(items), max(sizes.tolist(), default=0)
    lists = constraints.pinned.copy() if constraints else np.empty(shape, np.int32)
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
        *(constraints.caps if constraints else _NO_CAPS),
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
    """Tabulate shortage(c, S) by the length of S, up to 2^bits, and by its items of class c."""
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
    classes: Ints,
    groups: Ints,
    limits: Ints,
) -> None:
    columns = np.empty((2, items.shape[1] + 1), np.int64)  # of head and of tail items, best first
    constrained, room = len(classes) > 0, limits.copy()
    for user in range(len(items)):
        count, weight, size = items.shape[1], weights[user], sizes[user]
        if not constrained:
            lists[user] = EMPTY
        while count and items[user, count - 1] == EMPTY:
            count -= 1
        heads = tails = 0
        while heads + tails < count and (constrained or min(heads, tails) < size):
            columns[0, heads] = columns[1, tails] = heads + tails  # one is kept, without a branch
            in_tail = tail[items[user, heads + tails]]
            heads, tails = heads + (not in_tail), tails + in_tail
        spread = 1.0
        if scale and count:  # min-max; the minimum cancels when two candidates are compared
            spread = _chance(scores[user, 0], logits) - _chance(scores[user, count - 1], logits)
        if constrained:
            count_list(lists, user, classes, groups, room, np.int64(1))
        h = t = 0  # the next head and tail candidates
        known_h = known_t = -1  # those whose chances these are
        head_chance = tail_chance = 0.0
        listed = 0  # tail items so far
        for slot in range(size):
            if constrained:
                if lists[user, slot] != EMPTY:
                    listed += tail[lists[user, slot]]
                    continue
                while h < heads and not fits(
                    items[user, columns[0, h]], lists, user, classes, groups, room
                ):
                    h += 1
                while t < tails and not fits(
                    items[user, columns[1, t]], lists, user, classes, groups, room
                ):
                    t += 1
            if h == heads and t == tails:
                break
            from_tail = h == heads
            if h < heads and t < tails:
                if h != known_h:
                    head_chance, known_h = _chance(scores[user, columns[0, h]], logits), h
                if t != known_t:
                    tail_chance, known_t = _chance(scores[user, columns[1, t]], logits), t
                lead = (tail_chance - head_chance) / spread if spread else 0.0
                preference = tail_preference[user]
                tail_bonus = weight * preference * shortages[slot, listed]
                head_bonus = (
                    reward_head * weight * (1 - preference) * shortages[slot, slot - listed]
                )
                gain = (1 - weight) * attention[slot] * lead + tail_bonus - head_bonus
                tie = abs(gain) <= _ROUNDING * (tail_bonus + head_bonus)
                from_tail = columns[1, t] < columns[0, h] if tie else gain > 0
            lists[user, slot] = items[user, columns[1, t] if from_tail else columns[0, h]]
            h, t, listed = h + (not from_tail), t + from_tail, listed + from_tail
            if constrained:
                take_room(groups, classes[lists[user, slot]], room, 1)
        if constrained:
            count_list(lists, user, classes, groups, room, np.int64(-1))


@inlined
def _chance(score: float, logits: bool) -> float:
    """Return P(v|u), before scaling."""
    return 1 / (1 + math.exp(-score)) if logits else score
