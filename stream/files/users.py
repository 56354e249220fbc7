"""The files that describe users and items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from sys import intern

import numpy as np

from stream import limits
from stream.batch import Floats, Users, segment_key
from stream.errors import CarouselError
from stream.events import Attributes
from stream.files.attributes import AttributeColumns, Type, bare, unused_note
from stream.files.cells import FEATURE, FLAG, ID, NUMBER
from stream.files.paths import Paths
from stream.files.table import PLAIN, Batch, Reading, Table, check_columns


@dataclass(frozen=True)
class UserTable:
    """The users of a file, as arrays and by id."""

    path: str
    ids: Sequence[str]
    users: Users
    segments: Sequence[str | None]
    attributes: Sequence[Attributes | None]
    lacking: Sequence[str]  # attributes that were asked for, and are not columns
    notes: Sequence[str]  # on what was left out

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, user_id: str | None) -> tuple[bytes | None, str | None, Attributes | None]:
        """A user's packed features, segment and attributes, each None if the file has none."""
        row = self._rows.get(user_id)
        if row is None:
            return None, None, None
        return self.users.features[row].tobytes() or None, self.segments[row], self.attributes[row]

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {user_id: row for row, user_id in enumerate(self.ids)}


@dataclass(frozen=True)
class ItemTable:
    """The items of a file."""

    rows: Sequence[tuple[str, bool, Attributes | None]]  # the id, and whether it is active
    types: Mapping[str, Type]  # of the attributes
    notes: Sequence[str]  # on what was left out


def read_users(
    paths: Paths, attributes: Sequence[str] | None = (), reading: Reading = PLAIN
) -> UserTable:
    """Columns `user_id?`, `segment?`, `dim_0`…; without ids, a user is its row's number from 0.

    If `attributes` is None they are all further columns, and ids are enough.
    """
    table = Table(paths, ["user_id", "segment", "dim_0", *map(bare, attributes or ())], reading)
    dimensions, path, by_id = table.dimensions(), table.path, attributes is None
    columns = {"user_id": ID if by_id or table.has("user_id") else ID.optional}
    columns["segment"] = ID.optional
    if attributes is None:
        attributes = table.others([*columns, *dimensions])
    further = AttributeColumns(table, attributes)
    if not (by_id or dimensions or table.has("segment") or further.columns):
        raise CarouselError(
            f"{path} has no column dim_0 or segment, so it describes no user. "
            f"Name its attributes with --attributes; its columns are {', '.join(table.names[:20])}."
        )
    lines: dict[str, int] = {}
    segments: list[str | None] = []
    described: list[Attributes | None] = []
    packed = bytearray()  # grows in place, where joining arrays would need the memory twice
    for batch in table.batches(columns | dict.fromkeys(dimensions, FEATURE) | further.columns):
        described += further.rows(batch)
        segments += (name and intern(name) for name in batch["segment"].tolist())
        if dimensions:
            packed += np.column_stack([batch[name] for name in dimensions]).tobytes()
        if table.has("user_id"):
            note_lines(table, batch, "user", lines)
    if not segments:
        raise CarouselError(f"{path} has a header but no users.")
    users = Users(
        np.frombuffer(packed, np.float32).reshape(len(segments), len(dimensions)),
        np.full(len(segments), bool(dimensions)),
        np.fromiter(map(segment_key, segments), np.int64),
    )
    ids = list(lines or map(str, range(len(segments))))
    table.warn_of_twins("segments", segments)
    lacking = [name for name in attributes if bare(name) not in further.types]
    notes = _left_out(table, further, [*columns, *dimensions])
    return UserTable(path, ids, users, segments, described, lacking, notes)


def read_weights(paths: Paths, reading: Reading = PLAIN) -> Floats:
    """Each item's true weights, (items, width + 1): `dim_0`… with the bias last."""
    table = Table(paths, ["dim_0", "dim_1"], reading)
    names = table.dimensions() or ["dim_0"]
    # Deezer's file heads its bias with the bare number of its column.
    names += [name for name in ("bias", "intercept", str(len(names))) if table.has(name)][:1]
    batches = table.batches(dict.fromkeys(names, NUMBER))
    parts = [np.column_stack([batch[name] for name in names]) for batch in batches]
    check_count(table, sum(map(len, parts)))
    return np.concatenate(parts)


def read_items(
    paths: Paths, attributes: Sequence[str] | None = None, reading: Reading = PLAIN
) -> ItemTable:
    """Read a table, a bare list or a file of weights. By default all further columns are kept."""
    table = Table(paths, ["item_id", "active", "dim_0"], reading, headless=["item_id"])
    check_columns(reading.columns, [table], "table")
    numbered = table.has("dim_0") and not table.has("item_id")
    columns = {"item_id": ID.optional if numbered else ID, "active": FLAG.optional}
    if attributes is None:
        attributes = [] if numbered else table.others(columns)
    table.require(dict.fromkeys(map(bare, attributes), ID))
    further = AttributeColumns(table, attributes)
    items: list[tuple[str, bool, Attributes | None]] = []
    for batch in table.batches(columns | further.columns):
        cells = batch["item_id"].tolist(), batch["active"].tolist(), further.rows(batch)
        for item_id, active, described in zip(*cells, strict=True):
            items.append((item_id or str(len(items)), active is not False, described))
        check_count(table, len(items))
    check_count(table, len(items))
    table.warn_of_twins("items", (item_id for item_id, _, _ in items))
    return ItemTable(items, further.types, _left_out(table, further, [*columns]))


def note_lines(table: Table, batch: Batch, noun: str, lines: dict[str, int]) -> None:
    """Add the line of each of a batch's users or items to `lines`, refusing one that is there."""
    for name, line in zip(batch[f"{noun}_id"], batch["line"].tolist(), strict=True):
        if lines.setdefault(name, line) != line:
            raise CarouselError(
                f"{table.place(line)}: {noun} {name!r} is also at "
                f"{table.place(lines[name])}. Remove one of the two."
            )


def _left_out(table: Table, further: AttributeColumns, used: list[str]) -> list[str]:
    unused = unused_note(table, [*used, *further.types])
    return [*filter(None, [unused]), *further.notes()]


def check_count(table: Table, items: int) -> None:
    if not items:
        raise CarouselError(f"{table.path} has a header but no items.")
    if items > limits.ITEMS:
        raise CarouselError(f"{table.path} is past the limit of {limits.ITEMS:,} items.")
