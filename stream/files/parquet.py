"""Parquet files, and the result of a user's own query, which is kept as one."""

import re
import shutil
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import mkdtemp

import duckdb

from stream.errors import CarouselError
from stream.files.database import Database, database, literal, only, scratch
from stream.files.delimited import escape_stray_quotes
from stream.files.records import is_json
from stream.files.text import OnBad, OnRead, TextFile, ignore, refuse

_CELLS = 4_000_000  # read at a time
_SINGLE_QUOTED = re.compile(r"(^|[,;|\t])'[^'\n]*'([,;|\t]|$)", re.M)
_JSON = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


class ParquetFile:
    """Reads a Parquet file in parts. Lists and structs are given as JSON."""

    unit = "row"
    delimiter = ""

    def __init__(self, path: Path) -> None:
        self.path = self._file = path
        with database(f"{path} cannot be read; is it cut off?") as db:
            found = db.sql(f"FROM read_parquet({only(path)}, hive_partitioning = false)")
            self.names, self._types = found.columns, [kind.id for kind in found.types]

    def parts(self, db: Database, on_bad: OnBad, on_read: OnRead) -> Iterator[str]:
        file, names = only(self._file), [f"c{at}" for at in range(len(self.names))]
        forms = dict.fromkeys(("list", "array", "struct", "map"), "to_json({})::VARCHAR")
        forms |= dict.fromkeys(("float", "double"), "nullif({}, 'nan')")  # a gap, from pandas
        cells = (forms.get(t, "{}").format(c) + f" AS {c}" for c, t in zip(names, self._types))  # noqa: B905
        source = f"""SELECT {", ".join(cells)}, file_row_number + 1 AS line FROM read_parquet(
            {file}, file_row_number = true, hive_partitioning = false) AS f({", ".join(names)})"""
        query = f"SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata({file})"
        sizes = [rows for _, rows in sorted(db.sql(query).fetchall())]
        step = _CELLS // sum(30 if kind == "list" else 1 for kind in self._types)
        starts = [0]
        for first, end in pairwise([0, *accumulate(sizes)]):
            # A part of two large row groups would hold the pages of both in memory.
            if end - starts[-1] > step:
                starts += range(first if first > starts[-1] else first + step, end, step)
        for start, end in pairwise([*starts, 2**62]):
            yield f"{source} WHERE file_row_number >= {start} AND file_row_number < {end}"
            on_read(self._file.stat().st_size // len(starts))


class QueryResult(ParquetFile):
    """The rows of a DuckDB query, in which the table `input` holds those of the files."""

    def __init__(
        self, query: str, files: Sequence[Path], open_text: Callable[[Path], TextFile]
    ) -> None:
        folder = Path(mkdtemp(prefix="carousel-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with ExitStack() as copies, database("--query failed.", own=True) as db:
            kinds = [statement.type for statement in db.extract_statements(query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise CarouselError("--query takes one SELECT, such as SELECT * FROM input.")
            db.execute(f"SET temp_directory = {literal(str(folder))}")
            if files:
                db.execute(f"CREATE VIEW input AS FROM {_reader(files, open_text, copies)}")
            rows = db.sql(query)
            # Parquet has no 128-bit integers, and would round such ids.
            cells = (
                f'#{at}{"::VARCHAR" * ("hugeint" in kind.id)} AS "{name.replace(chr(34), "")}"'
                for at, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1)
            )
            rows.select(", ".join(cells)).write_parquet(str(folder / "result"))
        super().__init__(folder / "result")
        self.path = Path("--query")


def _reader(files: Sequence[Path], open_text: Callable[[Path], TextFile], copies: ExitStack) -> str:
    """Return the SQL that reads the files. CSV is read from copies, in folders of like names."""
    names = [*map(only, files)]
    if is_parquet(files[0]):
        function, options = "read_parquet", ""
    elif is_json(first := open_text(files[0])):
        function, options = "read_json", f", {_JSON}"
    else:
        function, options = "read_csv", ", all_varchar = true"
        # If its first rows have no quote, DuckDB would keep those of later cells as text.
        options += """, quote = '"'""" * (not _SINGLE_QUOTED.search(first.head))
        for at, file in enumerate(files):
            partitions = (part for part in file.parent.parts if "=" in part)
            names[at] = copies.enter_context(scratch(_plain_csv(open_text(file)), *partitions))
    listed = ", ".join(names)
    return f"{function}([{listed}], union_by_name = true, hive_types_autocast = false{options})"


def _plain_csv(text: TextFile) -> Iterator[bytes]:
    """Yield CSV as DuckDB needs it: in UTF-8, with one kind of line end and blank rows empty."""
    tabs = text.head.partition("\n")[0].count("\t")
    for block in text.blocks(refuse, ignore):
        lines = [line if line.strip(",;\t ") else "" for line in block.lines]
        lines = escape_stray_quotes(lines, tabs) if tabs else lines
        yield "\n".join([*lines, ""]).encode()
