"""Reads a simulated world: its users, and its items' true weights or a table of click chances."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from stream.errors import CarouselError
from stream.files.attributes import AttributeColumns
from stream.files.cells import ID, between
from stream.files.items import check_count, read_weights
from stream.files.paths import Paths
from stream.files.table import PLAIN, Batch, Columns, Reading, Table
from stream.files.users import note_lines, read_users
from stream.world import TableWorld, World

_ROUND = between(-(10**9), 10**9, "a whole number of rounds", whole=True).optional
_ITEM = {"item_id": ID, "first_round": _ROUND, "last_round": _ROUND}
_CHANCE = between(0, 1, "a chance from 0 to 1")


def read_weights_world(users: Sequence[Path], items: Sequence[Path], reading: Reading) -> World:
    described, weights = read_users(users, reading=reading), read_weights(items, reading)
    try:
        return World(described.users, described.ids, weights)
    except CarouselError as error:
        raise CarouselError(f"{users[0]} and {items[0]} do not fit. {error}") from None


def read_table_world(
    users: Paths, items: Paths, chances: Paths, base: float, reading: Reading = PLAIN
) -> TableWorld:
    """Return the world in which each pair that `chances` leaves out has the chance `base`."""
    described, table = read_users(users, None, reading), Table(items, ["item_id"], reading)
    further = AttributeColumns(table, table.others(_ITEM))
    catalogue = _read_all(table, _ITEM | further.columns, "items")
    lines: dict[str, int] = {}
    note_lines(table, catalogue, "item", lines)
    check_count(table, len(lines))
    first = np.ma.filled(catalogue["first_round"].astype(float), -np.inf)
    last = np.ma.filled(catalogue["last_round"].astype(float), np.inf)
    if (last < first).any():
        place = table.place(catalogue["line"][(last < first).argmax()])
        raise CarouselError(f"{place}: last_round is before first_round.")
    pairs = Table(chances, ["user_id", "item_id", "chance"], reading)
    excess = _read_chances(pairs, base, (described.path, described.ids), (table.path, list(lines)))
    world = TableWorld(described.users, list(described.ids), list(lines), excess, base)
    if described.attributes[0]:
        world.user_attributes = [each or {} for each in described.attributes]
    if further.columns:
        world.item_attributes = [each or {} for each in further.rows(catalogue)]
    for note in (*described.notes, *further.notes(_ITEM)):
        reading.warn(note)
    world.rounds = np.column_stack([first, last])
    return world


def _read_chances(
    table: Table, base: float, *sides: tuple[str, Sequence[str]]
) -> "csr_array[np.float64]":
    cells = _read_all(table, {"user_id": ID, "item_id": ID, "chance": _CHANCE}, "chances")
    places = []
    for noun, (source, known) in zip(("user", "item"), sides, strict=True):
        numbers = {name: number for number, name in enumerate(known)}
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


def _read_all(table: Table, columns: Columns, what: str) -> Batch:
    batches = list(table.batches(columns))
    if not batches:
        raise CarouselError(f"{table.path} has a header but no {what}.")
    join: Any = np.ma.concatenate
    return {name: join([batch[name] for batch in batches]) for name in batches[0]}
