"""Reads a table of items: their attributes and embeddings, or their true weights."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream import events, limits
from stream.batch import Floats
from stream.config.taste import TasteSettings
from stream.core.catalogue import Catalogue
from stream.errors import BadMessage, CarouselError
from stream.events import Attributes
from stream.files.attributes import AttributeColumns, without_type
from stream.files.cells import FLAG, ID, NUMBER, TEXT, CellType
from stream.files.lists import as_list, separator_of
from stream.files.paths import Paths
from stream.files.table import PLAIN, Batch, Reading, Table, check_columns
from stream.values import message

_TYPES: dict[type, str] = {str: "text", bool: "text", list: "list"}
_WORDS = TasteSettings().text


@dataclass(frozen=True)
class ItemsFile:
    """The items of a file."""

    rows: Sequence[tuple[str, bool, Attributes | None]]  # the id, and whether it is active
    types: Mapping[str, str]  # of the attributes
    notes: Sequence[str]  # on what was left out
    embeddings: Mapping[str, Floats] = field(default_factory=dict)  # by id, all of one length

    def catalogue(self) -> Catalogue:
        return Catalogue(
            [item_id for item_id, _, _ in self.rows],
            {item_id for item_id, active, _ in self.rows if active},
            {item_id: own for item_id, _, own in self.rows if own},
            {item_id: own.astype(np.float32).tobytes() for item_id, own in self.embeddings.items()},
        )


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
    words: Collection[str] = _WORDS,
) -> ItemsFile:
    """Read a table, a bare list or a file of weights. By default all further columns are kept.

    `keep` says which row of an id counts, "first" or "last". `words` is the setting `taste.text`.
    """
    table = Table(paths, ["item_id", "active", "dim_0"], reading, headless=["item_id"])
    if not (table.has("item_id") or table.has("dim_0")):  # "active" may have been a row's status
        table = Table(paths, ["item_id"], reading)
    check_columns(reading.columns, [table], "table")
    numbered = table.has("dim_0") and not table.has("item_id")
    columns = {"item_id": ID.optional if numbered else ID, "active": _active(reading)}
    if _has_embeddings(table, reading):
        columns["embedding"] = TEXT.optional
        attributes = attributes and [name for name in attributes if name.lower() != "embedding"]
    if attributes is None:
        attributes = [] if numbered else table.others(columns)
    table.require(dict.fromkeys(map(without_type, attributes), ID))
    own = table.sample({"attributes"} & {*attributes}).get("attributes", ())
    if any(cell and cell.startswith("{") for cell in own):  # as in an item's message
        columns["attributes"] = TEXT.optional
        attributes = [name for name in attributes if name != "attributes"]
    further = AttributeColumns(table, attributes, words)
    items = _ItemRows(table, keep, can_choose=reading.columns is not None)
    for batch in table.batches(columns | further.columns):
        described = further.rows(batch)
        if "attributes" in columns:
            described = _with_own_attributes(table, batch, described)
        cells = (batch[name].tolist() for name in ("item_id", "line", "active"))
        for item_id, *row in zip(*cells, described, _embeddings(table, batch), strict=True):
            items.add(item_id or str(len(items.rows)), _Row(*row))
        check_count(table, len(items.rows))
    check_count(table, len(items.rows))
    table.warn_of_look_alikes("items", items.rows)
    rows = [(name, row.active is not False, row.attributes) for name, row in items.rows.items()]
    types = further.types | (_types(items.rows.values()) if "attributes" in columns else {})
    return ItemsFile(rows, types, [*items.notes, *further.notes(columns)], items.embeddings())


class _Row(NamedTuple):
    """One row of a table of items."""

    line: int
    active: bool | None
    attributes: Attributes | None
    embedding: bytes | None  # of 64-bit floats

    def filled(self) -> list[str]:
        cells = {"active": self.active, "embedding": self.embedding, **(self.attributes or {})}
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

    def embeddings(self) -> Mapping[str, Floats]:
        """Return the embeddings by id, or raise if two differ in length."""
        rows = self.rows.items()
        found = {name: np.frombuffer(row.embedding) for name, row in rows if row.embedding}
        for one, other in pairwise(found):
            if len(found[one]) != len(found[other]):
                raise CarouselError(
                    f"{self._table.place(self.rows[other].line)}: embedding has "
                    f"{len(found[other]):,} numbers, but that of {one!r} has {len(found[one]):,}."
                )
        return found


def _active(reading: Reading) -> CellType:
    """Return the type of `active`. A bad cell shows how to map a shop's own words to it."""
    if reading.columns is None:
        return FLAG.optional
    name = reading.columns.get("active", "active")
    name = name if name.isidentifier() else f'\\"{name}\\"'
    query = f"SELECT * REPLACE ({name}::TEXT IN ('1', 'active') AS {name}) FROM input"
    advice = f'List the values that mean active, as in --query "{query}"'
    return replace(FLAG.optional, expected=f"{FLAG.expected}. {advice}")


def _has_embeddings(table: Table, reading: Reading) -> bool:
    """Return whether there is a column `embedding`, other than an attribute of that name."""
    if not table.has("embedding"):
        return False
    filled = [*filter(None, table.sample(["embedding"])["embedding"])]
    return "embedding" in (reading.columns or {}) or not filled or any(map(_vector, filled))


def _embeddings(table: Table, batch: Batch) -> Iterator[bytes | None]:
    lines = batch["line"].tolist()
    cells = batch["embedding"].tolist() if "embedding" in batch else [None] * len(lines)
    for line, cell in zip(lines, cells, strict=True):
        if not cell or cell == "[]":
            yield None
        elif (vector := _vector(cell)) and len(vector) <= 8 * limits.EMBEDDING:
            yield vector
        else:
            raise CarouselError(
                f"{table.place(line)}: embedding is {cell[:60]!r}, not a list of 2 to "
                f"{limits.EMBEDDING:,} finite numbers such as [0.1, -0.4]."
            )


def _vector(cell: str) -> bytes | None:
    """Return the numbers of a cell, if it is a list of several."""
    with suppress(ValueError, TypeError, OverflowError):
        vector = np.array(as_list(cell, separator_of([cell])), float)
        if vector.ndim == 1 and len(vector) > 1 and abs(vector).max() <= limits.FEATURE_MAGNITUDE:
            return vector.tobytes()
    return None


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
