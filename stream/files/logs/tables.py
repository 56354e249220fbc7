"""Logs as tables. A row is a slot, or else an event: a click, a whole carousel or a response."""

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
from stream.files.attributes import AttributeColumns, unused_note
from stream.files.cells import FEATURE, FLAG, ID, LABEL, TEXT, Kind, are_nested, between
from stream.files.dates import Ambiguous, Dates
from stream.files.lists import as_list, separator_of
from stream.files.logs.entry import Click, Entry, Impression, LogOptions, SlotRow, SlotRows
from stream.files.logs.fields import Converter, as_numbers, type_named
from stream.files.paths import Paths
from stream.files.table import Batch, Reading, Table
from stream.files.text import BadLine, OnBad, OnRead, ignore

_ALIASES = {"click": ["clicked"], "propensity": ["propensity_score"]}
_TYPE_COLUMNS = ("type", "event_type", "event_name", "event", "kind")
OF_A_SLOT = {
    "item_id": ID,
    "position": between(0, limits.SLOTS, f"a whole number from 1 to {limits.SLOTS}", whole=True),
    "click": FLAG.optional,
    "propensity": between(1e-12, 1, "a chance above 0 and at most 1").optional,
    "timestamp": TEXT.optional,
}
_OF_A_CAROUSEL = {
    "request_id": ID,
    "user_id": LABEL,
    "segment": ID.optional,
    "variant": LABEL,
    "visible": between(1, limits.SLOTS, "a number of slots", whole=True).optional,
    "surface": LABEL,
}
_VALUE = between(-limits.FEATURE_MAGNITUDE, limits.FEATURE_MAGNITUDE, "a number within ±1e15")
_OF_A_CLICK = {"kind": LABEL, "value": _VALUE.optional, "event_id": LABEL}
_LISTS = ("items", "clicked_items", "context_items")
_OF_AN_EVENT = (*_LISTS, "features", "propensities", "attributes", "policy", "model_version")
_NUMBERS = {
    "value": r"[-+−]?[\d.,\s]+([eE][-+]?\d+)?",
    "features": r"(?s)(array\()?[\[{].*|[-+\d.,;|eE\s]+",
}
COLUMNS = (*_OF_A_CAROUSEL, *OF_A_SLOT, *_OF_A_CLICK, *_OF_AN_EVENT)


class LogTable:
    """Reads one table as log entries."""

    def __init__(self, paths: Paths, file: int, options: LogOptions, reading: Reading) -> None:
        expect = ["request_id", "item_id", "position", "click", "items"]
        self.table = table = Table(paths, expect, reading, aliases=_ALIASES)
        self.place, self.has = table.place, table.has
        self.are_clicks = False  # set where rows with a position turn out to be clicks
        self._file, self._options = file, options
        self._dates = Dates(options.dates, self._timestamps)
        self._converter = Converter(file, options, self._dates, table.place)
        self._first = table.sample([*_TYPE_COLUMNS, "items", "features", "value"])
        self._type = next(filter(self._holds_types, _TYPE_COLUMNS), None)
        self._separator = separator_of(self._first.get("items", ()))
        if table.has("position"):  # which beside whole carousels is that of a click
            has_lists = are_nested(self._first.get("items", ())) and not table.has("click")
            self._has_slots = not has_lists
        else:
            ids = table.sample(["item_id"]).get("item_id", ())
            self._has_slots = table.has("click") and not table.has("items") and not are_nested(ids)
        self._describes = self._has_slots or table.has("items")
        self.attributes = AttributeColumns(table, options.attributes if self._describes else ())

    @property
    def may_be_clicks(self) -> bool:
        """Whether nothing in the table tells slots that were shown from slots that were clicked."""
        return self._has_slots and not self._type and not self.has("click")

    def notes(self) -> list[str]:
        """Say what was left out, once the table has been read."""
        if self._options.format == "obd" or not self._describes or self.are_clicks:
            return []
        unused = unused_note(self.table, self._columns())
        return [*filter(None, [unused]), *self.attributes.notes(), *self._converter.notes()]

    def entries(self, on_bad: OnBad, on_read: OnRead) -> Iterator[Entry]:
        if not self.has("request_id") and self.has("user_feature_0"):
            raise CarouselError(
                f"{self.table.path} has no column request_id. "
                "If it is from the Open Bandit Dataset, add --format obd."
            )
        for batch in self.table.batches(self._columns(), on_bad, on_read):
            is_event = self._are_events(batch)
            yield from self._events(_rows(batch, is_event), on_bad)
            if not is_event.all():
                yield from self._slots(*self.checked(_rows(batch, ~is_event), on_bad), on_bad)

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

    def _holds_types(self, name: str) -> bool:
        """A column named `type` may as well hold "album", so its cells decide."""
        cells = set(self._first.get(name, ()))
        types = {type_named(cell, self._options.kinds) for cell in cells}
        if Impression in types or (name == "type" and cells and name in self._options.columns):
            return True
        return name != "kind" and Click in types and None not in cells and not self.has("click")

    def _columns(self) -> dict[str, Kind]:
        """Return the columns to read."""
        slots = self._has_slots and not self.are_clicks
        columns = {"request_id": ID, "item_id": ID, "timestamp": TEXT.optional}
        further = dict(_OF_A_CLICK)
        if self._describes and not self.are_clicks:
            columns |= _OF_A_CAROUSEL | (OF_A_SLOT if slots else {}) | self.attributes.columns
            columns |= dict.fromkeys(self.table.dimensions(), FEATURE.optional)
            of_events = _OF_AN_EVENT if self._type or not slots else ("context_items", "features")
            further |= dict.fromkeys(of_events, TEXT.optional)
        columns |= {name: kind for name, kind in further.items() if self._has_own(name)}
        if self._type:
            columns[self._type] = LABEL
        if "items" in columns or self._type:
            self.table.require({} if "items" in columns else {"item_id": ID})
            columns["item_id"] = ID.optional
        if slots and (self._type or ("kind" in columns and self.has("position"))):
            columns["position"] = columns["position"].optional
        return columns

    def _has_own(self, name: str) -> bool:
        """Whether a column is there, and is not text of the user's under one of our names."""
        if name in _NUMBERS and name not in self._options.columns:
            fits = [bool(re.fullmatch(_NUMBERS[name], c)) for c in self._first.get(name, ()) if c]
            if not (all(fits) or (any(fits) and (self.has("kind") or name == "features"))):
                return False
        return self.has(name)

    def _are_events(self, batch: Batch) -> Bools:
        if "position" not in batch:
            return np.ones(len(batch["line"]), bool)
        is_event = _filled(batch, "items") | (_filled(batch, "kind") & ~_filled(batch, "position"))
        if self._type:
            names, kinds = batch[self._type].tolist(), self._options.kinds
            others = {n for n in set(names) if n and type_named(n, kinds) is not Impression}
            is_event = _filled(batch, "items") | np.array([name in others for name in names])
        return is_event

    def _events(self, batch: Batch, on_bad: OnBad) -> Iterator[Entry]:
        names = [name for name in batch if name in COLUMNS and name not in ("click", "position")]
        cells = zip(*(batch[name].tolist() for name in names), strict=True)
        types = batch[self._type].tolist() if self._type else [None] * len(batch["line"])
        users = zip(self._dimensions(batch), self._attributes(batch), strict=True)
        for row, name, (features, attributes), line in zip(
            cells, types, users, batch["line"].tolist(), strict=True
        ):
            fields: dict[str, Any] = dict(zip(names, row, strict=True))
            fields |= {n: as_list(fields[n], self._separator) for n in _LISTS if fields.get(n)}
            if self._type == "kind" and name and not type_named(name, ()):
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

    def _slots(self, batch: Batch, times: list[float | None], on_bad: OnBad) -> Iterator[Entry]:
        given = (batch[name].tolist() for name in _OF_A_CAROUSEL)
        keys = zip(*given, self.attributes.rows(batch), _cells(batch, "context_items"), strict=True)
        features = zip(self._dimensions(batch), _cells(batch, "features"), strict=True)
        slots = [*slots_of(batch)]
        if batch.keys() & _OF_A_CLICK.keys():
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
                rows = SlotRows(slots=[], **dict(zip(_OF_A_CAROUSEL, cells, strict=True)))
                rows.attributes = attributes
                if context:
                    rows.context_items = [*map(str, as_list(context))][-limits.CONTEXT_ITEMS :]
                entry, previous = Entry(rows, time, packed, self._file, slot.line), own
            rows.slots.append(slot)
        if entry:
            yield entry

    def _add_events(self, batch: Batch, slots: list[SlotRow]) -> None:
        """Give a click its row's `kind` and `value`. A purchase needs no click."""
        names = ("request_id", "click", *_OF_A_CLICK)
        rows = zip(slots, *(_cells(batch, name) for name in names), strict=True)
        for slot, request_id, flag, kind, value, event_id in rows:
            named = type_named(kind, self._options.kinds)
            is_plain = type_named(kind, ()) is Click and kind.lower() != "purchase"
            if flag or (named is Click and (flag is None or not is_plain)):
                kind = None if is_plain or named is Impression else kind
                slot.clicked = True
                slot.event = events.Click(request_id, slot.item_id, None, kind, value, event_id)

    def _attributes(self, batch: Batch) -> list[events.Attributes | None]:
        if batch.keys() >= self.attributes.columns.keys():
            return [*self.attributes.rows(batch)]
        return [None] * len(batch["line"])

    def _dimensions(self, batch: Batch) -> list[bytes | None]:
        """Return each row's packed features: None if all are empty, not finite if some are."""
        if not (names := [name for name in batch if re.fullmatch(r"dim_\d+", name)]):
            return [None] * len(batch["line"])
        matrix = np.column_stack([np.ma.filled(batch[name], np.nan) for name in names])
        absent = np.isnan(matrix).all(axis=1).tolist()
        return [None if blank else row.tobytes() for row, blank in zip(matrix, absent, strict=True)]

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


def _rows(batch: Batch, chosen: Bools) -> Batch:
    return {name: values[chosen] for name, values in batch.items()}


def _cells(batch: Batch, name: str) -> list[Any]:
    return list(batch[name].tolist()) if name in batch else [None] * len(batch["line"])


def _filled(batch: Batch, name: str) -> Bools:
    return ~np.ma.getmaskarray(batch[name]) if name in batch else np.zeros(len(batch["line"]), bool)


@lru_cache(maxsize=1024)
def _packed(features: str) -> bytes | None:
    fields = {"request_id": "-", "features": as_numbers(features)}
    return pack(events.convert(fields, events.Request).features)
