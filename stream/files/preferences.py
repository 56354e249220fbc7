"""The three tables of a simulated world: its users, its items, and their click chances."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream import limits
from stream.batch import Users, segment_key
from stream.errors import CarouselError
from stream.events import Attributes
from stream.files.attributes import AttributeColumns, other_columns
from stream.files.cells import FEATURE, ID, between
from stream.files.table import Batch, Columns, Table
from stream.world import TableWorld

_ROUND = between(-(10**9), 10**9, "a whole number of rounds", whole=True).optional
_CHANCE = between(0, 1, "a chance from 0 to 1")


class _Described(NamedTuple):
    """The rows of a table of users or items."""

    numbers: dict[str, int]  # each id's row
    cells: Batch
    attributes: list[Attributes] | None


def read_world(users: Path, items: Path, chances: Path, base: float) -> TableWorld:
    """Return the world in which each pair that `chances` leaves out has the chance `base`."""
    table = Table(users, ["user_id", "segment", "dim_0"])
    dimensions = table.dimensions()
    people = _describe(table, "user", {"segment": ID.optional} | dict.fromkeys(dimensions, FEATURE))
    count = len(people.numbers)
    features = np.array([people.cells[name] for name in dimensions], np.float32)
    who = Users(
        features.reshape(-1, count).T.copy(),
        np.full(count, bool(dimensions)),
        np.fromiter(map(segment_key, people.cells["segment"].tolist()), np.int64),
    )
    table = Table(items, ["item_id"])
    stock = _describe(table, "item", {"first_round": _ROUND, "last_round": _ROUND})
    if len(stock.numbers) > limits.ITEMS:
        raise CarouselError(f"{items} is past the limit of {limits.ITEMS:,} items.")
    first = np.ma.filled(stock.cells["first_round"].astype(float), -np.inf)
    last = np.ma.filled(stock.cells["last_round"].astype(float), np.inf)
    if (last < first).any():
        place = table.place(stock.cells["line"][(last < first).argmax()])
        raise CarouselError(f"{place}: last_round is before first_round.")
    excess = _read_chances(chances, base, (users, people.numbers), (items, stock.numbers))
    world = TableWorld(who, list(people.numbers), list(stock.numbers), excess, base)
    world.user_attributes, world.item_attributes = people.attributes, stock.attributes
    world.rounds = np.column_stack([first, last])
    return world


def _describe(table: Table, noun: str, columns: Columns) -> _Described:
    """Read the ids and these columns, and every further column as an attribute."""
    columns = {f"{noun}_id": ID, **columns}
    further = AttributeColumns(table, other_columns(table, columns))
    cells = _whole(table, {**columns, **further.columns}, f"{noun}s")
    numbers: dict[str, int] = {}
    for row, name in enumerate(cells[f"{noun}_id"].tolist()):
        if (earlier := numbers.setdefault(name, row)) != row:
            here, there = (table.place(cells["line"][at]) for at in (row, earlier))
            raise CarouselError(f"{here}: {noun} {name!r} is also at {there}. Remove one.")
    if not further.columns:
        return _Described(numbers, cells, None)
    return _Described(numbers, cells, [each or {} for each in further.rows(cells)])


def _read_chances(
    path: Path, base: float, *sides: tuple[Path, dict[str, int]]
) -> "csr_array[np.float64]":
    table = Table(path, ["user_id", "item_id", "chance"])
    cells = _whole(table, {"user_id": ID, "item_id": ID, "chance": _CHANCE}, "chances")
    places = []
    for noun, (source, numbers) in zip(("user", "item"), sides, strict=True):
        ids = cells[f"{noun}_id"].tolist()
        places.append(np.array([numbers.get(name, -1) for name in ids]))
        if places[-1][row := places[-1].argmin()] < 0:
            place = table.place(cells["line"][row])
            raise CarouselError(f"{place}: {noun} {ids[row]!r} is not in {source}.")
    (users, items), shape = places, (len(sides[0][1]), len(sides[1][1]))
    order = np.lexsort((items, users))
    repeats = np.flatnonzero((np.diff(users[order]) == 0) & (np.diff(items[order]) == 0))
    if len(repeats):
        there, here = (table.place(cells["line"][row]) for row in order[repeats[0] :][:2])
        raise CarouselError(f"{here}: this user and item are also at {there}. Remove one.")
    return csr_array((np.asarray(cells["chance"], float) - base, (users, items)), shape)


def _whole(table: Table, columns: Columns, what: str) -> Batch:
    batches = list(table.batches(columns))
    if not batches:
        raise CarouselError(f"{table.path} has a header but no {what}.")
    join: Any = np.ma.concatenate
    return {name: join([batch[name] for batch in batches]) for name in batches[0]}
