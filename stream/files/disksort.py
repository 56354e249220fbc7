"""Sorts more records than fit in memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from stream.errors import CarouselError

Key = str | float

_CACHE_KB = 64_000


class DiskSort:
    """Records of three keys and some bytes. Those with equal keys keep their order.

    SQLite does the sorting because it takes rows from Python quickly, which DuckDB does not.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.count = 0

    def extend(self, records: Iterable[tuple[Key, Key, Key, bytes]]) -> None:
        insert = "INSERT INTO records VALUES (?, ?, ?, ?)"
        self.count += self._connection.executemany(insert, records).rowcount

    def __iter__(self) -> Iterator[bytes]:
        query = "SELECT value FROM records ORDER BY a, b, c, rowid"
        return (value for (value,) in self._connection.execute(query))


@contextmanager
def disk_sort() -> Iterator[DiskSort]:
    with closing(sqlite3.connect("")) as connection:  # a temporary file, gone even after a crash
        try:
            connection.executescript(
                f"""PRAGMA page_size = 16384; PRAGMA cache_size = -{_CACHE_KB};
                PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE;
                CREATE TABLE records (a, b, c, value)"""
            )
            yield DiskSort(connection)
        except sqlite3.OperationalError as error:
            raise CarouselError(
                f"Could not sort on disk: {error}. Set TMPDIR to a folder with room."
            ) from None
