"""Opens the scratch DuckDB database that parses and checks tables, one part at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from stream.errors import CarouselError

Database = duckdb.DuckDBPyConnection

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # or it would make one in the working folder
    "threads": 1,  # more would each need memory, and the parts are small
}
# Prefetching reads a whole row group, which in a file from pandas is a million rows.
_SESSION = """SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET binary_as_string = true;
    SET disable_parquet_prefetching = true; SET enable_external_file_cache = false"""


@contextmanager
def database(failure: str = "The data cannot be read.", *, own: bool = False) -> Iterator[Database]:
    """Connect, for temporary tables only unless the database is to be one's `own`.

    An error of DuckDB's becomes a message that starts with `failure`.
    """
    with closing(duckdb.connect(config=_CONFIG) if own else _shared().cursor()) as connection:
        try:
            yield connection.execute(_SESSION)
        except duckdb.OutOfMemoryException:
            raise CarouselError(f"{failure} There is not enough memory.") from None
        except duckdb.Error as error:
            raise CarouselError(f"{failure} " + str(error).split("\n\n")[0][:1000]) from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # Ctrl-C during a query
                raise KeyboardInterrupt from None
            raise


@cache
def _shared() -> Database:
    """Return the process's database, as opening one takes longer than reading a small file."""
    return duckdb.connect(config=_CONFIG)


def literal(text: str | None) -> str:
    """Return the text as an SQL constant."""
    return "NULL::VARCHAR" if text is None else "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Return the SQL constant for a file pattern that matches this one local file."""
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path.absolute())))


@contextmanager
def scratch_file(contents: Iterable[bytes], *subfolders: str) -> Iterator[str]:
    """Write a temporary file for DuckDB to read, and yield its name as an SQL constant."""
    with TemporaryDirectory(prefix="carousel-") as folder:
        path = Path(folder, *subfolders, "part")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(contents)
        except OSError as error:
            raise CarouselError(
                f"Could not write in {folder}: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        yield file_literal(path)
