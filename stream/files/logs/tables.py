"""Reads logs in tables. A row is a slot, a click, a whole carousel or a response."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from stream import events, limits
from stream.batch import Bools
from stream.core.user_context import pack
from stream.errors import BadMessage, CarouselError
from stream.files.attributes import AttributeColumns
from stream.files.cells import TEXT, CellType
from stream.files.dates import Ambiguous, Dates
from stream.files.lists import as_list, separator_of
from stream.files.logs.entry import Click, Impression, LogEntry, LogOptions, SlotRow, SlotRows
from stream.files.logs.fields import Converter, as_numbers, type_named
from stream.files.logs.shapes import COLUMNS, LISTS, OF_A_CAROUSEL, OF_A_CLICK, Sample, Shape
from stream.files.paths import Paths
from stream.files.table import Batch, Reading, Table
from stream.files.text import BadLine, OnBad, OnRead, ignore

_ALIASES = {"click": ["clicked"], "propensity": ["propensity_score"]}


class LogTable:
    """Reads one table as log entries."""

    def __init__(self, paths: Paths, file: int, options: LogOptions, reading: Reading) -> None:
        expect = ["request_id", "item_id", "position", "click", "items"]
        self.table = table = Table(paths, expect, reading, aliases=_ALIASES)
        self.place, self.has = table.place, table.has
        self._file, self._options = file, options
        self._dates = Dates(options.dates, self._timestamps)
        self._converter = Converter(file, options, self._dates, table.place)
        self._sample = Sample(table, options)
        self._separator = separator_of(self._sample.cells.get("items", ()))
        self.shape = self._sample.shape()  # unless other files show that its slots are clicks
        names = () if self.shape is Shape.CLICKS else options.attributes
        self.attributes = AttributeColumns(table, names)

    def notes(self) -> list[str]:
        """Say what was left out, once the table has been read."""
        if self.shape is Shape.CLICKS:
            return []
        return [*self.attributes.notes(self._columns()), *self._converter.notes()]

    def entries(self, on_bad: OnBad, on_read: OnRead) -> Iterator[LogEntry]:
        if not self.has("request_id") and self.has("user_feature_0"):
            raise CarouselError(
                f"{self.table.path} has no column request_id. "
                "If it is from the Open Bandit Dataset, add --format obd."
            )
        for batch in self.table.batches(self._columns(), on_bad, on_read):
            is_slot = self._are_slots(batch)
            yield from self._events(_rows(batch, ~is_slot), on_bad)
            if is_slot.any():
                yield from self._slots(*self.checked(_rows(batch, is_slot), on_bad), on_bad)

    def checked(self, batch: Batch, on_bad: OnBad) -> tuple[Batch, list[float | None]]:
        """Return the good rows of slots, with their positions from 1, and their times."""
        good = np.ones(len(batch["line"]), bool)

        def reject(rows: Bools, detail: str) -> None:
            for line in batch["line"][rows & good].tolist():
                on_bad(BadLine(self.place(line), "invalid", detail))
            good[rows] = False

        for name in ("item_id", "position"):
            reject(~_filled(batch, name), f"{name} is empty")
        batch["position"] = np.ma.filled(batch["position"], 1) + (self._options.first_position == 0)
        if self._options.first_position is None and not batch["position"].all():
            raise CarouselError(
                f"{self.place(batch['line'][batch['position'].argmin()])}: position is 0, but "
                "positions count from 1. If this log counts from 0, add --first-position 0; "
                "--first-position 1 rejects the row."
            )
        reject(batch["position"] == 0, "position is 0, not 1 or more")
        texts, lines = batch["timestamp"].tolist(), batch["line"].tolist()
        times: dict[str | None, float | None] = {}
        for row in np.flatnonzero(good).tolist():
            try:
                if texts[row] not in times:
                    times[texts[row]] = self._seconds(texts[row], lines[row])
            except BadMessage as error:
                good[row] = False
                on_bad(BadLine(self.place(lines[row]), error.reason, error.detail))
        return _rows(batch, good), [times[text] for text in compress(texts, good.tolist())]

    def _columns(self) -> dict[str, CellType]:
        return self._sample.columns(self.shape, self.attributes.columns)

    def _are_slots(self, batch: Batch) -> Bools:
        if self.shape is Shape.SLOTS:
            return _filled(batch, "position") | ~_filled(batch, "kind")
        if self.shape is Shape.MIXED:
            types, kinds = _cells(batch, self._sample.type_column), self._options.kinds
            shown = {n for n in set(types) if not n or type_named(n, kinds) is Impression}
            are_shown: Bools = np.array([name in shown for name in types])
            return are_shown & ~_filled(batch, "items")
        return np.zeros(len(batch["line"]), bool)

    def _events(self, batch: Batch, on_bad: OnBad) -> Iterator[LogEntry]:
        """Yield the rows that are whole events, by way of the fields of a message."""
        names = [name for name in batch if name in COLUMNS and name not in ("click", "position")]
        cells = zip(*(batch[name].tolist() for name in names), strict=True)
        types = _cells(batch, self._sample.type_column)
        users = zip(_dimensions(batch), self.attributes.rows(batch), strict=True)
        for row, name, (features, attributes), line in zip(
            cells, types, users, batch["line"].tolist(), strict=True
        ):
            fields: dict[str, Any] = dict(zip(names, row, strict=True))
            fields |= {n: as_list(fields[n], self._separator) for n in LISTS if fields.get(n)}
            if self._sample.type_column == "kind" and name and not type_named(name, ()):
                name = "click"  # of that kind
            fields |= {"type": name, "attributes": attributes or fields.get("attributes")}
            if not name and "items" in fields and not fields.get("item_id"):
                fields["items"] = fields["items"] or []
            try:
                time = self._seconds(fields.pop("timestamp"), line)
                for entry in self._converter.entries(fields, line, is_message=False):
                    entry.time = time
                    if not isinstance(entry.event, Click):
                        entry.features = entry.features or features
                    yield entry
            except BadMessage as error:
                on_bad(BadLine(self.place(line), error.reason, error.detail))

    def _slots(self, batch: Batch, times: list[float | None], on_bad: OnBad) -> Iterator[LogEntry]:
        """Yield each run of slots that say the same of their carousel."""
        given = (batch[name].tolist() for name in OF_A_CAROUSEL)
        keys = zip(*given, self.attributes.rows(batch), _cells(batch, "context_items"), strict=True)
        features = zip(_dimensions(batch), _cells(batch, "features"), strict=True)
        slots = [*slots_of(batch)]
        if batch.keys() & OF_A_CLICK.keys():
            self._add_events(batch, slots)
        entry, previous = None, None
        for slot, own in zip(slots, zip(keys, times, features, strict=True), strict=True):
            if own != previous:
                (*cells, attributes, context), time, (packed, listed) = own
                try:
                    packed = packed or (listed and _packed(listed))
                except BadMessage as error:
                    on_bad(BadLine(self.place(slot.line), error.reason, error.detail))
                    continue
                if entry:
                    yield entry
                rows = SlotRows(slots=[], **dict(zip(OF_A_CAROUSEL, cells, strict=True)))
                rows.attributes = attributes
                if context:
                    rows.context_items = [*map(str, as_list(context))][-limits.CONTEXT_ITEMS :]
                entry, previous = LogEntry(rows, time, packed, self._file, slot.line), own
            rows.slots.append(slot)
        if entry:
            yield entry

    def _add_events(self, batch: Batch, slots: list[SlotRow]) -> None:
        """Give a click its row's `kind` and `value`. A purchase counts even with no click."""
        names = ("request_id", "click", *OF_A_CLICK)
        rows = zip(slots, *(_cells(batch, name) for name in names), strict=True)
        for slot, request_id, flag, kind, value, event_id in rows:
            named = type_named(kind, self._options.kinds)
            is_plain = type_named(kind, ()) is Click and kind.lower() != "purchase"
            if flag or (named is Click and (flag is None or not is_plain)):
                kind = None if is_plain or named is Impression else kind
                slot.clicked = True
                slot.event = events.Click(request_id, slot.item_id, None, kind, value, event_id)

    def _seconds(self, text: str | None, line: int) -> float | None:
        try:
            return None if text is None else self._dates.seconds(text)
        except ValueError:
            raise BadMessage("invalid", f"timestamp is {str(text)[:60]!r}, not a date") from None
        except Ambiguous as error:
            raise CarouselError(f"{self.place(line)}: {error}") from None

    def _timestamps(self) -> Iterator[str]:
        for batch in self.table.batches({"timestamp": TEXT}, ignore):
            yield from batch["timestamp"]


def slots_of(batch: Batch) -> Iterator[SlotRow]:
    clicked = np.ma.filled(batch["click"], False).tolist()
    lines, positions, items = (batch[name].tolist() for name in ("line", "position", "item_id"))
    return map(SlotRow, lines, positions, items, clicked, batch["propensity"].tolist())


def _dimensions(batch: Batch) -> list[bytes | None]:
    """Return each row's packed features: None if all are empty, not finite if some are."""
    if not (names := [name for name in batch if re.fullmatch(r"dim_\d+", name)]):
        return [None] * len(batch["line"])
    matrix = np.column_stack([np.ma.filled(batch[name], np.nan) for name in names])
    absent = np.isnan(matrix).all(axis=1).tolist()
    return [None if blank else row.tobytes() for row, blank in zip(matrix, absent, strict=True)]


def _rows(batch: Batch, chosen: Bools) -> Batch:
    return {name: values[chosen] for name, values in batch.items()}


def _cells(batch: Batch, name: str | None) -> list[Any]:
    return list(batch[name].tolist()) if name in batch else [None] * len(batch["line"])


def _filled(batch: Batch, name: str) -> Bools:
    return ~np.ma.getmaskarray(batch[name]) if name in batch else np.zeros(len(batch["line"]), bool)


@lru_cache(maxsize=1024)
def _packed(features: str) -> bytes | None:
    fields = {"request_id": "-", "features": as_numbers(features)}
    return pack(events.convert(fields, events.Request).features)
