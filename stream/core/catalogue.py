"""Which items are active, what their attributes are, and the numbering of items."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping

from stream import limits
from stream.errors import BadMessage
from stream.events import Attributes


class ActiveItems(set[str]):
    """The ids of the items that may be served."""

    def set_active(self, item_id: str, active: bool) -> None:
        if not active:
            self.discard(item_id)
        elif item_id in self or len(self) < limits.ITEMS:
            self.add(item_id)
        else:
            raise _too_many(item_id, limits.ITEMS)


class Listing:
    """The catalogue as its topic has it: the active items, and any item's last attributes."""

    def __init__(self) -> None:
        self.active = ActiveItems()
        self.attributes: dict[str, Attributes | None] = {}  # in the order of first mention
        self._removed: OrderedDict[str, None] = OrderedDict()  # only the latest are remembered

    def set_active(self, item_id: str, active: bool, attributes: Attributes | None = None) -> None:
        self.active.set_active(item_id, active)
        kept = self.attributes.get(item_id)
        self.attributes[item_id] = kept if attributes is None else attributes
        self._removed.pop(item_id, None)
        if not active:
            self._removed[item_id] = None
            if len(self._removed) > limits.ITEMS:
                del self.attributes[self._removed.popitem(last=False)[0]]


class Catalogue:
    """Numbers the items that the model knows: an item's number is its row in every array."""

    def __init__(
        self,
        ids: Iterable[str] = (),
        active: Iterable[str] = (),
        attributes: Mapping[str, Attributes] | None = None,
    ) -> None:
        self.ids = list(ids)
        self.numbers = {item_id: number for number, item_id in enumerate(self.ids)}
        self.active = ActiveItems(active)  # an item met only in impressions is not served
        self.attributes = dict(attributes or {})  # of numbered items
        self.changed = True  # some attributes have, since the learner last read them
        # The learner sets these two.
        self.capacity = limits.ITEMS
        self.evicts = False  # an item that is not active can give up its number

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def room(self) -> int:
        """How many more items may be activated that have no number yet."""
        return self.capacity - len(self.active if self.evicts else self.ids)

    def number(self, item_id: str) -> int:
        """Return the item's number, giving it one if it is new."""
        if item_id not in self.numbers:
            if self.room <= 0:
                raise _too_many(item_id, self.capacity)
            self.numbers[item_id] = len(self.ids)
            self.ids.append(item_id)
        return self.numbers[item_id]

    def set_active(self, item_id: str, active: bool, attributes: Attributes | None = None) -> None:
        """Add or remove an item. Without `attributes` it keeps those that it has."""
        if active:
            if self.evicts and self.room <= 0 and item_id not in self.active:
                raise _too_many(item_id, self.capacity)
            self.number(item_id)
        self.active.set_active(item_id, active)
        if item_id in self.numbers and attributes not in (None, self.attributes.get(item_id, {})):
            self.attributes[item_id], self.changed = attributes or {}, True

    def keep(self, kept: Iterable[int]) -> None:
        """Keep just these items, renumbered in this order."""
        self.ids = [self.ids[number] for number in kept]
        self.numbers = {item_id: number for number, item_id in enumerate(self.ids)}
        self.attributes = {i: each for i, each in self.attributes.items() if i in self.numbers}


def _too_many(item_id: str, limit: int) -> BadMessage:
    return BadMessage("too_many_items", f"item {item_id!r} is past the limit of {limit:,} items")
