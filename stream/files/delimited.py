"""Where a delimited file's header is, and its lines made regular enough for a fast parser."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path

from stream.files.text import BLOCK, BadLine, Block, OnBad, OnRead, blocks

_DOUBLE_COLON = "\x1f"  # stands for "::", as parsers want one character
_DELIMITERS = ("\t", ";", ",", "|", _DOUBLE_COLON, " ")
_TITLE_LINES = 50
_CELL_LINES = 50  # how many lines one quoted cell may span


def key(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True, slots=True)
class Layout:
    """A delimited file's delimiter, column names and first line of data."""

    delimiter: str
    names: Sequence[str]
    start: int  # the number of the first line after the header
    header: str | None  # as it is written

    @property
    def double_colon(self) -> bool:
        return self.delimiter == _DOUBLE_COLON


def with_header(lines: Sequence[str], keys: Collection[str]) -> Layout | None:
    """The layout whose header is the line that names most of the columns, if any names one."""
    best, most = None, 0
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        for delimiter in _delimiters(line):
            names = _cells(line, delimiter)
            found = len({key(name) for name in names} & set(keys))
            score = found - (delimiter == " ")  # a title, too, has words between spaces
            if score > most:
                best, most = Layout(delimiter, names, number + 1, line), score
    return best


def without_header(lines: Sequence[str], names: Sequence[str]) -> Layout | None:
    """The layout of a file that starts with its data, if it has these columns at least."""
    sample = [line for line in lines[:_TITLE_LINES] if line.strip()]
    if len(names) == 1 and any(all(mark in line for line in sample) for mark in "\t;,"):
        return None  # not a bare list, but a table
    for delimiter in _DELIMITERS if len(names) > 1 else _DELIMITERS[:1]:
        rows = [_cells(line, delimiter) for line in sample]
        widths = sorted(map(len, rows))
        if not rows or (width := widths[len(widths) // 2]) < len(names):
            continue
        numeric = [bool(re.fullmatch(r"[\d.]*", row[0])) for row in rows]
        if len(rows) > 2 and not numeric[0] and all(numeric[1:]):
            return None  # it has a header after all, with other names
        return Layout(delimiter, [*names, *[""] * (width - len(names))], 1, None)
    return None


def first_rows(lines: Sequence[str], layout: Layout) -> list[list[str]]:
    rows = (_cells(line, layout.delimiter) for line in lines[layout.start - 1 :][:1000])
    return [row for row in rows if len(row) >= len(layout.names)]


def regular_blocks(
    path: Path, layout: Layout, on_bad: OnBad, on_read: OnRead | None
) -> Iterator[Block]:
    """The data as strict CSV with one record for each line of the file, so that a record's number
    gives its line. Where a line is blank, bad or the rest of a cell, its record is empty."""
    delimiter, width = layout.delimiter, len(layout.names)
    cell = rf'(?:"(?:[^"]|"")*+"|[^"{delimiter}]*+)'
    regular = re.compile(rf"(?=.){cell}(?:[{delimiter}]{cell}){{{width - 1}}}").fullmatch
    empty = delimiter.join(['""'] * width)
    # A query over many columns is slow to plan, so it is given more to do.
    source = blocks(path, on_bad, on_read, BLOCK * (3 if width > 30 else 1))
    for first, text in source:
        while _may_end_inside_cell(text) and (following := next(source, None)):
            text += following.text
        if layout.double_colon:
            text = text.replace("::", _DOUBLE_COLON)
        lines = text.split("\n")[max(layout.start - first, 0) : -1]
        first = max(first, layout.start)
        if '"' in text or width == 1:
            odd = [at for at, match in enumerate(map(regular, lines)) if not match]
        else:
            counts = map(str.count, lines, repeat(delimiter))
            odd = [at for at, count in enumerate(counts) if count != width - 1]
        for at in odd:
            if lines[at] is empty:
                continue
            try:
                record, span = _mend(lines, at, layout)
            except ValueError as error:
                on_bad(BadLine(f"{path} line {first + at}", "malformed", str(error)))
                record, span = None, 1
            lines[at : at + span] = [record or empty, *[empty] * (span - 1)]
        if layout.header in lines:  # files that were joined end to end
            lines = [empty if line == layout.header else line for line in lines]
        if lines:
            yield Block(first, "\n".join(lines) + "\n")


def _mend(lines: list[str], at: int, layout: Layout) -> tuple[str | None, int]:
    """The record that starts on an irregular line, and how many lines it spans."""
    following = (line.strip(" ") + "\n" for line in lines[at : at + _CELL_LINES])
    reader = csv.reader(following, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        raise ValueError("a quoted cell does not end properly; is the line cut off?") from None
    if not any(cell.strip() for cell in cells):
        return None, reader.line_num
    width = len(layout.names)
    if any(layout.names[len(cells) :]) or any(cell.strip() for cell in cells[width:]):
        raise ValueError(f"the table has {width} columns, but this row has {len(cells)}")
    quoted = (
        '"' + cell.replace('"', '""') + '"' for cell in islice([*cells, *[""] * width], width)
    )
    return layout.delimiter.join(quoted), reader.line_num


def _may_end_inside_cell(text: str) -> bool:
    """Whether the block's last quotes leave a cell open, a few lines before its end."""
    if text.count('"') % 2 == 0:
        return False
    return any(line.count('"') % 2 for line in text.rsplit("\n", _CELL_LINES)[1:])


def _delimiters(line: str) -> list[str]:
    present = line.replace("::", _DOUBLE_COLON)
    return [",", *(delimiter for delimiter in _DELIMITERS if delimiter in present)]


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == _DOUBLE_COLON:
        line = line.replace("::", _DOUBLE_COLON)
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        cells = []
    return [cell.strip() for cell in cells] or [""]
