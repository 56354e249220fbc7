"""The kinds of cell, each as the SQL that reads it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from stream import limits

_SPACES = " \t\u00a0"
# Numbers as spreadsheets print them. A plain one never reaches these patterns.
_TIDY = r"regexp_replace(replace({}, '−', '-'), '[\s\x{{a0}}\x{{202f}}]', '', 'g')"
_GROUPED = r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"  # 1,234.5
_GROUPED_BY_POINTS = r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"  # 1.234,5
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"

Mark = Literal[".", ","] | None  # the decimal mark, if it is known


def trimmed(cell: str) -> str:
    """The cell without the spaces around it, or NULL. `trim` is slow, so it is seldom reached."""
    text = f"{cell}::VARCHAR"
    padded = " OR ".join(f"suffix({text}, '{space}')" for space in _SPACES)
    return f"""CASE WHEN {text} < '!' OR {text} > '~' OR {padded}
        THEN nullif(trim({text}, '{_SPACES}\ufeff'), '') ELSE {text} END"""


def decimal_mark(numbers: Iterable[str], delimiter: str) -> Mark:
    """What a file's first numbers show, which settles what 1,234 and 1.234 mean in it."""
    marks, doubtful = set(), False
    for cell in (number.replace("−", "-") for number in numbers):
        if re.fullmatch(_EITHER, cell):
            doubtful |= "," in cell
        elif re.fullmatch(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?", cell):
            marks.add("." if re.fullmatch(_GROUPED, cell) else ",")
        elif re.fullmatch(r"[-+]?[\d,\s]*\.\d+([eE][-+]?\d+)?", cell):
            marks.add(".")
    if marks == {","} or (not marks and doubtful and delimiter == ";"):
        return ","
    return "." if marks == {"."} or (not marks and delimiter == ",") else None


def number(cell: str, mark: Mark) -> str:
    tidy = _TIDY.format(f"{cell}::VARCHAR")
    by_comma = f"""CASE WHEN regexp_full_match({tidy}, '{_GROUPED_BY_POINTS}')
        THEN replace(replace({tidy}, '.', ''), ',', '.') ELSE replace({tidy}, ',', '.') END"""
    if mark == ",":
        return f"TRY_CAST({by_comma} AS DOUBLE)"
    doubt = "" if mark else f"WHEN regexp_full_match({tidy}, '{_EITHER}') THEN NULL"
    by_point = f"""CASE WHEN NOT contains({cell}::VARCHAR, ',') THEN {tidy} {doubt}
        WHEN regexp_full_match({tidy}, '{_GROUPED}') THEN replace({tidy}, ',', '')
        ELSE {by_comma} END"""
    return f"coalesce(TRY_CAST({cell} AS DOUBLE), TRY_CAST({by_point} AS DOUBLE))"


def complaint(cell: str, kind: "Kind", mark: Mark) -> str:
    """What is wrong with a cell, to follow its column's name."""
    if not cell:
        return "is empty"
    if kind.numeric and not mark and "," in cell and re.fullmatch(_EITHER, cell):
        return f"is {cell!r}, which may be {cell.replace(',', '')} or {cell.replace(',', '.')}"
    return f"is {cell[:60]!r}, not {kind.expected}"


@dataclass(frozen=True, slots=True)
class Kind:
    """What a column holds. In the SQL, `{0}` is the cell once it is trimmed or made a number."""

    expected: str
    numeric: bool
    valid: str
    value: str = "{0}"
    required: bool = True

    @property
    def optional(self) -> Self:
        """The same kind, where the column may be absent and a cell may be empty."""
        return replace(self, required=False)


def between(low: float, high: float, expected: str, *, whole: bool = False) -> Kind:
    valid = f"{{0}} BETWEEN {low!r} AND {high!r}"
    if whole:
        return Kind(expected, True, valid + " AND {0} = round({0})", "TRY_CAST({0} AS BIGINT)")
    return Kind(expected, True, valid)


_NO_NUMBER = r"('', 'NA', 'NaN', 'nan', 'NULL', 'null', '\N')"  # as R, numpy and SQL write a gap
_YES = "('1', '1.0', '1,0', 'true', 't', 'yes', 'y')"
_NO = "('0', '0.0', '0,0', 'false', 'f', 'no', 'n')"

TEXT = Kind("text", False, "true")
ID = Kind(
    f"an id of at most {limits.ID_LENGTH} characters", False, f"length({{0}}) <= {limits.ID_LENGTH}"
)
NUMBER = Kind("a number", True, "isfinite({0})")
FEATURE = replace(
    between(-limits.FEATURE_MAGNITUDE, limits.FEATURE_MAGNITUDE, "a number within ±1e15"),
    value="TRY_CAST({0} AS FLOAT)",
)
FLAG = Kind(
    "1 or 0, true or false",
    False,
    f"(lower({{0}}) IN {_YES} OR lower({{0}}) IN {_NO})",
    f"lower({{0}}) IN {_YES}",
)


def typed(source: str, columns: Sequence[tuple[str, Kind]], mark: Mark, plain: bool) -> str:
    """Each row's values, and as its `fault` the first bad cell's place and text."""
    parsed, values, faults = [], [], []
    for at, (cell, kind) in enumerate(columns):
        if not kind.numeric:
            parsed.append(f"{trimmed(cell)} AS p{at}")
        elif plain:
            parsed.append(f"TRY_CAST({cell} AS DOUBLE) AS p{at}")
        else:
            parsed.append(f"{number(cell, mark)} AS p{at}")
        value, valid = kind.value.format(f"p{at}"), kind.valid.format(f"p{at}")
        wrong = f"({valid}) IS NOT TRUE"
        if kind.required:
            wrong += "" if kind.numeric else f" OR p{at} IS NULL"
        elif kind.numeric:
            value = f"CASE WHEN {valid} THEN {value} END"
            wrong += f" AND trim({cell}::VARCHAR) NOT IN {_NO_NUMBER}"
        else:
            wrong += f" AND p{at} NOT NULL"
        values.append(f"{value} AS v{at}")
        faults.append(f"WHEN {wrong} THEN concat('{at}:', {cell}::VARCHAR)")
    return f"""SELECT line, {", ".join(values)}, CASE {" ".join(faults)} END AS fault
        FROM (SELECT *, {", ".join(parsed)} FROM ({source}))"""
