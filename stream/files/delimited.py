"""Reads CSV and the like. The header is found by its names, and DuckDB parses the rest."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, pairwise

from stream.files.database import Database, literal, scratch_file
from stream.files.names import key
from stream.files.text import BLOCK, LINE_LENGTH, BadLine, OnBad, OnRead, TextFile, ignore

_DELIMITERS = (",", "\t", ";", "|", "::", " ")
_TITLE_LINES = 50
_ROWS_IN_A_CELL = 50  # past so many lines that look like rows, a quote has been left open
_QUOTED = re.compile(r' *"([^"]|""|\\")*" *')
_TOTALS = re.compile(r'[\s,;|"]*((grand |sub)?totals?|sum|summe|gesamt):?"? *([,;|\t]|$)', re.I)
_ID_HEADING = re.compile(r"sku|asin|isbn|ean|(item|product|article|movie|content)?(ids?|code)?s?")


class DelimitedFile:
    """Reads a CSV file in parts.

    The header is the line that has most of `keys`. Without one, the columns are `headless`.
    """

    unit = "line"

    def __init__(
        self,
        text: TextFile,
        keys: Collection[str],
        headless: Sequence[str],
        warn: Callable[[str], None],
    ) -> None:
        self.path, self._text, self._warn = text.path, text, warn
        self.names: list[str] = []  # stays empty if no header is found
        self.delimiter, self._header, self._start = ",", "", 1
        lines, most = text.head.replace("\ufeff", "").split("\n")[:_TITLE_LINES], 0
        for number, line in enumerate(lines, 1):
            for delimiter in _DELIMITERS:
                names = _cells(line, delimiter)
                # A title, too, has words between spaces.
                if (found := len({*map(key, names)} & {*keys}) - (delimiter == " ")) > most:
                    self.names, self.delimiter, most = names, delimiter, found
                    self._header, self._start = line, number + 1
        if not most and lines[0].startswith("```"):  # copied with its code fence
            self._start = 2
        rows = [line for line in lines[self._start - 1 :] if line.strip()]
        if most and not self.names[-1]:  # a trailing separator, which the rows may lack
            width = min((len(_cells(row, self.delimiter)) for row in rows), default=0)
            while len(self.names) > width and not self.names[-1]:
                self.names.pop()
        elif not most and headless and rows and not _has_heading(rows):
            for delimiter in _DELIMITERS if len(headless) > 1 else "\t":
                if (spare := len(_cells(rows[0], delimiter)) - len(headless)) >= 0:
                    if len(headless) > 1 or not _is_table(text.head):
                        self.names, self.delimiter = [*headless, *[""] * spare], delimiter
                    break

    def parts(self, db: Database, on_bad: OnBad, on_read: OnRead) -> Iterator[str]:
        # A query over many columns is slow to plan, so it is given more to do.
        blocks = self._text.blocks(on_bad, on_read, 3 * BLOCK * (len(self.names) > 30))
        numbered = filter(None, (self._numbered(*block) for block in blocks))
        for lines, following in pairwise(chain(numbered, [[]])):
            bad: dict[int, str] = {}
            number, _, last = lines[-1].partition(self.delimiter)
            if not following and _TOTALS.match(last):
                bad[int(number)] = "it looks like a row of totals, which no table may end with"
            if self.delimiter == "\t":
                lines = escape_stray_quotes(lines, len(self.names))
            escape = '"'
            if '\\"' in "".join(lines):  # Spark's quote in a cell, or a final backslash
                escape = min('"\\', key=lambda each: len(self._parse(db, lines, {}, each)))
            # A quote that is left open swallows the lines below it, so they are parsed again.
            while open_quotes := self._parse(db, lines, bad, escape):
                bad |= open_quotes
            for line in sorted(bad):
                on_bad(BadLine(f"{self.path} line {line}", "malformed", bad[line]))
            yield "FROM parsed"

    def _numbered(self, first: int, lines: list[str]) -> list[str]:
        """Return the lines of data with their numbers as a first cell, as DuckDB gives none."""
        delimiter, blank = self.delimiter, self.delimiter + '"` \t\u00a0'
        if delimiter == " ":
            lines = [" ".join(re.findall(r'(?:"[^"]*")+|\S+', line)) for line in lines]
        skip = max(self._start - first, 0)
        return [
            f"{number}{delimiter}{line}"
            for number, line in enumerate(lines[skip:], first + skip)
            if (line.strip(blank) or line.count('"') % 2) and line != self._header
        ]

    def _parse(
        self, db: Database, lines: list[str], bad: dict[int, str], escape: str
    ) -> dict[int, str]:
        """Fill the table `parsed`, and add to `bad`. Return the bad lines with an open quote."""
        delimiter, names = self.delimiter, [f"c{at}" for at in range(len(self.names))]
        if bad:
            lines = [line for line in lines if int(line.partition(delimiter)[0]) not in bad]
        # DuckDB drops a quote that is open at the very end in silence, so line 0 closes it wrongly.
        text = "\n".join(lines)
        text += '\n0"x\n' if '"' in text else "\n"
        if f"{delimiter}  " in text:  # DuckDB allows one space before a quote
            text = re.sub(f'{re.escape(delimiter)} +"', f'{delimiter}"', text)
        with scratch_file([text.encode()]) as file:
            db.execute(
                f"""DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans;
                CREATE OR REPLACE TEMP TABLE parsed AS FROM read_csv(
                    {file}, delim = {literal(delimiter)}, quote = '"', escape = '{escape}',
                    auto_detect = false, header = false, hive_partitioning = false,
                    max_line_size = {4 * LINE_LENGTH}, buffer_size = 16000000, parallel = false,
                    columns = { {"line": "BIGINT"} | dict.fromkeys(names, "VARCHAR") },
                    store_rejects = true)"""
            )
        query = r"""SELECT DISTINCT regexp_extract(csv_line, '\d+')::BIGINT, csv_line,
            error_type IN ('MISSING COLUMNS', 'TOO MANY COLUMNS') FROM reject_errors
            WHERE ltrim(csv_line, chr(10)) NOT LIKE '0%'"""
        open_quotes = {}
        for line, record, is_uneven in db.sql(query).fetchall():
            if is_uneven and "\n" not in record.strip():
                found = len(_cells(record.strip(), delimiter)) - 1
                bad[line] = f"the table has {len(names)} columns, but this row has {found}"
            else:
                open_quotes[line] = "a quoted cell does not end properly; is the line cut off?"
        if '"' in text and db.table("parsed").shape[0] < len(lines):  # a cell may span lines
            number = literal(rf"\n\d+{re.escape(delimiter)}")
            cells = (f"{c} = regexp_replace({c}, {number}, chr(10), 'g')" for c in names)
            db.execute(f"UPDATE parsed SET {', '.join(cells)}")
            open_quotes |= self._swallowed_rows(db, names)
        return open_quotes

    def _swallowed_rows(self, db: Database, names: list[str]) -> dict[int, str]:
        """Find the cells whose lines have the separators of rows. Short ones get only a warning."""
        query = f"""SELECT line, len(split(cell, chr(10))) AS lines
            FROM (SELECT line, unnest([{", ".join(names)}]) AS cell FROM parsed)
            WHERE contains(cell, chr(10)) AND len(split(cell, {literal(self.delimiter)}))
                > greatest(lines - 2, 1) * {len(names) - 1}"""
        bad = {}
        for line, lines in db.sql(query).fetchall():
            flaw = f"a quoted cell holds {lines:,} lines that look like rows"
            if lines > _ROWS_IN_A_CELL:
                bad[line] = f"{flaw}, past the limit of {_ROWS_IN_A_CELL}; is a quote left open?"
            else:
                self._warn(f"{self.path} line {line}: {flaw}. If they are, close its quote.")
                self._warn = ignore
        return bad


def escape_stray_quotes(lines: list[str], tabs: int) -> list[str]:
    """Quote the cells that only start with a quote, as product feeds do not escape them.

    Every line must have just these `tabs`, or a quoted cell may truly hold a tab or a line end.
    """
    if any(line and line.count("\t") != tabs for line in lines):
        return lines
    if lines and re.search(r'\t"[^"\t]*$', lines[-1]):  # the file may have been cut off
        return lines
    return ["\t".join(map(_escaped, line.split("\t"))) if '"' in line else line for line in lines]


def _escaped(cell: str) -> str:
    is_stray = cell.lstrip(" ").startswith('"') and not _QUOTED.fullmatch(cell)
    return '"' + cell.replace('"', '""') + '"' if is_stray else cell


def _is_table(head: str) -> bool:
    """Return whether most rows have several cells, so that the text is no list of ids."""
    lines = head[: csv.field_size_limit()].split("\n")
    for delimiter in ",;\t":
        widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if row]
        if 2 * sum(width > 1 for width in widths) > len(widths):
            return True
    return False


def _has_heading(rows: Sequence[str]) -> bool:
    """Return whether the first line is a header after all, with other names."""
    digits = [bool(re.search(r"\d", row)) for row in rows]
    headings = [rows[0]] if digits[0] else rows[0].split("|")
    return any(_ID_HEADING.fullmatch(key(each) or "-") for each in headings) or (
        len(rows) > 2 and not digits[0] and all(digits[1:])
    )


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip(" ").replace(delimiter, delimiter[0])[: csv.field_size_limit()]
    cells = next(csv.reader([line], delimiter=delimiter[0], skipinitialspace=True))
    return [cell.strip() for cell in cells] or [""]
