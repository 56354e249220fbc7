"""A model as records on one compacted partition.

Snapshots take turns in two sets of keys. Compaction then bounds the topic, and a snapshot that
is torn while being written never overwrites the last whole one.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from msgspec import Struct, field
from msgspec.structs import asdict

from stream import limits
from stream.config.named import DEFAULT
from stream.core.columns import Column, Source, UserColumns
from stream.core.model import Model
from stream.wire.frame import Array, Format, NewerFormat, corrupt, pack_arrays, unpack_arrays

FORMAT = Format(b"CSsn", 2, "snapshot")
# Raise this one only as a last resort: an older updater numbers its snapshots by reading chunks.
CHUNK_FORMAT = Format(b"CSch", 1, "snapshot")

KeySet = Literal[0, 1]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A numbered model, as rankers get it."""

    version: int
    created: float
    rows: int  # learned so far
    clicks: int
    model: Model
    checkpoint: int | None = None  # the version last saved: a change of the catalogue saves none
    challengers: Mapping[str, Model] = dataclasses.field(default_factory=dict)  # those trained

    @classmethod
    def of(
        cls,
        models: Mapping[str, Model],
        version: int,
        created: float,
        checkpoint: int | None = None,
    ) -> Self:
        model = (challengers := dict(models)).pop(DEFAULT)
        return cls(version, created, *(model.totals or (0, 0)), model, checkpoint, challengers)

    @property
    def models(self) -> dict[str, Model]:
        return {DEFAULT: self.model, **self.challengers}


class _StoredColumns(Struct):
    """`UserColumns` as they are encoded."""

    columns: list[Column]
    lengths: list[int]
    fixed: bool
    context: Array


class _StoredModel(Struct):
    """A model's fields as they are encoded."""

    policy: str
    width: int
    item_ids: list[str]
    tail: Array
    trial: Array
    exported: dict[str, Array]
    # Format 1 has none of the rest.
    columns: _StoredColumns | None = None
    item_columns: list[Column] = field(default_factory=list)
    capped: list[tuple[Source, str]] = field(default_factory=list)
    active: Array | None = None
    listed: Array | None = None
    attention: Array | None = None
    attention_by_surface: dict[str, Array] = field(default_factory=dict)
    click_values: Array | None = field(default=None, name="worth")
    totals: tuple[int, int] | None = None
    refusal: str | None = None


class _Stored(_StoredModel, kw_only=True):
    """A snapshot as it is encoded: the default model's fields, and its own."""

    version: int
    created: float
    rows: int
    clicks: int
    checkpoint: int | None = None
    challengers: dict[str, _StoredModel] = field(default_factory=dict)


class _Chunk(Struct):
    """One record's part of a snapshot."""

    key_set: KeySet = field(name="slot")
    version: int
    index: int
    count: int
    data: memoryview


def encode(snapshot: Snapshot, key_set: KeySet) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and value of each chunk."""
    stored = _Stored(
        version=snapshot.version,
        created=snapshot.created,
        rows=snapshot.rows,
        clicks=snapshot.clicks,
        checkpoint=snapshot.checkpoint,
        challengers={name: _stored(model) for name, model in snapshot.challengers.items()},
        **asdict(_stored(snapshot.model)),
    )
    whole = memoryview(FORMAT.seal(stored))
    starts = range(0, len(whole), limits.RECORD_BYTES)
    for index, start in enumerate(starts):
        part = whole[start : start + limits.RECORD_BYTES]
        chunk = _Chunk(key_set, snapshot.version, index, len(starts), part)
        yield f"{key_set}/{index}".encode(), CHUNK_FORMAT.seal(chunk)


class Assembler:
    """Puts snapshots together from the topic's records, and keeps the newest whole one."""

    def __init__(self) -> None:
        self.newest: Snapshot | None = None
        self.free_key_set: KeySet = 0  # the one that does not hold `newest`
        self.highest_version = 0  # torn snapshots included
        self.too_new: NewerFormat | None = None  # why one later than `newest` cannot be read
        self._run: list[_Chunk] = []

    def add(self, record: bytes) -> None:
        """Take the topic's next record, or raise `BadMessage` or `NewerFormat`."""
        try:
            self._add(record)
        except NewerFormat as error:
            self.too_new = NewerFormat(str(error))
            raise

    def _add(self, record: bytes) -> None:
        chunk = CHUNK_FORMAT.unseal(record, _Chunk)
        self.highest_version = max(self.highest_version, chunk.version)
        if chunk.index == 0:
            self._run = []
        if chunk.index != len(self._run) or (self._run and chunk.version != self._run[0].version):
            return  # what compaction has left of an older snapshot
        self._run.append(chunk)
        if len(self._run) == chunk.count:
            whole, self._run = b"".join(part.data for part in self._run), []
            if self.newest is None or chunk.version > self.newest.version:
                self.newest, self.too_new = _decode(whole), None
                self.free_key_set = 0 if chunk.key_set else 1


def _stored(model: Model) -> _StoredModel:
    columns = model.user_columns
    return _StoredModel(
        policy=model.policy,
        width=model.width,
        item_ids=list(model.item_ids),
        tail=Array.of(model.tail),
        trial=Array.of(model.trial),
        exported=pack_arrays(model.exported),
        columns=_StoredColumns(
            list(columns.columns), list(columns.lengths), columns.fixed, Array.of(columns.context)
        ),
        item_columns=list(model.item_columns),
        capped=list(model.capped),
        active=None if model.active is None else Array.of(model.active),
        listed=None if model.listed is None else Array.of(model.listed),
        attention=None if model.attention is None else Array.of(model.attention),
        attention_by_surface=pack_arrays(dict(model.attention_by_surface)),
        click_values=None if model.click_values is None else Array.of(model.click_values),
        totals=model.totals,
        refusal=model.refusal,
    )


def _decode(whole: bytes) -> Snapshot:
    stored = FORMAT.unseal(whole, _Stored)
    challengers = {name: _model(own) for name, own in stored.challengers.items()}
    counts = stored.version, stored.created, stored.rows, stored.clicks
    return Snapshot(*counts, _model(stored), stored.checkpoint, challengers)


def _model(stored: _StoredModel) -> Model:
    tail, trial = stored.tail.values(), stored.trial.values()
    active, listed, attention, click_values = (
        array.values() if array else None
        for array in (stored.active, stored.listed, stored.attention, stored.click_values)
    )
    by_item = [array for array in (tail, trial, active, listed, click_values) if array is not None]
    if any(array.shape != (len(stored.item_ids),) for array in by_item):
        raise corrupt("snapshot", "its arrays do not fit its items")
    return Model(
        policy=stored.policy,
        width=stored.width,
        item_ids=stored.item_ids,
        tail=tail,
        trial=trial,
        exported=unpack_arrays(stored.exported),
        columns=_columns(stored.columns, stored.width) if stored.columns else None,
        item_columns=stored.item_columns,
        capped=stored.capped,
        active=active,
        listed=listed,
        attention=attention,
        attention_by_surface=unpack_arrays(stored.attention_by_surface),
        click_values=click_values,
        totals=stored.totals,
        refusal=stored.refusal,
    )


def _columns(stored: _StoredColumns, width: int) -> UserColumns:
    found = UserColumns(stored.columns, stored.lengths, stored.fixed, stored.context.values())
    sizes = Counter(column.source for column in found.columns)
    expected = (width, 0, found.features, *found.context.shape[1:])
    if (len(found), sizes["item"], sizes["feature"], sizes["context"]) != expected:
        raise corrupt("snapshot", "its columns do not agree")
    return found
