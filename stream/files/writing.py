"""Writes files whole or not at all, and CSV in which a spreadsheet runs nothing."""

import csv
import gzip
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase, TextIOWrapper
from pathlib import Path

from stream.errors import CarouselError

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-+=@]|\t)")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before the work starts, outputs that have no folder or would overwrite each other."""
    taken = dict.fromkeys(map(_identity, inputs), "the input")
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise CarouselError(f"{path} cannot be written: there is no folder {path.parent}.")
        if other := taken.get(_identity(path)):
            raise CarouselError(
                f"{path} is named twice, and would overwrite {other}. Write to another file."
            )
        taken[_identity(path)] = "another output"


def _identity(path: Path) -> Path | tuple[int, int]:
    """Return what is equal for two names of one file, hard links included."""
    return (path.stat().st_dev, path.stat().st_ino) if path.is_file() else path.resolve()


@contextmanager
def new_file(path: Path, *, compress: bool = True) -> Iterator[BufferedIOBase]:
    """Open a file that takes its name only once it is whole on disk. A .gz name is gzipped."""
    check_outputs([path])
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        partial = path
    else:
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if compress and path.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    yield packed
            else:
                yield file
            if partial != path:
                file.flush()
                os.fsync(file.fileno())
        if partial != path:
            partial.replace(path)
            _sync_folder(path.parent)
    except OSError as error:
        if error.filename in (None, str(partial)):
            raise CarouselError(f"{path} cannot be written: {error.strerror}.") from None
        raise
    finally:
        if partial != path:
            partial.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Make a new name in the folder outlive a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def printable(text: str) -> str:
    """Return the text with escapes, so that an id cannot move a terminal's cursor."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula."""
    cell = cell.replace("\r", "\n")  # which `csv` quotes, where a bare return would start a row
    return "'" + cell if _FORMULA.match(cell) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with new_file(path) as file:
        text = TextIOWrapper(file, "utf-8", newline="")  # type: ignore[type-var]
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
        text.detach()
