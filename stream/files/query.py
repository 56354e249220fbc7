"""Runs the user's own `--query`, and keeps its result as a Parquet file."""

import re
import shutil
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp

import duckdb

from stream.errors import CarouselError
from stream.files.database import database, file_literal, literal, scratch_file
from stream.files.delimited import escape_stray_quotes
from stream.files.parquet import ParquetFile, is_parquet
from stream.files.records import is_json
from stream.files.text import TextFile, ignore, refuse

_SINGLE_QUOTED = re.compile(r"(^|[,;|\t])'[^'\n]*'([,;|\t]|$)", re.M)
_JSON = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"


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
            reader, originals = _reader(files, open_text, copies) if files else ("", {})
            try:
                if reader:
                    db.execute(f"CREATE VIEW input AS FROM {reader}")
                _save(db.sql(query), folder / "result")
            except duckdb.Error as error:
                raise type(error)(_explained(str(error), originals)) from None
        super().__init__(folder / "result")
        self.path = Path("--query")


def _save(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    # Parquet has no 128-bit integers, and would round such ids.
    cells = (
        f'#{at}{"::VARCHAR" * ("hugeint" in kind.id)} AS "{name.replace(chr(34), "")}"'
        for at, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1)
    )
    rows.select(", ".join(cells)).write_parquet(str(path))


def _explained(message: str, originals: Mapping[str, Path]) -> str:
    """Return DuckDB's message with the user's names for the copies of their CSV files."""
    for copy, original in originals.items():
        message = message.replace(copy.strip("'"), str(original))
    if originals and "not found in FROM clause" in message:
        return message.partition("\n\n")[0] + (
            "\nIf the file has that column, remove any title above its header, and mend any row "
            "with too many cells or an open quote."
        )
    return message


def _reader(
    files: Sequence[Path], open_text: Callable[[Path], TextFile], copies: ExitStack
) -> tuple[str, dict[str, Path]]:
    """Return the SQL that reads the files, and the original of each CSV file that is copied."""
    originals = {}
    names = [*map(file_literal, files)]
    if is_parquet(files[0]):
        function, options = "read_parquet", ""
    elif is_json(first := open_text(files[0])):
        function, options = "read_json", f", {_JSON}"
    else:
        function, options = "read_csv", ", all_varchar = true"
        # If its first rows have no quote, DuckDB would keep those of later cells as text.
        options += """, quote = '"'""" * (not _SINGLE_QUOTED.search(first.head))
        for at, file in enumerate(files):
            partitions = (part for part in file.parent.parts if "=" in part)  # Hive's
            names[at] = copies.enter_context(scratch_file(_plain_csv(open_text(file)), *partitions))
            originals[names[at]] = file
    options = f"union_by_name = true, hive_types_autocast = false{options}"
    return f"{function}([{', '.join(names)}], {options})", originals


def _plain_csv(text: TextFile) -> Iterator[bytes]:
    """Yield CSV as DuckDB needs it: in UTF-8, with one kind of line end and blank rows empty."""
    tabs = text.head.partition("\n")[0].count("\t")
    for block in text.blocks(refuse, ignore):
        lines = [line if line.strip(",;\t ") else "" for line in block.lines]
        lines = escape_stray_quotes(lines, tabs) if tabs else lines
        yield "\n".join([*lines, ""]).encode()
