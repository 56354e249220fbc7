"""The one reader of tables: CSV as people save it, gzipped or not, and Parquet.

table = Table(path, ["user_id", "score"])
for batch in table.batches({"user_id": ID, "score": NUMBER}):
    ...  # an array for each column, and "line"
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, count, pairwise, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from numpy.typing import NDArray

from stream import limits
from stream.errors import CarouselError
from stream.files import cells, delimited
from stream.files.cells import FEATURE, FLAG, ID, NUMBER, TEXT, Kind, Mark
from stream.files.database import Database, database, only, write_scratch
from stream.files.delimited import key
from stream.files.text import LINE_LENGTH, BadLine, OnBad, OnRead, head, refuse

__all__ = ["FEATURE", "FLAG", "ID", "NUMBER", "TEXT", "Table", "is_parquet"]

Columns = Mapping[str, Kind]
Batch = dict[str, NDArray[Any]]  # masked arrays where cells are empty

_PARQUET_CELLS = 4_000_000  # read at a time


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return path.is_file() and file.read(4) == b"PAR1"


class Table:
    """A file's columns, found by name whatever their case, spaces and punctuation.

    `expect` are the names by which to know the header. `aliases` are other names for a column,
    in order of preference, after its own unless they list it.
    `headless` names the first columns of a file that has no header.
    `advice` says what to do about a column that is not found.
    """

    def __init__(
        self,
        path: Path,
        expect: Iterable[str],
        *,
        aliases: Mapping[str, Sequence[str]] | None = None,
        headless: Sequence[str] = (),
        advice: str = "",
    ) -> None:
        self.path = path
        self._advice = advice
        self._aliases = aliases or {}
        self._layout: delimited.Layout | None = None
        self._first_rows: list[list[str]] = []
        self._floats: set[int] = set()  # Parquet columns of that type
        if is_parquet(path):
            self.names = self._parquet_names()
        else:
            self._layout = self._find_layout(list(expect), headless)
            self.names = list(self._layout.names)
        self._keys = [key(name) for name in self.names]

    def has(self, name: str) -> bool:
        return self.index(name) is not None

    def index(self, name: str) -> int | None:
        for spelling in self._spellings(name):
            if self._keys.count(spelling) > 1:
                raise CarouselError(f"{self.path} has two columns named {name}. Remove one.")
            if spelling in self._keys:
                return self._keys.index(spelling)
        return None

    def dimensions(self) -> list[str]:
        """The columns dim_0, dim_1 and so on."""
        names = list(takewhile(self.has, (f"dim_{number}" for number in count())))
        if sum(bool(re.fullmatch(r"dim\d+", name)) for name in self._keys) > len(names):
            raise CarouselError(
                f"{self.path} has no column dim_{len(names)}. Number features from 0, with no gap."
            )
        if len(names) > limits.FEATURES + 1:
            raise CarouselError(f"{self.path} is past the limit of {limits.FEATURES:,} features.")
        return names

    def require(self, columns: Columns) -> None:
        if missing := [
            name for name, kind in columns.items() if kind.required and not self.has(name)
        ]:
            raise self._missing(missing, self.names)

    def place(self, line: int) -> str:
        return f"{self.path} {'line' if self._layout else 'row'} {line}"

    def batches(
        self, columns: Columns, on_bad: OnBad = refuse, on_read: OnRead | None = None
    ) -> Iterator[Batch]:
        """The good rows in order, some thousands at a time, with the number of each as "line"."""
        with database() as db:
            yield from self._batches(db, columns, on_bad, on_read)

    def _batches(
        self, db: Database, columns: Columns, on_bad: OnBad, on_read: OnRead | None
    ) -> Iterator[Batch]:
        self.require(columns)
        raw = [(self._cell(name, kind), kind) for name, kind in columns.items()]
        mark = self._decimal_mark(columns)
        selected = ", ".join(f'v{at} AS "{name}"' for at, name in enumerate(columns))
        for source, parameters in self._sources(db, on_bad, on_read):
            # Plain numbers are by far the commonest, and much the quickest to plan and to read.
            for plain in (False,) if mark == "," else (True, False):
                query = cells.typed(source, raw, mark, plain)
                self._execute(db, f"CREATE OR REPLACE TEMP TABLE part AS {query}", parameters)
                bad = db.execute("SELECT line, fault FROM part WHERE fault NOT NULL").fetchall()
                if not bad:
                    break
            for line, fault in bad:
                at, _, cell = fault.strip().partition(":")
                name, kind = list(columns.items())[int(at)]
                found = cells.complaint(cell, kind, mark)
                on_bad(BadLine(self.place(line), "invalid", f"{name.strip()} {found}"))
            good = db.execute(f"SELECT {selected}, line FROM part WHERE fault IS NULL")
            batch: Batch = good.fetchnumpy()
            if len(batch["line"]):
                yield batch

    def _cell(self, name: str, kind: Kind) -> str:
        if (at := self.index(name)) is None:
            return "NULL"
        if at not in self._floats:
            return f"c{at}"
        # pandas writes a gap as NaN, and so makes floats of a column of whole ids.
        value = f"nullif(c{at}, 'nan')"
        return value if kind.numeric else f"regexp_replace({value}::VARCHAR, '[.]0$', '')"

    def _decimal_mark(self, columns: Columns) -> Mark:
        if self._layout is None:
            return "."
        indices = [self.index(name) for name, kind in columns.items() if kind.numeric]
        numbers = (row[at] for row in self._first_rows for at in indices if at is not None)
        return cells.decimal_mark(numbers, self._layout.delimiter)

    def _sources(
        self, db: Database, on_bad: OnBad, on_read: OnRead | None
    ) -> Iterator[tuple[str, list[object]]]:
        """Queries for the columns c0, c1… and `line` of the rows that are not blank."""
        names = [f"c{at}" for at in range(len(self.names))]
        if self._layout is None:
            yield from self._parquet_sources(db, names, on_read)
            return
        source = f"""SELECT * EXCLUDE ordinality, ordinality + ? AS line FROM read_csv(
                ?, auto_detect = false, header = false, delim = ?, quote = '"', escape = '"',
                new_line = '\\n', max_line_size = {4 * LINE_LENGTH}, buffer_size = 16000000,
                hive_partitioning = false, columns = {dict.fromkeys(names, "VARCHAR")}
            ) WITH ORDINALITY
            WHERE CASE WHEN c0 >= '!' AND c0 < '~' THEN true
                ELSE {cells.trimmed(f"concat({', '.join(names)})")} NOT NULL END"""
        with TemporaryDirectory(prefix="carousel-") as folder:
            part = Path(folder, "part.csv")
            for first, text in delimited.regular_blocks(self.path, self._layout, on_bad, on_read):
                write_scratch(part, text)
                yield source, [first - 1, only(part), self._layout.delimiter]

    def _parquet_sources(
        self, db: Database, names: list[str], on_read: OnRead | None
    ) -> Iterator[tuple[str, list[object]]]:
        file = only(self.path)
        query = (
            "SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata(?) ORDER BY 1"
        )
        groups = pairwise([0, *accumulate(rows for _, rows in self._execute(db, query, [file]))])
        source = f"""SELECT *, file_row_number + 1 AS line FROM read_parquet(
                ?, file_row_number = true, hive_partitioning = false, binary_as_string = true
            ) AS file({", ".join(names)}) WHERE file_row_number >= ? AND file_row_number < ?"""
        step = _PARQUET_CELLS // len(names)
        starts = [0]
        for first, end in groups:
            # A part of two large row groups would hold the pages of both in memory.
            if end - starts[-1] > step:
                starts += range(first if first > starts[-1] else first + step, end, step)
        for start, end in pairwise([*starts, 2**62]):
            yield source, [file, start, end]
            if on_read:
                on_read(self.path.stat().st_size // len(starts))

    def _parquet_names(self) -> list[str]:
        with database() as db:
            query = "DESCRIBE SELECT * FROM read_parquet(?, hive_partitioning = false)"
            found = self._execute(db, query, [only(self.path)])
        self._floats = {at for at, row in enumerate(found) if row[1] in ("FLOAT", "DOUBLE")}
        return [row[0] for row in found]

    def _execute(self, db: Database, query: str, parameters: list[object]) -> list[Any]:
        try:
            return db.execute(query, parameters).fetchall()
        except duckdb.OutOfMemoryException:
            raise CarouselError(f"There is not enough memory to read {self.path}.") from None
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise CarouselError(f"{self.path} cannot be read; is it cut off? {cause}") from None

    def _find_layout(self, expect: list[str], headless: Sequence[str]) -> delimited.Layout:
        lines = head(self.path)
        if not any(line.strip() for line in lines):
            raise CarouselError(f"{self.path} is empty.")
        keys = {spelling for name in expect for spelling in self._spellings(name)}
        layout = delimited.with_header(lines, keys)
        if layout is None and headless:
            layout = delimited.without_header(lines, headless)
        if layout is None:
            raise self._missing(expect, [next(line for line in lines if line.strip())])
        self._first_rows = delimited.first_rows(lines, layout)
        return layout

    def _spellings(self, name: str) -> list[str]:
        others = self._aliases.get(name, ())
        return [key(spelling) for spelling in (others if name in others else (name, *others))]

    def _missing(self, wanted: Sequence[str], found: Sequence[str]) -> CarouselError:
        header = ", ".join(found)
        header = header if len(header) <= 200 else header[:200] + "…"
        return CarouselError(
            f"{self.path} has no column {' or '.join(wanted)}. Its header reads {header!r}. "
            f"{self._advice or 'Rename or add the column.'}"
        )
