"""Tells a table of clicks with a `position` from one of shown slots, which has the same columns."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from stream.files.logs.entry import Impression, LogEntry, SlotRows
from stream.files.logs.messages import Messages
from stream.files.logs.shapes import Shape
from stream.files.logs.tables import LogTable
from stream.files.text import ignore

_SAMPLE = 200  # carousels of each doubtful file
_SHARE = 0.25  # of them; an export that delivers a few rows twice stays far below it


@dataclass
class _Shown:
    """What one file says was shown under one request id."""

    items: set[str] = field(default_factory=set)
    times: list[float] = field(default_factory=list)


def tables_of_clicks(logs: Mapping[int, LogTable | Messages]) -> Iterator[LogTable]:
    """Yield the tables whose rows pick out, or come after, slots that other files show."""
    doubtful = {  # nothing in these tells slots that were shown from slots that were clicked
        file: log
        for file, log in logs.items()
        if isinstance(log, LogTable) and log.shape is Shape.SLOTS and not log.has("click")
    }
    if not doubtful or len(logs) < 2:
        return
    samples = {
        file: {entry.event.request_id for entry in islice(table.entries(ignore, ignore), _SAMPLE)}
        for file, table in doubtful.items()
    }
    shown: dict[str, dict[int, _Shown]] = {
        request_id: defaultdict(_Shown) for sample in samples.values() for request_id in sample
    }
    for file, log in logs.items():
        for entry in log.entries(ignore, ignore):
            if entry.event.request_id in shown and (items := _items(entry)):
                own = shown[entry.event.request_id][file]
                own.items.update(items)
                own.times += [] if entry.time is None else [entry.time]
    for file, sample in samples.items():
        picks = sum(_picks_out(shown[request_id], file) for request_id in sample)
        if picks > _SHARE * len(sample):
            yield doubtful[file]


def _items(entry: LogEntry) -> Collection[str]:
    if isinstance(entry.event, SlotRows):
        return [slot.item_id for slot in entry.event.slots]
    return entry.event.items if isinstance(entry.event, Impression) else ()


def _picks_out(by_file: Mapping[int, _Shown], file: int) -> bool:
    """Return whether a file has only some of the others' slots, or their one slot but later."""
    own, others = by_file.get(file), [each for n, each in by_file.items() if n != file]
    items = {item for each in others for item in each.items}
    if not own or not own.items <= items:
        return False
    times = [time for each in others for time in each.times]
    later = min(own.times) - min(times) if own.times and times else 0
    return later >= 0 if own.items != items else later > 0 and len(items) == 1
