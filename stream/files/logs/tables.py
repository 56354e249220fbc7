"""Logs as tables with a row for each slot, or for each click; and the Open Bandit Dataset."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stream import limits
from stream.batch import Bools
from stream.errors import CarouselError
from stream.files.attributes import AttributeColumns, as_list, unused_note
from stream.files.cells import FEATURE, FLAG, ID, TEXT, Kind, between
from stream.files.dates import Ambiguous, Dates
from stream.files.logs.entry import Click, Entry, LogOptions, SlotRow, SlotRows
from stream.files.table import Batch, Table
from stream.files.text import BadLine, OnBad, OnRead

_ALIASES = {"click": ["clicked"], "propensity": ["propensity_score"]}
_OF_A_SLOT = {
    "item_id": ID,
    "position": between(0, limits.SLOTS, f"a whole number from 1 to {limits.SLOTS}", whole=True),
    "click": FLAG.optional,
    "propensity": between(1e-12, 1, "a chance above 0 and at most 1").optional,
    "timestamp": TEXT.optional,
}
_OF_A_CAROUSEL = {
    "request_id": ID,
    "user_id": ID.optional,
    "segment": ID.optional,
    "variant": ID.optional,
    "visible": between(1, limits.SLOTS, "a number of slots", whole=True).optional,
}
COLUMNS = (*_OF_A_CAROUSEL, *_OF_A_SLOT, "context_items")

Categories = dict[str, list[str]]  # each categorical column's values, in order


class LogTable:
    """Reads one table as log entries."""

    def __init__(self, path: Path, file: int, options: LogOptions) -> None:
        aliases = _ALIASES | {ours: [theirs, ours] for ours, theirs in options.columns.items()}
        expect = ["request_id", "item_id", "position", "click"]
        advice = "If it has another name, say so with --column OURS=THEIRS."
        self.table = Table(path, expect, aliases=aliases, advice=advice)
        self._file = file
        self._options = options
        self._dates = Dates(options.dates, lambda: self._values("timestamp"))
        self._has_slots = self.table.has("position") or self.table.has("click")
        self.attributes = AttributeColumns(
            self.table, options.attributes if self._has_slots else ()
        )

    def notes(self) -> list[str]:
        """Say what was left out, once the table has been read."""
        if self._options.format == "obd" or not self._has_slots:
            return []
        used = [*COLUMNS, *self.table.dimensions(), *self.attributes.types]
        return [*filter(None, [unused_note(self.table, used)]), *self.attributes.notes()]

    def entries(self, on_bad: OnBad, on_read: OnRead | None) -> Iterator[Entry]:
        table = self.table
        if not table.has("request_id") and table.has("user_feature_0"):
            raise CarouselError(
                f"{table.path} has no column request_id. "
                "If it is from the Open Bandit Dataset, add --format obd."
            )
        if self._has_slots:
            return self._slots(on_bad, on_read)
        return self._clicks(on_bad, on_read)

    def categories(self) -> dict[str, set[str]]:
        """The values of each of the Open Bandit Dataset's user features."""
        names = [f"user_feature_{number}" for number in range(len(self.table.names))]
        found: dict[str, set[str]] = {name: set() for name in names if self.table.has(name)}
        columns = {"item_id": ID} | dict.fromkeys(found, ID.optional)
        for batch in self.table.batches(columns, lambda bad: None):
            for name, values in found.items():
                values.update(filter(None, batch[name].tolist()))
            if sum(map(len, found.values())) > limits.FEATURES:
                raise CarouselError(
                    f"{self.table.path} has user features with more than {limits.FEATURES:,} "
                    "values in all, which is the limit."
                )
        return found

    def open_bandit(
        self, categories: Categories, numbers: Iterator[int], on_bad: OnBad, on_read: OnRead | None
    ) -> Iterator[Entry]:
        """It does not say which rows were shown together, so each is a carousel of its own."""
        columns = _OF_A_SLOT | {"click": FLAG} | dict.fromkeys(categories, ID.optional)
        for batch, times in self._batches(columns, on_bad, on_read):
            one_hot = np.zeros((len(times), sum(map(len, categories.values()))), np.float32)
            offset = 0
            for name, values in categories.items():
                places = {value: offset + place for place, value in enumerate(values)}
                hot = np.array([places.get(value, -1) for value in batch[name].tolist()], int)
                one_hot[hot >= 0, hot[hot >= 0]] = 1
                offset += len(values)
            for slot, time, features in zip(_slots_of(batch), times, one_hot, strict=True):
                event = SlotRows(str(next(numbers)), [slot])
                yield Entry(event, time, features.tobytes() or None, self._file, slot.line)

    def _slots(self, on_bad: OnBad, on_read: OnRead | None) -> Iterator[Entry]:
        dimensions = self.table.dimensions()
        columns = _OF_A_CAROUSEL | _OF_A_SLOT | dict.fromkeys(dimensions, FEATURE.optional)
        columns |= {"context_items": TEXT.optional} | self.attributes.columns
        for batch, times in self._batches(columns, on_bad, on_read):
            features = _features(batch, dimensions)
            given = (batch[name].tolist() for name in _OF_A_CAROUSEL)
            keys = zip(*given, self.attributes.rows(batch), _context(batch), strict=True)
            entry, previous = None, None
            for slot, key, time, packed in zip(
                _slots_of(batch), keys, times, features, strict=True
            ):
                if (key, time, packed) != previous:
                    if entry:
                        yield entry
                    slots = SlotRows(key[0], [], *key[1:])
                    entry = Entry(slots, time, packed, self._file, slot.line)
                    previous = key, time, packed
                slots.slots.append(slot)
            if entry:
                yield entry

    def _clicks(self, on_bad: OnBad, on_read: OnRead | None) -> Iterator[Entry]:
        columns = {"request_id": ID, "item_id": ID, "timestamp": TEXT.optional}
        for batch, times in self._batches(columns, on_bad, on_read):
            rows = (batch[name].tolist() for name in ("request_id", "item_id", "line"))
            for request_id, item_id, line, time in zip(*rows, times, strict=True):
                yield Entry(Click(request_id, item_id), time, None, self._file, line)

    def _batches(
        self, columns: dict[str, Kind], on_bad: OnBad, on_read: OnRead | None
    ) -> Iterator[tuple[Batch, list[float | None]]]:
        """The rows whose date and position are good, with their times, and positions from 1."""
        for batch in self.table.batches(columns, on_bad, on_read):
            good, times = np.ones(len(batch["line"]), bool), []
            if "position" in batch:
                good &= self._count_from_one(batch, on_bad)
            for row, text in enumerate(batch["timestamp"].tolist()):
                try:
                    if good[row]:
                        times.append(None if text is None else self._dates.seconds(text))
                except ValueError:
                    good[row] = False
                    detail = f"timestamp is {text[:60]!r}, not a date"
                    on_bad(BadLine(self.table.place(batch["line"][row]), "invalid", detail))
                except Ambiguous as error:
                    place = self.table.place(batch["line"][row])
                    raise CarouselError(f"{place}: {error}") from None
            yield {name: values[good] for name, values in batch.items()}, times

    def _count_from_one(self, batch: Batch, on_bad: OnBad) -> Bools:
        first = self._options.first_position
        if first == 0:
            batch["position"] = batch["position"] + 1
        for line in batch["line"][batch["position"] == 0].tolist():
            if first is None:
                raise CarouselError(
                    f"{self.table.place(line)}: position is 0, but positions count from 1. If this "
                    "log counts from 0, add --first-position 0; --first-position 1 rejects the row."
                )
            on_bad(BadLine(self.table.place(line), "invalid", "position is 0, not 1 or more"))
        return batch["position"] > 0

    def _values(self, name: str) -> Iterator[str]:
        for batch in self.table.batches({name: TEXT}, lambda bad: None):
            yield from batch[name]


def _slots_of(batch: Batch) -> Iterator[SlotRow]:
    clicked = np.ma.filled(batch["click"], False).tolist()
    lines, positions, items = (batch[name].tolist() for name in ("line", "position", "item_id"))
    return map(SlotRow, lines, positions, items, clicked, batch["propensity"].tolist())


def _context(batch: Batch) -> list[list[str] | None]:
    cells = batch["context_items"].tolist()
    return [as_list(cell)[-limits.CONTEXT_ITEMS :] if cell else None for cell in cells]


def _features(batch: Batch, dimensions: list[str]) -> list[bytes | None]:
    """Each row's packed features: None where all are empty, and not finite where some are."""
    if not dimensions:
        return [None] * len(batch["line"])
    matrix = np.column_stack([np.ma.filled(batch[name], np.nan) for name in dimensions])
    absent = np.isnan(matrix).all(axis=1).tolist()
    return [None if blank else row.tobytes() for row, blank in zip(matrix, absent, strict=True)]
