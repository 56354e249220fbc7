"""Reads the Open Bandit Dataset, as published."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from stream import limits
from stream.errors import CarouselError
from stream.files.cells import FLAG, ID
from stream.files.logs.entry import LogEntry, SlotRows
from stream.files.logs.shapes import OF_A_SLOT
from stream.files.logs.tables import LogTable, slots_of
from stream.files.text import OnBad, OnRead, ignore


def open_bandit(logs: Mapping[int, LogTable], on_bad: OnBad, on_read: OnRead) -> Iterator[LogEntry]:
    """Yield each row as a carousel of its own, as the files do not say which go together."""
    categories, numbers = _categories(logs), count()
    columns = OF_A_SLOT | {"click": FLAG} | dict.fromkeys(categories, ID.optional)
    for file, log in logs.items():
        for rows in log.table.batches(columns, on_bad, on_read):
            batch, times = log.checked(rows, on_bad)
            one_hot = np.zeros((len(times), sum(map(len, categories.values()))), np.float32)
            offset = 0
            for name, values in categories.items():
                places = {value: offset + place for place, value in enumerate(sorted(values))}
                hot = np.array([places.get(value, -1) for value in batch[name].tolist()], int)
                one_hot[hot >= 0, hot[hot >= 0]] = 1
                offset += len(values)
            for slot, time, features in zip(slots_of(batch), times, one_hot, strict=True):
                event = SlotRows(str(next(numbers)), [slot])
                yield LogEntry(event, time, features.tobytes() or None, file, slot.line)


def _categories(logs: Mapping[int, LogTable]) -> dict[str, set[str]]:
    """Return the values of each of the users' features."""
    found: dict[str, set[str]] = {}
    for table in (log.table for log in logs.values()):
        names = [*filter(table.has, (f"user_feature_{n}" for n in range(len(table.names))))]
        for batch in table.batches({"item_id": ID} | dict.fromkeys(names, ID.optional), ignore):
            for name in names:
                found.setdefault(name, set()).update(filter(None, batch[name].tolist()))
            if sum(map(len, found.values())) > limits.FEATURES:
                raise CarouselError(
                    f"{table.path} has user features with more than {limits.FEATURES:,} "
                    "values in all, which is the limit."
                )
    return found
