"""Finds the items that meet a rule's conditions, and the groups that `max_per` caps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream.batch import Bools, Floats
from stream.diversity.caps import UNLIMITED, Caps
from stream.events import Attributes, AttributeValue
from stream.rules import Bounds, Condition, Value

ITEM_ID = "item_id"  # which a rule may name as if it were an attribute


class _Attribute(NamedTuple):
    """One attribute of all items."""

    items: dict[str, list[int]]  # by value, as text
    numbers: Floats  # (items,); NaN where it is not a number


class ItemIndex:
    """An inverted index of the items' attributes, each built when a rule first names it."""

    def __init__(
        self, item_ids: Sequence[str], attributes: Mapping[str, Attributes | None]
    ) -> None:
        self._item_ids, self._attributes = item_ids, attributes
        self._built: dict[str, _Attribute] = {}
        self._names: set[str] | None = None

    def meeting(self, where: Mapping[str, Condition]) -> Bools:
        """Return which items meet every condition. A missing attribute meets only `not`."""
        met = np.ones(len(self._item_ids), bool)
        for name, condition in where.items():
            attribute = self._attribute(name)
            if not isinstance(condition, Bounds):
                met &= _any_of(attribute, condition)
                continue
            if condition.min is not None:
                met &= attribute.numbers >= condition.min
            if condition.max is not None:
                met &= attribute.numbers <= condition.max
            if condition.excluded is not None:
                met &= ~_any_of(attribute, condition.excluded)
        return met

    def caps(self, max_per: Mapping[str, int]) -> Caps:
        """Make a group of each value that more items have than a list may hold."""
        limits = [UNLIMITED]
        of_items: list[tuple[int, ...]] = [()] * len(self._item_ids)
        for name, limit in max_per.items():
            for items in self._attribute(name).items.values():
                if len(items) > limit:
                    for item in items:
                        of_items[item] += (len(limits),)
                    limits.append(limit)
        numbers: dict[tuple[int, ...], int] = {(): 0}
        classes = [numbers.setdefault(groups, len(numbers)) for groups in of_items]
        table = np.zeros((len(numbers), max(map(len, numbers))), np.int32)
        for groups, number in numbers.items():
            table[number, : len(groups)] = groups
        return Caps(np.array(classes, np.int32), table, np.array(limits, np.int32))

    def has(self, name: str) -> bool:
        """Whether any item has this attribute."""
        if self._names is None:
            self._names = {ITEM_ID}.union(*filter(None, self._attributes.values()))
        return name in self._names

    def _attribute(self, name: str) -> _Attribute:
        if name in self._built:
            return self._built[name]
        found = _Attribute({}, np.full(len(self._item_ids), np.nan))
        if self.has(name):  # so that names which requests make up cost no time or memory
            for item, item_id in enumerate(self._item_ids):
                value = (
                    item_id if name == ITEM_ID else (self._attributes.get(item_id) or {}).get(name)
                )
                if isinstance(value, int | float) and not isinstance(value, bool):
                    found.numbers[item] = value
                for text in _texts(value):
                    found.items.setdefault(text, []).append(item)
            self._built[name] = found
        return found


def _any_of(attribute: _Attribute, values: Value | list[Value]) -> Bools:
    found = np.zeros(len(attribute.numbers), bool)
    for text in _texts(values):
        found[attribute.items.get(text, [])] = True
    return found


def _texts(value: AttributeValue | list[Value]) -> Iterable[str]:
    """Values are compared as text, so that the category 7 is the category "7"."""
    if isinstance(value, list):
        return dict.fromkeys(map(_text, value))
    return () if value is None else (_text(value),)


def _text(value: Value) -> str:
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, bool) else repr(float(value)).removesuffix(".0")
