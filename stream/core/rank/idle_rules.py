"""Names the rules that affect no item. They are no error, as the items may be yet to come."""

from collections.abc import Iterator

from stream.batch import Bools
from stream.core.rank.item_index import ItemIndex
from stream.events import encode
from stream.rules import Bounds, Rules


def idle_rules(rules: Rules, index: ItemIndex, active: Bools) -> Iterator[str]:
    """Return a sentence for each likely typo."""
    conditions = [*rules.filter.items(), *(c for boost in rules.boost for c in boost.where.items())]
    for name in dict.fromkeys([*(name for name, _ in conditions), *rules.max_per]):
        if not index.has(name):
            yield f"no item has the attribute {name!r}."
    for name, condition in conditions:
        values = condition.excluded if isinstance(condition, Bounds) else condition
        if values is not None and index.has(name) and (unknown := index.unknown(name, values)):
            yield f"no item has {unknown[0]!r} as its {name!r}."
    passing = active & index.meeting(rules.filter)
    if rules.filter and not passing.any():
        yield "no active item passes the filter, so its carousels are empty."
    for boost in rules.boost:
        if not (active & index.meeting(boost.where)).any():
            yield f"no active item meets the boost where {encode(boost.where).decode():.200}."
    for item_id in rules.pin.values():
        if (number := index.numbers.get(item_id)) is None or not passing[number]:
            yield f"the pinned {item_id!r} is not active, or does not pass the filter."
