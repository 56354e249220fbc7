"""Reads a text file in blocks of lines, whatever its compression, encoding and line ends."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from stream.errors import CarouselError

LINE_LENGTH = 2_000_000  # the longest line that is read, in characters
BLOCK = 8_000_000

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\xfd7zXZ\x00": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"Obj\x01": "an Avro file",
    b"ARROW1": "an Arrow file",
}
# A byte that cannot be decoded becomes a lone surrogate. Excel in the West writes such bytes.
_UNDECODED = re.compile("[\udc80-\udcff]")
_AS_WINDOWS = {0xDC00 + n: bytes([n]).decode("cp1252", "replace") for n in range(128, 256)}
_OTHER_SCRIPT = re.compile("[\udca1-\udcff]{4}|[\udcc0-\udcff]{3}")  # no Western word has these


class BadLine(NamedTuple):
    """A line that cannot be used."""

    place: str  # such as "users.csv line 14"
    reason: str  # one of a few fixed words
    detail: str


OnBad = Callable[[BadLine], None]
OnRead = Callable[[int], None]  # told how many more bytes of the file have been read


def refuse(bad: BadLine) -> None:
    """Stop at a bad line. It is the `OnBad` of a caller that does not count them."""
    stop = "" if bad.detail.endswith("?") else "."
    advice = "" if " --" in bad.detail else " Fix the line or remove it."  # unless a flag mends it
    raise CarouselError(f"{bad.place}: {bad.detail}{stop}{advice}")


def ignore(_: object) -> None:
    """Do nothing, in place of a callback."""


class Block(NamedTuple):
    """A run of a file's lines."""

    first: int  # the number of its first line, from 1
    lines: list[str]


class TextFile:
    """Reads a file as text, any number of times. `head` is its start."""

    def __init__(self, path: Path, encoding: str | None, warn: Callable[[str], None]) -> None:
        self.path = path
        self._encoding = encoding
        self._warn = warn
        with self.open() as (reader, content):
            self.head = reader.read(200_000).translate(_AS_WINDOWS)
        if content.damage and not self.head:
            raise CarouselError(f"{path} is cut off or damaged ({content.damage}).")

    @contextmanager
    def open(self) -> Iterator[tuple[io.TextIOWrapper, "_Content"]]:
        with self.path.open("rb") as file:
            buffered = io.BufferedReader(content := _Content(file), 1 << 16)
            start = buffered.peek(8)[:8]
            if kinds := [kind for magic, kind in _FOREIGN.items() if start.startswith(magic)]:
                raise CarouselError(f"{self.path} is {kinds[0]}. Save it as CSV or Parquet.")
            encoding = self._encoding or json.detect_encoding(start)  # which of the UTFs
            try:
                yield io.TextIOWrapper(buffered, encoding, "surrogateescape"), content
            except UnicodeError as error:
                raise self._undecodable(f"{self.path} is not {encoding} ({error})") from None

    def blocks(self, on_bad: OnBad, on_read: OnRead, size: int = 0) -> Iterator[Block]:
        """Yield the lines, about `size` characters at a time. A bad line is left empty."""
        first, position = 1, 0
        with self.open() as (reader, content):
            while text := reader.read(size or BLOCK):
                text += reader.readline(LINE_LENGTH + 1)
                text += _rest_of_cell(reader, text.count('"')) if text.endswith("\n") else ""
                *lines, unended = self.decoded(text, first).split("\n")
                if len(unended) > LINE_LENGTH:
                    while (rest := reader.readline(LINE_LENGTH)) and not rest.endswith("\n"):
                        pass
                lines += [unended] * bool(unended and not content.damage)
                while len(longest := max(lines, key=len, default="")) > LINE_LENGTH:
                    at = lines.index(longest)
                    detail = f"it is past the limit of {LINE_LENGTH:,} characters"
                    on_bad(BadLine(f"{self.path} line {first + at}", "oversized", detail))
                    lines[at] = ""
                yield Block(first, lines)
                on_read(content.file.tell() - position)
                first, position = first + len(lines), content.file.tell()
        if content.damage:
            detail = f"the compressed file is cut off or damaged from here on ({content.damage})"
            on_bad(BadLine(f"{self.path} line {first}", "cut_off", detail))

    def decoded(self, text: str, first: int) -> str:
        """Return text that starts on line `first`, with its undecoded bytes as Windows-1252."""
        if text.isascii() or not (found := _UNDECODED.search(text)):
            return text.replace("\ufeff", "")  # which also stands inside files that were joined
        other = found if self._encoding else _OTHER_SCRIPT.search(text)
        at = (other or found).start()
        line = first + text.count("\n", 0, at)
        cause = f"{self.path} line {line} is not {self._encoding or 'UTF-8'}"
        if other:
            raise self._undecodable(cause)
        word = re.split(r'[\s,;|"]', text[at : at + 20])[0].translate(_AS_WINDOWS)
        self._warn(
            f"{cause}, so it is read as Windows-1252: {word!r}. If that is wrong, give --encoding."
        )
        self._warn = ignore
        return text.translate(_AS_WINDOWS).replace("\ufeff", "")

    def _undecodable(self, cause: str) -> CarouselError:
        return CarouselError(
            f"{cause}. Name its encoding, as in --encoding cp1251, or save it as UTF-8."
        )


def _rest_of_cell(reader: io.TextIOWrapper, quotes: int) -> str:
    """Read the lines that close an open quote, so that no block ends inside a quoted cell."""
    lines, length = [], 0
    while quotes % 2 and length <= LINE_LENGTH and (line := reader.readline(LINE_LENGTH + 1)):
        lines.append(line)
        quotes, length = quotes + line.count('"'), length + len(line)
    return "".join(lines)


class _Content(io.RawIOBase):
    """A file's bytes, which end where its compression is damaged so that those before are kept."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.file, self.damage = file, ""
        self._source: Any = file
        self._errors: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile)
        if file.peek(4).startswith(b"\x1f\x8b"):
            self._source = gzip.GzipFile(fileobj=file)
        elif file.peek(4).startswith(b"\x28\xb5\x2f\xfd"):  # DuckDB would not see a cut-off one
            zstd = import_module(_ZSTD)
            self._source, self._errors = zstd.open(file), (EOFError, zstd.ZstdError)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.damage else int(self._source.readinto1(buffer))
        except self._errors as error:
            self.damage = str(error)
            return 0
