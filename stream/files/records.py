"""Reads JSON files as records: one on each line, or an array, or one after another."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec

from stream import events
from stream.errors import BadMessage, CarouselError
from stream.files.database import Database, database, scratch_file
from stream.files.names import key
from stream.files.text import BadLine, Block, OnBad, OnRead, TextFile, ignore

Record = dict[str, Any]

# An array, an indented record, or a second record on the first line.
_NOT_LINES = re.compile(r'\s*(\[\s*[{\]]|\{\s*\n|\{[^\n]*?\} *\{ *")')
_STARTS = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*$')
_AS_STRING = re.compile(r'\s*"\{(\s|\\[nrt])*\\"')  # as Kafka Connect may write a record


def is_json(text: TextFile) -> bool:
    lines = [*filter(None, map(str.strip, text.head.split("\n", 50)[:50]))]
    objects = [(line[0] == "{" and '":' in line) or bool(_AS_STRING.match(line)) for line in lines]
    if {".jsonl", ".ndjson", ".json"} & {suffix.lower() for suffix in text.path.suffixes}:
        return any(objects) or bool(_STARTS.match(text.head)) or "item" not in text.head.lower()
    return 2 * sum(objects) >= len(lines) > 0 or bool(_STARTS.match(text.head))


def parse(line: str) -> Record:
    """Return a record, or the message in it if it is an envelope of kcat, rpk or Kafka Connect."""
    if _AS_STRING.match(line):
        with suppress(ValueError):
            line = msgspec.json.decode(line)
    try:
        record = events.parse(line.encode())
    except BadMessage as error:
        advice = "; jq -c . puts each record on its own line" * ("Extra data" in error.detail)
        raise BadMessage(error.reason, error.detail + advice) from None
    if "request_id" in record or not record.keys() & {"offset", "schema"}:
        return record
    inner = record.get("payload", record.get("value"))
    if isinstance(inner, str) and "{" in inner[:6]:
        inner = parse(inner[inner.index("{") :])  # past Schema Registry's header
    if not isinstance(inner, dict):
        return record
    time = record.get("ts", record.get("timestamp"))
    if inner.get("timestamp") is None and time not in (None, -1):
        inner["timestamp"] = time
    return inner


def field_at(value: Any, path: str) -> Any:
    """Return the field at a dotted path, or None. Through a list, return it for each element."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(value)
    first, _, rest = path.partition(".")
    if isinstance(value, list):
        if not first.isdecimal():
            found = [field_at(each, path) for each in value]
            return found if any(each is not None for each in found) else None
        value = dict(enumerate(value)).get(int(first))
    elif not isinstance(value, dict):
        return None
    elif path in value:
        return value[path]
    else:
        value = next((each for name, each in value.items() if key(name) == key(first)), None)
    return field_at(value, rest) if rest else value


class JsonFile:
    """Reads a JSON file as lines of text, as records, or as a table of their fields."""

    delimiter = ""

    def __init__(self, text: TextFile) -> None:
        self.path, self._text = text.path, text
        self.unit = "record" if _NOT_LINES.match(text.head) else "line"

    def place(self, number: int) -> str:
        return f"{self.path} {self.unit} {number}"

    def blocks(self, on_bad: OnBad, on_read: OnRead, size: int = 0) -> Iterator[Block]:
        """Yield the records, each as a line."""
        if self.unit == "line":
            yield from self._text.blocks(on_bad, on_read, size)
            return
        form = "array" if self._text.head.lstrip().startswith("[") else "unstructured"
        failure = f"{self.path} is neither JSON Lines nor whole JSON; is it cut off?"
        with database(failure) as db, scratch_file(self._as_utf8()) as file:
            db.execute(f"SELECT json(json) FROM read_json_objects({file}, format = '{form}')")
            first = 1
            while rows := db.fetchmany(10_000):
                yield Block(first, [line or "null" for (line,) in rows])
                first += len(rows)
        on_read(self.path.stat().st_size)

    def records(
        self, on_bad: OnBad = ignore, on_read: OnRead = ignore, size: int = 0
    ) -> Iterator[list[tuple[int, Record]]]:
        """Yield each block's records, with their numbers."""
        for first, lines in self.blocks(on_bad, on_read, size):
            found = []
            for number, line in enumerate(lines, first):
                try:
                    found += [(number, parse(line))] if line.strip() else []
                except BadMessage as error:
                    on_bad(BadLine(self.place(number), error.reason, error.detail))
            yield found

    @cached_property
    def names(self) -> list[str]:
        """The fields of all records, as BigQuery and Spark leave out those that are null."""
        records = chain.from_iterable(self.records())
        return [*dict.fromkeys(name for _, record in records for name in record)]

    def parts(self, db: Database, on_bad: OnBad, on_read: OnRead) -> Iterator[str]:
        names = {f"c{at}": name for at, name in enumerate(self.names)}
        columns = {"line": "BIGINT"} | dict.fromkeys(names, "VARCHAR")
        for records in filter(None, self.records(on_bad, on_read)):
            rows = []
            for number, record in records:
                try:
                    row = {"line": number} | {c: record.get(name) for c, name in names.items()}
                    rows.append(events.encode(row) + b"\n")
                except UnicodeError:
                    flaw = "it holds half of a surrogate pair"
                    on_bad(BadLine(self.place(number), "invalid", flaw))
            with scratch_file(rows) as file:
                yield f"FROM read_ndjson({file}, columns = {columns}, hive_partitioning = false)"

    def _as_utf8(self) -> Iterator[bytes]:
        line = 1
        with self._text.open() as (reader, content):
            while text := reader.read(1_000_000):
                yield self._text.decoded(text, line).encode()
                line += text.count("\n")
        if content.damage:
            raise CarouselError(f"{self.path} is cut off or damaged ({content.damage}).")
