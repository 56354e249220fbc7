"""A text file as blocks of whole lines, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from stream.errors import CarouselError

LINE_LENGTH = 2_000_000  # the longest line that is read, in characters
BLOCK = 8_000_000

_GZIP = b"\x1f\x8b"
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ\x00": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}


class BadLine(NamedTuple):
    """A line that cannot be used."""

    place: str  # such as "users.csv line 14"
    reason: str  # one of a few fixed words
    detail: str


OnBad = Callable[[BadLine], None]
OnRead = Callable[[int], None]  # told how many more bytes of the file have been read


def refuse(bad: BadLine) -> None:
    """What becomes of a bad line unless the caller would rather count it."""
    raise CarouselError(f"{bad.place}: {bad.detail}. Fix the line or remove it.")


class Block(NamedTuple):
    """A run of a file's lines."""

    first: int  # the number of its first line, from 1
    text: str  # whole lines, each ending in "\n"


def blocks(
    path: Path, on_bad: OnBad = refuse, on_read: OnRead | None = None, size: int = BLOCK
) -> Iterator[Block]:
    """The file's lines, about `size` characters at a time."""
    with path.open("rb") as file:
        content = _Content(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file)
        buffered = io.BufferedReader(content, 1 << 16)
        encoding = _encoding(path, buffered.peek(8))
        reader = io.TextIOWrapper(buffered, encoding, "carousel-windows")
        first, position = 1, 0
        while text := reader.read(size):
            text += reader.readline(LINE_LENGTH)
            if not text.endswith("\n"):
                whole, last = text[: text.rfind("\n") + 1], text[text.rfind("\n") + 1 :]
                if len(last) >= LINE_LENGTH:
                    line = first + whole.count("\n")
                    detail = f"it is past the limit of {LINE_LENGTH:,} characters"
                    on_bad(BadLine(f"{path} line {line}", "oversized", detail))
                    while (rest := reader.readline(LINE_LENGTH)) and not rest.endswith("\n"):
                        pass
                    last = ""
                text = whole if content.damage else f"{whole}{last}\n"
            if text:
                yield Block(first, text)
            first += text.count("\n")
            if on_read:
                on_read(file.tell() - position)
                position = file.tell()
        if content.damage:
            detail = f"the gzip file is cut off or damaged from here on ({content.damage})"
            on_bad(BadLine(f"{path} line {first}", "cut_off", detail))


def head(path: Path) -> list[str]:
    """The first lines, from which to tell what kind of file it is."""
    if path.exists() and not path.is_file():
        raise CarouselError(f"{path} is not a regular file. Save the data to a file first.")
    faults: list[BadLine] = []
    text = next(blocks(path, faults.append, size=200_000), Block(1, "")).text
    if faults and not text.strip():
        refuse(faults[0])
    return text.split("\n")[:-1]


class _Content(io.RawIOBase):
    """A file's bytes, which end where a gzip file is damaged so that the lines before are kept."""

    def __init__(self, source: gzip.GzipFile | io.BufferedReader) -> None:
        self._source = source
        self.damage = ""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.damage else self._source.readinto1(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.damage = str(error)
            return 0


def _encoding(path: Path, start: bytes) -> str:
    for magic, kind in _FOREIGN.items():
        if start.startswith(magic):
            raise CarouselError(f"{path} is {kind}. Save it as CSV, plain or gzipped, or Parquet.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(start.find(0), "utf-8-sig")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not Unicode are what Excel writes on Western Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("carousel-windows", _as_windows)
