"""One partition's entries by request id, on local disk, in memory that does not grow with them.

It is a temporary SQLite file, which is gone with the process and rebuilt from the changelog.
Entries are appended in time order, and expire from the front. One B-tree over a day of random
keys would cost a page write for each, so the keys go into *generations* of an eighth of the
horizon, of which only the newest is written to. A Bloom filter says which ones to search.
"""

import sqlite3
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import numpy as np

from stream.batch import Ints
from stream.errors import CarouselError

_GENERATIONS = 16  # one for each bit of a filter cell
_CELL_BITS = 21
_KEY_BITS = 59  # of a request id's hash; the generation goes above them
_MOST_EXPIRED = 50_000  # at a time
_SCHEMA = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE;
    PRAGMA cache_size = -6000; PRAGMA secure_delete = OFF;
    CREATE TABLE entries (row INTEGER PRIMARY KEY, time REAL, unmatched TEXT, value BLOB);
    CREATE TABLE users (row INTEGER, user INTEGER, PRIMARY KEY (row, user)) WITHOUT ROWID;
    CREATE TABLE keys (key INTEGER PRIMARY KEY, row INTEGER);
"""
_LOOK_UP = """
    SELECT wanted.key, row, entries.value FROM json_each(?) AS wanted
    CROSS JOIN keys ON keys.key = wanted.value CROSS JOIN entries USING (row)
"""


class Stored(NamedTuple):
    """An entry as bytes, with what the index must know of it."""

    request_id: str
    has_unmatched_clicks: bool  # which are dead-lettered when it expires
    value: bytes
    user_ids: Sequence[str] = ()


class _Generation(NamedTuple):
    """The keys of the entries from one time and row on."""

    number: int
    time: float
    row: int


class Index:
    """Finds the latest entry of each request id."""

    def __init__(self, horizon: float, hashes_of: Callable[[str], list[int]]) -> None:
        self._hashes_of = hashes_of  # a user id
        self._span = horizon / 8
        self._filter = np.zeros(2**_CELL_BITS, np.uint16)
        self._generations: deque[_Generation] = deque()
        self._first_row = self._next_row = 0
        self._time = 0.0
        self._db = sqlite3.connect("")
        with self._transaction():
            self._db.executescript(_SCHEMA)

    def __len__(self) -> int:
        """Count the entries, those that a later one has replaced included."""
        return self._next_row - self._first_row

    @property
    def size(self) -> int:
        """The file's bytes."""
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._db.execute(query).fetchone()[0])

    @property
    def oldest(self) -> float | None:
        """The time of the first entry."""
        found = self._db.execute("SELECT time FROM entries ORDER BY row LIMIT 1").fetchone()
        return float(found[0]) if found else None

    def put(self, entries: Sequence[Stored], time: float) -> None:
        if not entries:
            return
        self._time = time = max(time, self._time)
        number, keys = self._generation(time), _keys([entry.request_id for entry in entries])
        for cells in _cells(keys):
            self._filter[cells] |= np.uint16(1 << number)
        rows = range(self._next_row, self._next_row + len(entries))
        with self._transaction():
            self._db.executemany(
                "INSERT INTO entries VALUES (?, ?, ?, ?)",
                [
                    (row, time, request_id if unmatched else None, value)
                    for row, (request_id, unmatched, value, _) in zip(rows, entries, strict=True)
                ],
            )
            self._db.executemany(
                "INSERT OR IGNORE INTO users VALUES (?, ?)",
                [
                    (row, user)
                    for row, entry in zip(rows, entries, strict=True)
                    for user_id in entry.user_ids
                    for user in self._hashes_of(user_id)
                ],
            )
            pairs = zip((keys | number << _KEY_BITS).tolist(), rows, strict=True)
            self._db.executemany("INSERT OR REPLACE INTO keys VALUES (?, ?)", pairs)
        self._next_row = rows.stop

    def get(self, request_ids: Sequence[str]) -> dict[str, bytes]:
        return {name: value for name, (_, value) in self._latest(request_ids).items()}

    def expire(self, before: float) -> tuple[list[bytes], tuple[float, float] | None]:
        """Drop some of the entries put before a time.

        Return those with unmatched clicks that nothing has replaced, and the first and last time
        dropped.
        """
        oldest = "SELECT row, time, unmatched FROM entries ORDER BY row LIMIT ?"
        unmatched, last = {}, self._first_row - 1
        span: tuple[float, float] | None = None
        with self._transaction():
            for row, time, request_id in self._db.execute(oldest, [_MOST_EXPIRED]):
                if time >= before:
                    break
                last, span = row, (span[0] if span else time, time)
                if request_id is not None:
                    unmatched[request_id] = row
            if span is None:
                return [], None
            latest = self._latest(list(unmatched))
            self._db.execute("DELETE FROM entries WHERE row <= ?", [last])
            self._db.execute("DELETE FROM users WHERE row <= ?", [last])
            self._first_row = last + 1
            while len(self._generations) > 1 and self._generations[1].row <= self._first_row:
                self._drop(self._generations.popleft().number)
        return [value for name, (row, value) in latest.items() if row == unmatched[name]], span

    def rewrite(self, users: Collection[int], change: Callable[[bytes], bytes]) -> None:
        """Change every entry of the users with these hashes, leaving none of its old bytes."""
        wanted = msgspec.json.encode(list(users)).decode()
        query = "SELECT DISTINCT row FROM users WHERE user IN (SELECT value FROM json_each(?))"
        self._db.execute("PRAGMA secure_delete = ON")
        with self._transaction():
            for (row,) in self._db.execute(query, [wanted]).fetchall():
                (value,) = self._db.execute(
                    "SELECT value FROM entries WHERE row = ?", [row]
                ).fetchone()
                self._db.execute("UPDATE entries SET value = ? WHERE row = ?", [change(value), row])
        self._db.execute("PRAGMA secure_delete = OFF")

    def close(self) -> None:
        self._db.close()

    def _latest(self, request_ids: Sequence[str]) -> dict[str, tuple[int, bytes]]:
        keys = _keys(request_ids)
        first, second = (self._filter[cells] for cells in _cells(keys))
        places, numbers = np.nonzero((first & second)[:, None] >> np.arange(_GENERATIONS) & 1)
        wanted = msgspec.json.encode((keys[places] | numbers << _KEY_BITS).tolist()).decode()
        found: dict[str, tuple[int, bytes]] = {}
        with self._transaction():
            for at, row, value in self._db.execute(_LOOK_UP, [wanted]):
                name = request_ids[places[at]]
                if name not in found or row > found[name][0]:
                    found[name] = row, value
        return found

    def _generation(self, time: float) -> int:
        generations = self._generations
        if not generations:
            generations.append(_Generation(0, time, self._next_row))
        elif time >= generations[-1].time + self._span and len(generations) < _GENERATIONS:
            number = (generations[-1].number + 1) % _GENERATIONS
            generations.append(_Generation(number, time, self._next_row))
        return generations[-1].number

    def _drop(self, number: int) -> None:
        bounds = [number << _KEY_BITS, (number + 1 << _KEY_BITS) - 1]
        self._db.execute("DELETE FROM keys WHERE key BETWEEN ? AND ?", bounds)
        self._filter &= ~np.uint16(1 << number)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            yield
            self._db.commit()
        except sqlite3.OperationalError as error:
            raise CarouselError(
                f"Could not keep the join's index on disk: {error}. Nothing is lost: set TMPDIR "
                "to a folder with room, and start again."
            ) from None


def _keys(request_ids: Sequence[str]) -> Ints:
    """Hash request ids. Python's own hash will do, as the file never outlives the process."""
    hashes = np.fromiter(map(hash, request_ids), np.int64, len(request_ids))
    keys: Ints = hashes & (2**_KEY_BITS - 1)
    return keys


def _cells(keys: Ints) -> tuple[Ints, Ints]:
    return keys & (2**_CELL_BITS - 1), keys >> _CELL_BITS & (2**_CELL_BITS - 1)
