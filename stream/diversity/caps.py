"""Caps on how many items of a group a list may hold, and the kernels that fill lists under them.

A list here is a row of slots, in which EMPTY marks one that is still free.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from stream.batch import EMPTY, Bools, Ints
from stream.compiling import compiled, inlined

UNLIMITED = 2**30  # the limit of group 0, with which rows of `Caps.groups` are padded

# Takes some rows of a batch, their masks and each one's mask. Returns their best items.
DrawAgain = Callable[[Ints, Bools, Ints], Ints]


class Caps(NamedTuple):
    """The caps of `max_per` as int32 arrays. Items in the same groups are of one class."""

    classes: Ints  # (items,)
    groups: Ints  # (classes, the most groups of one)
    limits: Ints  # (groups,)

    @classmethod
    def none(cls, items: int) -> Self:
        limits = np.full(1, UNLIMITED, np.int32)
        return cls(np.zeros(items, np.int32), np.zeros((1, 0), np.int32), limits)


class Constraints(NamedTuple):
    """The pins and the caps of some lists."""

    pinned: Ints  # (requests, largest size), int32: the lists with just their pinned items
    caps: Caps

    def only(self, rows: Ints | slice) -> "Constraints":
        """Return those of some of the lists."""
        return Constraints(self.pinned[rows], self.caps)


def place(lists: Ints, items: Ints, slots: Ints, allowed: Bools, masks: Ints, caps: Caps) -> None:
    """Put each list's items into their slots in turn, where that breaks no mask and no cap.

    `items` and `slots` are (requests, any number). An item or a slot may be EMPTY.
    """
    _place(lists, items.astype(np.int32), slots.astype(np.int32), allowed, masks, *caps)


def complete(
    lists: Ints, sizes: Ints, best: Ints, draw: DrawAgain, allowed: Bools, masks: Ints, caps: Caps
) -> None:
    """Fill the free slots with the first of each list's `best` items that the caps allow.

    A list that uses them all up draws more, from the items for which it still has room.
    """
    rows = np.arange(len(lists))
    while True:
        short = _extend(lists, rows, sizes, best, *caps)
        if not len(rows := rows[short & (best[:, -1] != EMPTY)]):
            return
        best = draw(rows, _with_room(lists, rows, allowed, masks, *caps), np.arange(len(rows)))


def close_up(lists: Ints) -> None:
    """Move items forward over any slots that stayed free, as a pinned one may come after them."""
    free = lists == EMPTY
    rows = np.flatnonzero((free[:, :-1] & ~free[:, 1:]).any(axis=1))
    if len(rows):
        lists[rows] = np.take_along_axis(lists[rows], np.argsort(free[rows], kind="stable"), 1)


@inlined
def has_room(groups: Ints, of_class: Any, room: Ints) -> bool:
    least = UNLIMITED
    for at in range(groups.shape[1]):
        least = min(least, room[groups[of_class, at]])
    return least > 0


@inlined
def take_room(groups: Ints, of_class: Any, room: Ints, items: int) -> None:
    for at in range(groups.shape[1]):
        room[groups[of_class, at]] -= items


@compiled
def fits(item: int, lists: Ints, row: int, classes: Ints, groups: Ints, room: Ints) -> bool:
    """Return whether an item is not in a list yet, and each of its groups has room."""
    if not has_room(groups, classes[item], room):
        return False
    present = False
    for slot in range(lists.shape[1]):
        present |= lists[row, slot] == item
    return not present


@compiled
def count_list(lists: Ints, row: int, classes: Ints, groups: Ints, room: Ints, sign: int) -> None:
    """Take the room that a list's items need or, with a sign of −1, give it back."""
    for slot in range(lists.shape[1]):
        if lists[row, slot] != EMPTY:
            take_room(groups, classes[lists[row, slot]], room, sign)


@compiled
def _place(
    lists: Ints,
    items: Ints,
    slots: Ints,
    allowed: Bools,
    masks: Ints,
    classes: Ints,
    groups: Ints,
    limits: Ints,
) -> None:
    room = limits.copy()
    for row in range(len(lists)):
        count_list(lists, row, classes, groups, room, np.int64(1))
        for at in range(items.shape[1]):
            item, slot = items[row, at], slots[row, at]
            if item == EMPTY or slot == EMPTY or lists[row, slot] != EMPTY:
                continue
            if allowed[masks[row], item] and fits(item, lists, row, classes, groups, room):
                lists[row, slot] = item
                take_room(groups, classes[item], room, 1)
        count_list(lists, row, classes, groups, room, np.int64(-1))


@compiled
def _extend(
    lists: Ints, rows: Ints, sizes: Ints, best: Ints, classes: Ints, groups: Ints, limits: Ints
) -> Bools:
    """Return which of these rows still have a free slot."""
    room, short = limits.copy(), np.zeros(len(rows), np.bool_)
    for at in range(len(rows)):
        row, next_best = rows[at], 0
        count_list(lists, row, classes, groups, room, np.int64(1))
        for slot in range(sizes[row]):
            while lists[row, slot] == EMPTY and next_best < best.shape[1]:
                item = best[at, next_best]
                next_best += 1
                if item != EMPTY and fits(item, lists, row, classes, groups, room):
                    lists[row, slot] = item
                    take_room(groups, classes[item], room, 1)
            short[at] |= lists[row, slot] == EMPTY
        count_list(lists, row, classes, groups, room, np.int64(-1))
    return short


@compiled
def _with_room(
    lists: Ints, rows: Ints, allowed: Bools, masks: Ints, classes: Ints, groups: Ints, limits: Ints
) -> Bools:
    """Return a mask for each of these rows: the allowed items that would still fit its list."""
    room, is_open = limits.copy(), np.empty(len(groups), np.bool_)
    found = np.empty((len(rows), len(classes)), np.bool_)
    for at in range(len(rows)):
        row, mask = rows[at], masks[rows[at]]
        count_list(lists, row, classes, groups, room, np.int64(1))
        for of_class in range(len(groups)):
            is_open[of_class] = has_room(groups, of_class, room)
        for item in range(len(classes)):
            found[at, item] = allowed[mask, item] & is_open[np.uint32(classes[item])]
        for slot in range(lists.shape[1]):
            if lists[row, slot] != EMPTY:
                found[at, lists[row, slot]] = False
        count_list(lists, row, classes, groups, room, np.int64(-1))
    return found
