"""Which items are active, and the numbering of items."""

from collections.abc import Iterable

from stream import limits
from stream.errors import BadMessage


class ActiveItems(set[str]):
    """The ids of the items that may be served."""

    def set_active(self, item_id: str, active: bool) -> None:
        if not active:
            self.discard(item_id)
        elif item_id in self or len(self) < limits.ITEMS:
            self.add(item_id)
        else:
            raise _too_many(item_id)


class Catalogue:
    """Numbers the items. It only grows, so an item keeps its row in every array for good."""

    def __init__(self, ids: Iterable[str] = (), active: Iterable[str] = ()) -> None:
        self.ids = list(ids)
        self.numbers = {item_id: number for number, item_id in enumerate(self.ids)}
        self.active = ActiveItems(active)  # an item met only in impressions is not served

    def __len__(self) -> int:
        return len(self.ids)

    def number(self, item_id: str) -> int:
        """Return the item's number, giving it one if it is new."""
        if item_id not in self.numbers:
            if len(self.ids) >= limits.ITEMS:
                raise _too_many(item_id)
            self.numbers[item_id] = len(self.ids)
            self.ids.append(item_id)
        return self.numbers[item_id]

    def set_active(self, item_id: str, active: bool) -> None:
        if active:
            self.number(item_id)
        self.active.set_active(item_id, active)


def _too_many(item_id: str) -> BadMessage:
    detail = f"item {item_id!r} is past the limit of {limits.ITEMS:,} items"
    return BadMessage("too_many_items", detail)
