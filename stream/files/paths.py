"""Finds the files that a path stands for, and the columns that their folders' names give."""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from stream.errors import CarouselError

Paths = Path | str | Iterable[Path]

_NOT_DATA = re.compile(r"[._].*|.*(\.crc|_\$folder\$|manifest)")  # such as Spark's _SUCCESS


def find_files(paths: Paths) -> list[Path]:
    """Return the files of these files, folders and globs, each once."""
    given = [Path(paths)] if isinstance(paths, Path | str) else paths
    files = [file for path in given for file in _expand(path)]
    files = [file for file in files if file.name != "_SUCCESS"] or files  # from the shell's glob
    return list({file.resolve(): file for file in files}.values())


def partitions(path: Path) -> dict[str, str | None]:
    """Return the Hive partitions of a file such as `log/variant=a/part-0.parquet`."""
    pairs = (part.partition("=") for part in path.parent.parts if "=" in part)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, _, value in pairs
    }


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.exists() and not path.is_dir():
        raise CarouselError(f"{path} is not a regular file. Save the data to a file first.")
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    roots = (match for match in matches if match == path or not _NOT_DATA.fullmatch(match.name))
    if not (files := sorted(file for root in roots for file in _files_below(root))):
        raise CarouselError(f"{path} {'holds no file' if path.exists() else 'does not exist'}.")
    return [file for file in files if file.stat().st_size] or files[:1]


def _files_below(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif (path / "_delta_log").is_dir() or (path / ".hoodie").is_dir():
        raise CarouselError(
            f"{path} is a Delta or Hudi table, whose folder also keeps deleted rows. "
            "Export it to plain Parquet."
        )
    elif path.is_dir():
        for child in path.iterdir():
            if not _NOT_DATA.fullmatch(child.name):
                yield from _files_below(child)
