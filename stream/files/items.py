"""Reads a table of items: their attributes, or their true weights."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream import events, limits
from stream.batch import Floats
from stream.errors import BadMessage, CarouselError
from stream.events import Attributes
from stream.files.attributes import AttributeColumns, without_type
from stream.files.cells import FLAG, ID, NUMBER, TEXT, CellType
from stream.files.paths import Paths
from stream.files.table import PLAIN, Batch, Reading, Table, check_columns
from stream.values import message

_TYPES: dict[type, str] = {str: "text", bool: "text", list: "list"}


@dataclass(frozen=True)
class ItemsFile:
    """The items of a file."""

    rows: Sequence[tuple[str, bool, Attributes | None]]  # the id, and whether it is active
    types: Mapping[str, str]  # of the attributes
    notes: Sequence[str]  # on what was left out


def read_weights(paths: Paths, reading: Reading = PLAIN) -> Floats:
    """Read each item's true weights, (items, width + 1): `dim_0`… with the bias last."""
    table = Table(paths, ["dim_0", "dim_1"], reading)
    names = table.dimensions() or ["dim_0"]
    # Deezer's file heads its bias with the bare number of its column.
    names += [name for name in ("bias", "intercept", str(len(names))) if table.has(name)][:1]
    batches = table.batches(dict.fromkeys(names, NUMBER))
    parts = [np.column_stack([batch[name] for name in names]) for batch in batches]
    check_count(table, sum(map(len, parts)))
    return np.concatenate(parts)


def read_items(
    paths: Paths,
    attributes: Sequence[str] | None = None,
    reading: Reading = PLAIN,
    keep: str | None = None,
) -> ItemsFile:
    """Read a table, a bare list or a file of weights. By default all further columns are kept.

    `keep` says which row of an id counts, "first" or "last".
    """
    table = Table(paths, ["item_id", "active", "dim_0"], reading, headless=["item_id"])
    if not (table.has("item_id") or table.has("dim_0")):  # "active" may have been a row's status
        table = Table(paths, ["item_id"], reading)
    check_columns(reading.columns, [table], "table")
    numbered = table.has("dim_0") and not table.has("item_id")
    columns = {"item_id": ID.optional if numbered else ID, "active": _active(reading)}
    if attributes is None:
        attributes = [] if numbered else table.others(columns)
    table.require(dict.fromkeys(map(without_type, attributes), ID))
    own = table.sample({"attributes"} & {*attributes}).get("attributes", ())
    if any(cell and cell.startswith("{") for cell in own):  # as in an item's message
        columns["attributes"] = TEXT.optional
        attributes = [name for name in attributes if name != "attributes"]
    further = AttributeColumns(table, attributes)
    items = _ItemRows(table, keep, can_choose=reading.columns is not None)
    for batch in table.batches(columns | further.columns):
        described = further.rows(batch)
        if "attributes" in columns:
            described = _with_own_attributes(table, batch, described)
        cells = (batch[name].tolist() for name in ("item_id", "line", "active"))
        for item_id, *row in zip(*cells, described, strict=True):
            items.add(item_id or str(len(items.rows)), _Row(*row))
        check_count(table, len(items.rows))
    check_count(table, len(items.rows))
    table.warn_of_look_alikes("items", items.rows)
    rows = [(name, row.active is not False, row.attributes) for name, row in items.rows.items()]
    types = further.types | (_types(items.rows.values()) if "attributes" in columns else {})
    return ItemsFile(rows, types, [*items.notes, *further.notes(columns)])


class _Row(NamedTuple):
    """One row of a table of items."""

    line: int
    active: bool | None
    attributes: Attributes | None

    def filled(self) -> list[str]:
        cells = {"active": self.active, **(self.attributes or {})}
        return [name for name, cell in cells.items() if cell is not None]


class _ItemRows:
    """Keeps one row for each id: the last, unless it is told otherwise.

    A shop gives a product on its first row, and only what differs on those of its variants. So a
    later row with a cell less may be an update or a variant, and the user has to say which.
    """

    def __init__(self, table: Table, keep: str | None, can_choose: bool) -> None:
        self.rows: dict[str, _Row] = {}
        self.notes: list[str] = []
        self._table, self._keep = table, keep
        self._advice = (
            "Say which row counts with --keep first, as for a shop's variants, or --keep last."
            if can_choose
            else "Give each item one row."
        )

    def add(self, item_id: str, row: _Row) -> None:
        earlier = self.rows.setdefault(item_id, row)
        if earlier[1:] == row[1:] or self._keep == "first":
            return
        self.rows[item_id] = row
        if not self._keep:
            here, there = self._table.place(row.line), self._table.place(earlier.line)
            repeat = f"{here}: item {item_id!r} is also at {there}"
            if lost := [name for name in earlier.filled() if name not in row.filled()]:
                raise CarouselError(f"{repeat}, and only there has {lost[0]}. {self._advice}")
            self.notes = self.notes or [f"{repeat}. An id's last row is used. {self._advice}"]


def _active(reading: Reading) -> CellType:
    """Return the type of `active`. A bad cell shows how to map a shop's own words to it."""
    if reading.columns is None:
        return FLAG.optional
    name = reading.columns.get("active", "active")
    name = name if name.isidentifier() else f'\\"{name}\\"'
    query = f"SELECT * REPLACE ({name}::TEXT IN ('1', 'active') AS {name}) FROM input"
    advice = f'List the values that mean active, as in --query "{query}"'
    return replace(FLAG.optional, expected=f"{FLAG.expected}. {advice}")


def _with_own_attributes(
    table: Table, batch: Batch, described: Sequence[Attributes | None]
) -> list[Attributes | None]:
    """Add the fields of the column `attributes`, with the types that they have there."""
    rows = []
    cells = batch["line"].tolist(), batch["attributes"].tolist()
    for line, cell, others in zip(*cells, described, strict=True):
        try:
            own = events.parse(cell.encode()) if cell else None
            read = message(events.Item, item_id="-", active=True, attributes=own).attributes
        except BadMessage as error:
            raise CarouselError(f"{table.place(line)}: attributes: {error.detail}.") from None
        rows.append(others if read is None else (others or {}) | read)
    return rows


def _types(rows: Iterable[_Row]) -> dict[str, str]:
    """Name the types that each attribute has, since in a message "9.50" is text."""
    found: dict[str, set[str]] = {}
    for row in rows:
        for name, value in (row.attributes or {}).items():
            if value is not None:
                found.setdefault(name, set()).add(_TYPES.get(type(value), "number"))
    return {name: " and ".join(sorted(kinds)) for name, kinds in found.items()}


def check_count(table: Table, items: int) -> None:
    if not items:
        raise CarouselError(f"{table.path} has a header but no items.")
    if items > limits.ITEMS:
        raise CarouselError(f"{table.path} is past the limit of {limits.ITEMS:,} items.")
