"""Event logs: JSON Lines of messages, tables of slots, and the Open Bandit Dataset."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

from stream.errors import CarouselError
from stream.files.attributes import bare
from stream.files.logs.entry import Entry, LogOptions
from stream.files.logs.messages import read_messages
from stream.files.logs.tables import Categories, LogTable
from stream.files.table import is_parquet
from stream.files.text import OnBad, OnRead, head

__all__ = ["LogOptions", "Logs"]


class Logs:
    """Several files as one log. They are taken by name, so the order given does not matter."""

    def __init__(self, paths: Sequence[Path], options: LogOptions, warn: Callable[[str], None]):
        self.paths = sorted({path.resolve(): path for path in paths}.values())
        self._options = options
        self._warn = warn
        self._messages: set[int] = set()
        self._tables: dict[int, LogTable] = {}
        for file, path in enumerate(self.paths):
            lines = ["a table"] if is_parquet(path) else [*filter(None, map(str.strip, head(path)))]
            if not lines:
                warn(f"{path} is empty.")
            elif lines[0] in ("{", "[") or lines[0].startswith("[{"):
                raise CarouselError(
                    f"{path} is JSON, but not JSON Lines. Put one event on each line: "
                    "jq -c '.[]' does that for an array, and jq -c . for indented events."
                )
            elif options.format == "auto" and _are_messages(path, lines):
                self._messages.add(file)
            else:
                self._tables[file] = LogTable(path, file, options)
        for ours, theirs in options.columns.items():
            if not self._messages and not any(t.table.has(theirs) for t in self._tables.values()):
                raise CarouselError(f"--column {ours}={theirs}: no log has a column {theirs}.")

    def has_attribute(self, name: str) -> bool:
        return any(bare(name) in table.attributes.types for table in self._tables.values())

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.paths)

    def place(self, file: int, line: int) -> str:
        if file in self._tables:
            return self._tables[file].table.place(line)
        return f"{self.paths[file]} line {line}"

    def entries(self, on_bad: OnBad, on_read: OnRead | None = None) -> Iterator[Entry]:
        if self._options.format == "obd":
            categories, numbers = self._categories(), count()
            for table in self._tables.values():
                yield from table.open_bandit(categories, numbers, on_bad, on_read)
            return
        for file, path in enumerate(self.paths):
            if file in self._tables:
                yield from self._tables[file].entries(on_bad, on_read)
                for note in self._tables[file].notes():
                    self._warn(note)
            elif file in self._messages:
                yield from read_messages(path, file, self._options, on_bad, on_read, self._warn)

    def _categories(self) -> Categories:
        found: dict[str, set[str]] = {}
        for table in self._tables.values():
            for name, values in table.categories().items():
                found.setdefault(name, set()).update(values)
        return {name: sorted(values) for name, values in found.items()}


def _are_messages(path: Path, lines: Sequence[str]) -> bool:
    objects = [line.startswith("{") for line in lines[:50]]
    if {".jsonl", ".ndjson", ".json"} & {suffix.lower() for suffix in path.suffixes}:
        return any(objects) or "item" not in "".join(lines[:50]).lower()
    return 2 * sum(objects) >= len(objects) and any('":' in line for line in lines[:50])
