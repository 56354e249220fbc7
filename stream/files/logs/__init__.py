"""Reads logs: JSON messages, tables of slots, carousels or clicks, and the Open Bandit Dataset."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from stream.files.attributes import without_type
from stream.files.logs.clicks import tables_of_clicks
from stream.files.logs.entry import LogEntry, LogOptions
from stream.files.logs.messages import Messages
from stream.files.logs.open_bandit import open_bandit
from stream.files.logs.shapes import Shape
from stream.files.logs.tables import LogTable
from stream.files.parquet import is_parquet
from stream.files.paths import find_files
from stream.files.records import JsonFile, is_json
from stream.files.table import Reading, check_columns
from stream.files.text import OnBad, OnRead, TextFile, ignore

__all__ = ["LogOptions", "Logs"]


class Logs:
    """Several files as one log. They are taken by name, so the order given does not matter."""

    def __init__(self, paths: Sequence[Path], options: LogOptions, warn: Callable[[str], None]):
        self.paths = sorted(find_files(paths))
        self._options, self._warn = options, warn
        self._reading = Reading(options.columns, options.encoding, options.query, warn)
        self._logs: dict[int, LogTable | Messages] = {}
        if options.query:
            self._logs[0] = LogTable(self.paths, 0, options, self._reading)
        for file, path in enumerate(() if options.query else self.paths):
            if log := self._open(path, file):
                self._logs[file] = log
        self._tables = {n: log for n, log in self._logs.items() if isinstance(log, LogTable)}
        if len(self._tables) == len(self._logs):
            check_columns(options.columns, [log.table for log in self._tables.values()], "log")

    def has_attribute(self, name: str) -> bool:
        """Return whether some log has it. Where all are empty, that is the fault to report."""
        return not self._logs or any(
            without_type(name) in log.attributes.types
            if isinstance(log, LogTable)
            else log.has(without_type(name))
            for log in self._logs.values()
        )

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.paths)

    def place(self, file: int, line: int) -> str:
        return self._logs[file].place(line)

    def entries(self, on_bad: OnBad, on_read: OnRead = ignore) -> Iterator[LogEntry]:
        if self._options.format == "obd":
            yield from open_bandit(self._tables, on_bad, on_read)
            return
        for table in [*tables_of_clicks(self._logs)]:
            table.shape = Shape.CLICKS
        notes: dict[str, str] = {}
        for file, log in self._logs.items():
            yield from log.entries(on_bad, on_read)
            for note in log.notes():  # the parts of one table would all say the same
                same = note.removeprefix(str(self.paths[file])) if self.paths else note
                notes.setdefault(same, note)
        for note in notes.values():
            self._warn(note)
        for ours, theirs in self._options.columns.items():
            if not any(log.has(theirs) for log in self._logs.values()):
                self._warn(f"--column {ours}={theirs}: no log has a field {theirs}.")

    def _open(self, path: Path, file: int) -> LogTable | Messages | None:
        if not is_parquet(path):
            text = TextFile(path, self._options.encoding, self._warn)
            if not text.head.strip():
                self._warn(f"{path} is empty.")
                return None
            if self._options.format == "auto" and is_json(text):
                messages = Messages(JsonFile(text), file, self._options)
                if not messages.is_table():
                    return messages
        return LogTable(path, file, self._options, self._reading)
