"""A run of one partition's observations as a columnar record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from stream import limits
from stream.core.observation import Observation
from stream.events import Attributes
from stream.wire.frame import Format, corrupt

FORMAT = Format(b"CSob", 1, "record of observations")

_Index = Annotated[int, Meta(ge=0)]


@dataclass(frozen=True, slots=True)
class Stamped:
    """Observations with the place of their impressions, by which a repeat is known."""

    source: str  # the id of the impressions topic
    partition: int
    offsets: Sequence[int]  # ascending, one an observation
    observations: Sequence[Observation]


class _Columns(Struct, omit_defaults=True):
    """A record's fields as they are encoded: a list for each field of an observation."""

    source: str
    partition: int
    offsets: list[_Index]
    item_ids: list[str]
    request_ids: list[str]
    times: list[Annotated[float, Meta(ge=0, le=1e12)]]
    items: list[Annotated[list[_Index], Meta(max_length=limits.SLOTS)]]  # into item_ids
    clicked: list[Sequence[_Index]]
    visible: list[Annotated[int, Meta(ge=1)]]
    user_ids: list[str | None]
    features: list[bytes | None]
    segments: list[str | None]
    policies: list[str | None]
    variants: list[str | None]
    propensities: list[Sequence[float] | None]
    attributes: list[Attributes | None] | None = None  # these two only if some row has them
    context_items: list[Sequence[str] | None] | None = None


def encode(stamped: Stamped) -> Iterator[bytes]:
    """One record, or several in order where one would be too large for a broker."""
    rows = stamped.observations
    numbers: dict[str, int] = {}
    items = [[numbers.setdefault(item, len(numbers)) for item in row.items] for row in rows]
    columns = _Columns(
        source=stamped.source,
        partition=stamped.partition,
        offsets=list(stamped.offsets),
        item_ids=list(numbers),
        request_ids=[row.request_id for row in rows],
        times=[row.time for row in rows],
        items=items,
        clicked=[row.clicked for row in rows],
        visible=[row.visible for row in rows],
        user_ids=[row.user_id for row in rows],
        features=[row.features for row in rows],
        segments=[row.segment for row in rows],
        policies=[row.policy for row in rows],
        variants=[row.variant for row in rows],
        propensities=[row.propensities for row in rows],
    )
    if any(row.attributes is not None for row in rows):
        columns.attributes = [row.attributes for row in rows]
    if any(row.context_items is not None for row in rows):
        columns.context_items = [row.context_items for row in rows]
    record = FORMAT.seal(columns)
    if len(record) <= limits.RECORD_BYTES or len(rows) == 1:
        yield record
        return
    for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
        offsets = stamped.offsets[half]
        yield from encode(Stamped(stamped.source, stamped.partition, offsets, rows[half]))


def decode(record: bytes) -> Stamped:
    columns = FORMAT.unseal(record, _Columns)
    try:
        rows = zip(
            columns.offsets,
            columns.request_ids,
            columns.times,
            [[columns.item_ids[item] for item in items] for items in columns.items],
            columns.clicked,
            columns.visible,
            columns.user_ids,
            columns.features,
            columns.segments,
            columns.policies,
            columns.variants,
            columns.propensities,
            strict=True,
        )
        observations = [Observation(*row[1:]) for row in rows]
        for name in ("attributes", "context_items"):
            if (column := getattr(columns, name)) is not None:
                for seen, value in zip(observations, column, strict=True):
                    setattr(seen, name, value)
    except (ValueError, IndexError):
        raise corrupt(FORMAT.name, "its columns do not agree") from None
    if any(max(row.visible - 1, *row.clicked, 0) >= len(row.items) for row in observations):
        raise corrupt(FORMAT.name, "a slot lies past the end of its list")
    return Stamped(columns.source, columns.partition, columns.offsets, observations)
