"""Which items were active at each moment of a log, by its `item` events."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stream.core.observation import Observation
from stream.core.user_context import pack
from stream.events import Attributes, Item


@dataclass(frozen=True, slots=True)
class Stock:
    """The catalogue during one batch of carousels."""

    active: frozenset[str]  # at some moment of it
    absent: Sequence[Sequence[str]]  # for each carousel, those of them that it could not have had
    attributes: dict[str, Attributes]  # that changed during it
    embeddings: dict[str, bytes]  # likewise


class StockTimeline:
    """Goes through the changes to a catalogue in step with the carousels.

    Kafka compacts an item's changes down to the last. So an item that is shown before its first
    known change counts as active from then on.
    """

    def __init__(self, changes: Iterable[tuple[float, Item]], span: tuple[float, float]) -> None:
        self._changes = deque(sorted(changes, key=lambda change: change[0]))
        first = {item.item_id: item for time, item in self._changes if time <= span[0]}
        later = (item for time, item in self._changes if span[0] < time <= span[1])
        self.item_ids = {item.item_id for item in (*first.values(), *later) if item.active}
        self.attributes = {  # the first that are known of each item
            item.item_id: item.attributes for _, item in reversed(self._changes) if item.attributes
        }
        self.embeddings = _embeddings(item for _, item in reversed(self._changes))
        self._states: dict[str, bool] = {}
        self._active: set[str] = set()

    def advance(self, batch: Sequence[Observation]) -> Stock:
        """Return the catalogue for the next carousels."""
        passed: list[Item] = []
        flips: list[tuple[int, str]] = []  # before which row an item came or went
        for row, seen in enumerate(batch):
            changed = {item: True for item in seen.items if item and item not in self._states}
            while self._changes and self._changes[0][0] <= seen.time:
                _, item = self._changes.popleft()
                changed[item.item_id] = item.active
                passed.append(item)
            for item_id, active in changed.items():
                if active != self._states.get(item_id, False):
                    self._active ^= {item_id}
                    flips += [(row, item_id)] if row else []
                self._states[item_id] = active
        ever = frozenset(self._active.union(item_id for _, item_id in flips))
        # Going backward, as it is the last row's state that is at hand.
        absent: list[Sequence[str]] = [()] * len(batch)
        missing, end = set(ever - self._active), len(batch)
        for row, item_id in [*reversed(flips), (0, "")]:
            if row < end:
                absent[row:end], end = [tuple(missing)] * (end - row), row
            missing ^= {item_id}
        attributes = {i.item_id: i.attributes for i in passed if i.attributes is not None}
        return Stock(ever, absent, attributes, _embeddings(passed))


def _embeddings(changes: Iterable[Item]) -> dict[str, bytes]:
    """Return the last that each item has among these changes."""
    return {item.item_id: packed for item in changes if (packed := pack(item.embedding))}
