"""Reads a table of users: their features, segments and attributes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from sys import intern

import numpy as np

from stream.batch import Users, segment_key
from stream.core.user_context import UserContext
from stream.errors import CarouselError
from stream.events import Attributes
from stream.files.attributes import AttributeColumns, without_type
from stream.files.cells import FEATURE, ID
from stream.files.paths import Paths
from stream.files.table import PLAIN, Batch, Reading, Table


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

    def find(self, user_id: str | None) -> UserContext | None:
        """Return what the file has of a user."""
        if (row := self._rows.get(user_id)) is None:
            return None
        return UserContext(
            features=self.users.features[row].tobytes() or None,
            segment=self.segments[row],
            attributes=self.attributes[row] or None,
        )

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {user_id: row for row, user_id in enumerate(self.ids)}


def read_users(
    paths: Paths, attributes: Sequence[str] | None = (), reading: Reading = PLAIN
) -> UserTable:
    """Read `user_id?`, `segment?` and `dim_0`…; without ids, a user is its row's number from 0.

    If `attributes` is None they are all further columns, and ids are enough.
    """
    table = Table(
        paths, ["user_id", "segment", "dim_0", *map(without_type, attributes or ())], reading
    )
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
    table.warn_of_look_alikes("segments", segments)
    lacking = [name for name in attributes if without_type(name) not in further.types]
    notes = [*further.notes([*columns, *dimensions])]
    return UserTable(path, ids, users, segments, described, lacking, notes)


def note_lines(table: Table, batch: Batch, noun: str, lines: dict[str, int]) -> None:
    """Add the line of each of a batch's users or items to `lines`, refusing one that is there."""
    for name, line in zip(batch[f"{noun}_id"], batch["line"].tolist(), strict=True):
        if lines.setdefault(name, line) != line:
            raise CarouselError(
                f"{table.place(line)}: {noun} {name!r} is also at "
                f"{table.place(lines[name])}. Remove one of the two."
            )
