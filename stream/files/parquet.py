"""Reads Parquet files as tables."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

from stream.files.database import Database, database, file_literal
from stream.files.text import OnBad, OnRead

_CELLS = 4_000_000  # read at a time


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
            found = db.sql(f"FROM read_parquet({file_literal(path)}, hive_partitioning = false)")
            self.names, self._types = found.columns, [kind.id for kind in found.types]

    def parts(self, db: Database, on_bad: OnBad, on_read: OnRead) -> Iterator[str]:
        file, names = file_literal(self._file), [f"c{at}" for at in range(len(self.names))]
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
