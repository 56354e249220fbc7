"""The one reader of tables: CSV as people save it, JSON and Parquet, in one file or many.

table = Table(paths, ["user_id", "score"])
for batch in table.batches({"user_id": ID, "score": NUMBER}):
    ...  # an array for each column, and "line"
"""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from stream import limits
from stream.errors import CarouselError
from stream.files import cells
from stream.files.cells import TEXT, CellType
from stream.files.database import Database, database, literal
from stream.files.delimited import DelimitedFile
from stream.files.names import key, look_alike, untyped
from stream.files.parquet import ParquetFile, is_parquet
from stream.files.paths import Paths, find_files, partitions
from stream.files.query import QueryResult
from stream.files.records import JsonFile, is_json
from stream.files.text import BadLine, OnBad, OnRead, TextFile, ignore, refuse

Columns = Mapping[str, CellType]
Batch = dict[str, NDArray[Any]]  # masked arrays where cells are empty
# Each has `names`, and `parts` that are queries for `line` and the columns c0, c1…
Source = DelimitedFile | JsonFile | ParquetFile

_LINES = 2**40  # a batch's "line" is that in its file, plus this for each file before
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|rss|feed)\b", re.I)


@dataclass(frozen=True)
class Reading:
    """What the user has said about how to read tables."""

    columns: Mapping[str, str] | None = None  # our name: the file's. None if there is no --column
    encoding: str | None = None
    query: str | None = None
    warn: Callable[[str], None] = field(default=logging.getLogger(__name__).warning)

    def text(self, path: Path) -> TextFile:
        return TextFile(path, self.encoding, self.warn)


PLAIN = Reading()


class Table:
    """The columns of some files, found by name whatever their case, spaces and punctuation.

    `expect` are the names by which to know the header. `aliases` are other names for a column.
    `headless` names the first columns of a file that has no header.
    """

    def __init__(
        self,
        paths: Paths,
        expect: Iterable[str],
        reading: Reading = PLAIN,
        *,
        aliases: Mapping[str, Sequence[str]] | None = None,
        headless: Sequence[str] = (),
    ) -> None:
        self._reading, self._aliases = reading, aliases or {}
        self._nested: dict[tuple[int, str], bool] = {}  # whether a file has a dotted path
        files, expect = find_files(paths), list(expect)
        self._sources: Sequence[Source] = (
            [QueryResult(reading.query, files, reading.text)]
            if reading.query
            else [self._open(file, expect, headless) for file in files]
        )
        self.path = f"{self._sources[0].path}{' and the other files' * (len(self._sources) > 1)}"
        self._files = range(len(self._sources))
        self._columns = [_columns(source) for source in self._sources]
        named = {key(name): name for columns in self._columns[::-1] for name, _ in columns}
        self.names = [named[k] for k in dict.fromkeys(key(n) for c in self._columns for n, _ in c)]

    def has(self, name: str) -> bool:
        return any(self._find(file, name) for file in self._files)

    def others(self, used: Iterable[str]) -> list[str]:
        """Return the names of the columns that are not among these, or a data frame's index."""
        found = (self._find(file, name) for name in used for file in self._files)
        taken = {key(each[0]) for each in found if each}
        index = re.compile(r"|(unnamed|indexlevel)\d+")
        return [n for n in self.names if key(n) not in taken and not index.fullmatch(key(n))]

    def dimensions(self) -> list[str]:
        """Return the columns dim_0, dim_1 and so on."""
        names = list(takewhile(self.has, (f"dim_{number}" for number in count())))
        if sum(bool(re.fullmatch(r"dim\d+", key(name))) for name in self.names) > len(names):
            raise CarouselError(
                f"{self.path} has no column dim_{len(names)}. Number features from 0, with no gap."
            )
        if len(names) > limits.FEATURES + 1:
            raise CarouselError(f"{self.path} is past the limit of {limits.FEATURES:,} features.")
        return names

    def require(self, columns: Columns) -> None:
        for file, source in enumerate(self._sources):
            if missing := [n for n, k in columns.items() if k.required and not self._find(file, n)]:
                raise self._missing(source.path, missing, ", ".join(source.names))

    def place(self, line: int) -> str:
        source = self._sources[line // _LINES]
        return f"{source.path} {source.unit} {line % _LINES}"

    def warn_of_look_alikes(self, noun: str, values: Iterable[str | None]) -> None:
        if note := look_alike(noun, filter(None, dict.fromkeys(values))):
            self._reading.warn(f"{self.path}: {note}")

    def sample(self, names: Collection[str]) -> dict[str, list[str | None]]:
        """Return the first cells of those of these columns that there are."""
        present = dict.fromkeys(filter(self.has, names), TEXT.optional)
        batch = next(self.batches(present, ignore), {}) if present else {}
        return {name: batch[name].tolist() if batch else [] for name in present}

    def batches(
        self, columns: Columns, on_bad: OnBad = refuse, on_read: OnRead = ignore
    ) -> Iterator[Batch]:
        """Yield the good rows in order, thousands at a time, with the number of each as "line"."""
        self.require(columns)
        warn = ignore if on_bad is ignore else self._reading.warn
        with database(f"{self.path} cannot be read.") as db:
            for file, source in enumerate(self._sources):
                found = {
                    name: (self._find(file, name) or ("", cells.ABSENT))[1] for name in columns
                }
                parser = None
                for part in source.parts(db, on_bad, on_read):
                    parser = parser or self._parser(db, part, source, found, columns)
                    batch, faults = parser.read(db, part)
                    for line, detail in faults:
                        on_bad(BadLine(self.place(file * _LINES + line), "invalid", detail))
                    for line, cell in parser.first_hidden_character(db):
                        warn(
                            f"{self.place(file * _LINES + line)}: {cell!a} has a hidden character "
                            "or a separate accent, so it is not the same as what it looks like."
                        )
                        warn = ignore
                    if len(batch["line"]):
                        yield batch | {"line": batch["line"] + file * _LINES}

    def _parser(
        self, db: Database, part: str, source: Source, found: Mapping[str, str], columns: Columns
    ) -> cells.Parser:
        parser = cells.Parser(db, part, found, columns, source.delimiter)
        for name in parser.nested:
            theirs = self._spellings(name)[0]
            lists = f"in replay, give --column items={theirs} and --column clicked_items=NAME; or "
            raise CarouselError(
                f"{source.path}: {theirs} holds lists or objects, but each {name} needs a row. To "
                f"read it, {lists * (name == 'item_id')}name one field by a dotted path in "
                "--column, or unnest it with --query."
            )
        return parser

    def _find(self, file: int, name: str) -> tuple[str, str] | None:
        """Return the name of a file's column for `name`, and the SQL for its cells."""
        for spelling in self._spellings(name):
            root, *path = spelling.strip().split(".")
            for wanted, steps in ((spelling, []), (root, path)):
                found = [each for each in self._columns[file] if key(each[0]) == key(wanted)]
                if len(found) > 1:
                    path_ = self._sources[file].path
                    raise CarouselError(f"{path_} has two columns named {name}. Remove one.")
                if found and not steps:
                    return found[0]
                if found and self._is_filled(file, cell := cells.nested(found[0][1], steps)):
                    return found[0][0], cell
        return None

    def _is_filled(self, file: int, cell: str) -> bool:
        if (file, cell) not in self._nested:
            with database(f"{self.path} cannot be read.") as db:
                parts = self._sources[file].parts(db, ignore, ignore)
                queries = (
                    f"SELECT 1 FROM ({part}) WHERE {cell} NOT NULL LIMIT 1" for part in parts
                )
                self._nested[file, cell] = any(db.sql(query).fetchall() for query in queries)
        return self._nested[file, cell]

    def _spellings(self, name: str) -> list[str]:
        theirs = (self._reading.columns or {}).get(name)
        return [theirs, name] if theirs else [name, *self._aliases.get(name, ())]

    def _open(self, path: Path, expect: Sequence[str], headless: Sequence[str]) -> Source:
        if is_parquet(path):
            return ParquetFile(path)
        text = self._reading.text(path)
        if not text.head.strip():
            raise CarouselError(f"{path} is empty.")
        if is_json(text):
            return JsonFile(text)
        if _MARKUP.match(text.head):
            raise CarouselError(f"{path} is HTML or XML, not a table. Export it as CSV or TSV.")
        keys = {
            key(s) for name in expect for t in self._spellings(name) for s in (t, *t.split(".")[:1])
        }
        if not (file := DelimitedFile(text, keys, headless, self._reading.warn)).names:
            raise self._missing(path, headless or expect, text.head.strip().partition("\n")[0])
        return file

    def _missing(self, path: Path, wanted: Sequence[str], header: str) -> CarouselError:
        advice = (
            "If it has another name, say so with --column OURS=THEIRS; for another shape, --query."
        )
        return CarouselError(
            f"{path} has no column {' or '.join(wanted)}. "
            f"Its header reads {header[:200] + '…' * (len(header) > 200)!r}. "
            f"{'Rename or add the column.' if self._reading.columns is None else advice}"
        )


def check_columns(columns: Mapping[str, str] | None, tables: Collection[Table], noun: str) -> None:
    """Refuse a `--column` that none of these tables has."""
    for ours, theirs in (columns or {}).items():
        if not any(table.has(theirs) for table in tables):
            raise CarouselError(f"--column {ours}={theirs}: no {noun} has a column {theirs}.")


def _columns(source: Source) -> list[tuple[str, str]]:
    """Return the name and the SQL of each column, and of each partition that is not also one."""
    own = [(untyped(name), f"c{at}") for at, name in enumerate(source.names)]
    keys = {key(name) for name, _ in own}
    return own + [(n, literal(v)) for n, v in partitions(source.path).items() if key(n) not in keys]
