"""A model as records on one compacted partition, in `chunks`."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from msgspec import Struct, field
from msgspec.structs import asdict

from stream.config.named import DEFAULT
from stream.core.columns import Column, Source, UserColumns
from stream.core.model import Model
from stream.wire import chunks
from stream.wire.frame import Array, Format, corrupt, pack_arrays, unpack_arrays

FORMAT = Format(b"CSsn", 2, "snapshot")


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
    taste: bool = True
    blends: dict[str, Array] = field(default_factory=dict)


class _Stored(_StoredModel, kw_only=True):
    """A snapshot as it is encoded: the default model's fields, and its own."""

    version: int
    created: float
    rows: int
    clicks: int
    checkpoint: int | None = None
    challengers: dict[str, _StoredModel] = field(default_factory=dict)


def encode(snapshot: Snapshot, key_set: chunks.KeySet) -> Iterator[tuple[bytes, bytes]]:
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
    return chunks.split(FORMAT.seal(stored), snapshot.version, key_set)


class Assembler(chunks.Assembler[Snapshot]):
    """Puts snapshots together from the topic's records."""

    def __init__(self) -> None:
        super().__init__(_decode)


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
        taste=model.taste,
        blends=pack_arrays(dict(model.blends)),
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
        taste=stored.taste,
        blends=unpack_arrays(stored.blends),
    )


def _columns(stored: _StoredColumns, width: int) -> UserColumns:
    found = UserColumns(stored.columns, stored.lengths, stored.fixed, stored.context.values())
    sizes = Counter(column.source for column in found.columns)
    expected = (width, 0, found.features, *found.context.shape[1:])
    if (len(found), sizes["item"], sizes["feature"], sizes["context"]) != expected:
        raise corrupt("snapshot", "its columns do not agree")
    return found
