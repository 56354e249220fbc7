"""Reads a table of interactions, such as a shop's orders."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec
from msgspec.structs import astuple

from stream import events
from stream.errors import CarouselError
from stream.events import Interaction
from stream.files.cells import FEATURE, ID, LABEL, TEXT
from stream.files.dates import Ambiguous, DateForm, Dates
from stream.files.disksort import disk_sort
from stream.files.paths import Paths
from stream.files.table import PLAIN, Reading, Table, check_columns
from stream.files.text import OnRead, ignore
from stream.values import one_id

# In the order of an interaction's fields.
COLUMNS = {
    "item_id": ID,
    "user_id": LABEL,
    "kind": LABEL,
    "value": replace(FEATURE.optional, value="{0}"),
    "timestamp": TEXT.optional,
    "event_id": LABEL,
}
_ALIASES = {
    "item_id": ["product_id", "sku", "stock_code"],
    "user_id": ["customer_id", "visitor_id"],
    "kind": ["event_type", "event"],
    "timestamp": ["event_time", "invoice_date", "order_date", "created_at", "date"],
}
_NEEDS_TIME = "Each row needs its time, by which a second load knows it for a repeat."
_Row = tuple[str, str | None, str | None, float | None, events.Timestamp | None, str | None]


def read_interactions(
    paths: Paths,
    reading: Reading = PLAIN,
    *,
    kind: str | None = None,
    dates: DateForm | None = None,
    on_read: OnRead = ignore,
) -> Iterator[Interaction]:
    """Yield the rows in the files' order, each with its time. `kind` is for rows that have none."""
    kind = one_id(kind.strip(), "--kind") if kind else None
    table = _open(paths, reading)
    times = Dates(dates, lambda: _timestamps(table))
    is_empty = True
    for batch in table.batches(COLUMNS, on_read=on_read):
        is_empty = False
        rows = zip(*(batch[name].tolist() for name in ("line", *COLUMNS)), strict=True)
        for line, item_id, user_id, own_kind, value, text, event_id in rows:
            try:
                time = events.moment(times.seconds(text or ""))
            except ValueError:
                flaw = f"{text[:60]!r}, not a date." if text else f"empty. {_NEEDS_TIME}"
                raise CarouselError(f"{table.place(line)}: timestamp is {flaw}") from None
            except Ambiguous as error:
                raise CarouselError(f"{table.place(line)}: {error}") from None
            yield Interaction(item_id, user_id, own_kind or kind, value, time, event_id)
    if is_empty:
        raise CarouselError(f"{table.path} has a header but no interactions.")


@contextmanager
def by_user(interactions: Iterable[Interaction]) -> Iterator[Iterator[Interaction]]:
    """Take in all of them, on disk, and then give each user's together.

    Those with no user come first, item by item.
    """
    encode, decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Row).decode
    with disk_sort() as rows:
        rows.extend(
            (one.user_id or "", "" if one.user_id else one.item_id, 0, encode(astuple(one)))
            for one in interactions
        )
        yield (Interaction(*decode(row)) for row in rows)


def _open(paths: Paths, reading: Reading) -> Table:
    """Open the table, and refuse one whose users or times would go unread."""
    table = Table(paths, ["item_id", "user_id", "timestamp"], reading, aliases=_ALIASES)
    check_columns(reading.columns, [table], "table")
    table.require(COLUMNS)
    unused = table.others(COLUMNS)
    listed = ", ".join(unused[:20]) + "…" * (len(unused) > 20)
    if not table.has("timestamp"):
        raise CarouselError(
            f"{table.path} has no column timestamp. {_NEEDS_TIME} "
            "If it has another name, say so with --column timestamp=THEIRS."
        )
    if unused and not table.has("user_id"):
        raise CarouselError(
            f"{table.path} has no column user_id. If it is one of {listed}, say so with --column "
            'user_id=THEIRS. If there is none, add --query "SELECT *, NULL user_id FROM input".'
        )
    if unused:
        used = ", ".join(name for name in table.names if name not in unused and name)
        reading.warn(f"{table.path}: reading the columns {used}, and not {listed}.")
    return table


def _timestamps(table: Table) -> Iterator[str]:
    for batch in table.batches({"timestamp": TEXT}, ignore):
        yield from batch["timestamp"]
