"""The types of cell, and the SQL that reads and checks them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from numpy.typing import NDArray

from stream import limits
from stream.files.database import Database, literal

# How databases and pandas write a gap. NA and None do too, but may also be a name or a country.
NULLS = ("", r"\N", "NULL", "null", "NaN", "<NA>")
GAPS = (*NULLS, "NA", "nan", "None", "NaT")
ABSENT = "NULL::VARCHAR"  # the SQL for a column that a file lacks

_SPACES = " \t\u00a0"
_GROUPED = r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"  # 1,234.5
_GROUPED_BY_POINTS = r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"  # 1.234,5
_GROUPED_BY_SPACES = r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d*)?"
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_ZEROS = r"[.,](00?|0000+)$"  # of 10.0, but not of 10.000, which may be ten thousand
_ROUNDED = r"\d[.,]\d+[eE]\+\d+"  # a long id that has been through a float
_HAS_HIDDEN_CHARACTER = """(strlen({0}) > length({0}) AND ({0} != nfc_normalize({0})
    OR contains({0}, '\u00a0') OR contains({0}, '\u200b'))) OR contains({0}, chr(0))"""
_WHOLE = rf"""WHEN contains({{0}}, '.') OR contains({{0}}, ',')
    THEN regexp_replace({{0}}, '^(-?\d+){_ZEROS}', '\1')"""

Mark = Literal[".", ","] | None  # the decimal mark, if it is known


@dataclass(frozen=True, slots=True)
class CellType:
    """What a column holds. In the SQL, `{0}` is the cell once it is trimmed or made a number."""

    expected: str
    valid: str
    value: str = "{0}"
    numeric: bool = False
    required: bool = True
    gaps: tuple[str, ...] = GAPS  # cells that count as empty
    label: bool = False  # whether 10.0 is 10, as pandas writes whole numbers in a column with gaps
    single: bool = False  # whether it is one id
    unit: str = ""  # that may stand before or after a number, such as USD

    @property
    def optional(self) -> Self:
        """The same type, where the column may be absent and a cell may be empty."""
        return replace(self, required=False)


def between(low: float, high: float, expected: str, *, whole: bool = False) -> CellType:
    valid = f"{{0}} BETWEEN {low!r} AND {high!r}" + " AND {0} = round({0})" * whole
    return CellType(expected, valid, "TRY_CAST({0} AS BIGINT)" if whole else "{0}", numeric=True)


_YES = ["1", "1.0", "1,0", "true", "t", "yes", "y"]
_NO = ["0", "0.0", "0,0", "false", "f", "no", "n"]

TEXT = CellType("text", "true")
CATEGORY = CellType("text", "true", gaps=NULLS, label=True)
ID = replace(
    CATEGORY,
    expected=f"an id of at most {limits.ID_LENGTH} characters",
    valid=f"length({{0}}) <= {limits.ID_LENGTH} AND NOT (contains({{0}}, '+') "
    f"AND regexp_full_match({{0}}, '{_ROUNDED}'))",
    single=True,
)
LABEL = replace(ID.optional, gaps=GAPS)  # an id that is often missing
NUMBER = CellType("a number", "isfinite({0})", numeric=True)
FEATURE = replace(
    between(-limits.FEATURE_MAGNITUDE, limits.FEATURE_MAGNITUDE, "a number within ±1e15"),
    value="TRY_CAST({0} AS FLOAT)",
)
FLAG = CellType(
    "1 or 0, true or false",
    f"list_contains({_NO + _YES}, lower({{0}}))",
    f"list_contains({_YES}, lower({{0}}))",
    label=True,
)


class Parser:
    """Reads the parts of one file. Its first rows settle what 1,234 and 10.0 mean in it."""

    def __init__(
        self,
        db: Database,
        part: str,
        cells: Mapping[str, str],  # the SQL of each column
        kinds: Mapping[str, CellType],
        delimiter: str,  # empty unless people may have typed the numbers
    ) -> None:
        cells = {name: _without_unit(cell, kinds[name].unit) for name, cell in cells.items()}
        texts = ", ".join(f"trim({cell}::VARCHAR)" for cell in cells.values())
        rows = db.sql(f"SELECT {texts} FROM ({part}) LIMIT 1000").fetchall()
        first = {
            name: [row[at] for row in rows if row[at] and row[at] not in GAPS]
            for at, name in enumerate(cells)
        }
        numbers = (cell for name, kind in kinds.items() if kind.numeric for cell in first[name])
        self._mark = _decimal_mark(numbers, delimiter) if delimiter else "."
        self._kinds, self._cells = kinds, cells
        is_whole = re.compile(rf"-?\d+({_ZEROS})?").fullmatch
        self._whole = {
            n for n, kind in kinds.items() if kind.label and all(map(is_whole, first[n]))
        }
        self.nested = [
            name for name, kind in kinds.items() if name.endswith("_id") and are_nested(first[name])
        ]

    def read(
        self, db: Database, part: str
    ) -> tuple[dict[str, NDArray[Any]], list[tuple[int, str]]]:
        """Return the good rows, and the line of each bad one with what is wrong."""
        # Plain numbers are by far the commonest, and much the quickest to plan and to read.
        for plain in (False,) if self._mark == "," else (True, False):
            db.execute(f"CREATE OR REPLACE TEMP TABLE part AS {self._query(part, plain)}")
            if not (bad := db.sql("SELECT line, fault FROM part WHERE fault NOT NULL").fetchall()):
                break
        good = db.execute("SELECT * EXCLUDE fault FROM part WHERE fault IS NULL").fetchnumpy()
        batch = dict(zip(["line", *self._kinds], good.values(), strict=True))
        return batch, [(line, self._complaint(*fault.split(":", 1))) for line, fault in bad]

    def first_hidden_character(self, db: Database) -> list[tuple[int, str]]:
        """Return the first id or label of the last part that has a hidden character, if any."""
        cells = [
            f"v{at}"
            for at, (name, kind) in enumerate(self._kinds.items())
            if kind.label and kind.valid != FLAG.valid and self._cells[name] != ABSENT
        ]
        odd = (f"CASE WHEN {_HAS_HIDDEN_CHARACTER.format(cell)} THEN {cell} END" for cell in cells)
        query = f"SELECT line, coalesce({', '.join([*odd, 'NULL'])}) AS cell FROM part"
        return db.sql(f"FROM ({query}) WHERE cell NOT NULL LIMIT 1").fetchall()

    def _query(self, part: str, plain: bool) -> str:
        """Return each row's values, and as its `fault` the first bad cell's place and text."""
        raw, parsed, values, faults = ["line"], ["*"], [], ["WHEN false THEN ''"]
        for at, (name, kind) in enumerate(self._kinds.items()):
            cell, own = f"r{at}", f"p{at}"
            if self._cells[name] == ABSENT:
                values.append(
                    f"{kind.value.format('NULL::DOUBLE' if kind.numeric else ABSENT)} AS v{at}"
                )
                continue
            value, valid = kind.value.format(own), kind.valid.format(own)
            wrong = f"({valid}) IS NOT TRUE"
            if kind.numeric:
                raw.append(f"{self._cells[name]} AS {cell}")
                number = f"TRY_CAST({cell} AS DOUBLE)" if plain else _number(cell, self._mark)
                parsed.append(f"{number} AS {own}")
                if not kind.required:
                    value = f"CASE WHEN {valid} THEN {value} END"
                    wrong += f" AND NOT {_among(f'trim({cell}::VARCHAR)', kind.gaps)}"
            else:
                raw.append(f"{_trimmed(self._cells[name])} AS {cell}")
                whole = _WHOLE.format(cell) if name in self._whole else ""
                gap = f"strlen({cell}) <= 4 AND {_among(cell, kind.gaps)}"
                parsed.append(f"CASE WHEN {gap} THEN NULL {whole} ELSE {cell} END AS {own}")
                wrong += f" OR {own} IS NULL" if kind.required else f" AND {own} NOT NULL"
            values.append(f"{value} AS v{at}")
            faults.append(f"WHEN {wrong} THEN concat('{at}:', {cell}::VARCHAR)")
        return f"""SELECT line, {", ".join(values)}, CASE {" ".join(faults)} END AS fault FROM (
            SELECT {", ".join(parsed)} FROM (SELECT {", ".join(raw)} FROM ({part})))"""

    def _complaint(self, at: str, cell: str) -> str:
        (name, kind), cell = list(self._kinds.items())[int(at)], cell.strip()
        if not cell:
            why = "empty"
        elif kind.numeric and not self._mark and "," in cell and re.fullmatch(_EITHER, cell):
            why = f"{cell!r}, which may be {cell.replace(',', '')} or {cell.replace(',', '.')}"
        elif kind.single and cell in kind.gaps:
            why = f"{cell}, which stands for no value"
        elif kind.single and re.fullmatch(_ROUNDED, cell):
            why = f"{cell}, an id that lost digits as a number; export it as text"
        else:
            why = f"{cell[:60]!r}, not {kind.expected}"
        return f"{name.strip()} is {why}"


def are_nested(cells: Iterable[str | None]) -> bool:
    """Return whether these cells hold lists or objects."""
    filled = [cell for cell in cells if cell]
    return bool(filled) and all(re.fullmatch(r'\[.*\]|\{".*\}', cell, re.S) for cell in filled)


def nested(cell: str, steps: Sequence[str]) -> str:
    """Return the SQL for a field inside a cell of JSON. The last step may be through a list."""
    path = [
        f"[{step}]" if step.isdecimal() else f".{json.dumps(step, ensure_ascii=False)}"
        for step in steps
    ]
    one, each = (literal("".join(["$", *path[:-1], way, path[-1]])) for way in ("", "[*]"))
    return f"""CASE WHEN json_valid({cell}::VARCHAR) THEN coalesce(
        json_extract_string({cell}::VARCHAR, {one}),
        nullif(to_json(json_extract({cell}::VARCHAR, {each}))::VARCHAR, '[]')) END"""


def _among(cell: str, values: Iterable[str]) -> str:
    """Return what `IN` would, without the join that DuckDB plans for it."""
    return f"list_contains([{', '.join(map(literal, values))}], {cell})"


def _without_unit(cell: str, unit: str) -> str:
    if not unit or cell == ABSENT:
        return cell
    pattern = literal(rf"^\pZ*(?:\Q{unit}\E\pZ*(.*)|(.*\d)\pZ*\Q{unit}\E\pZ*)$")
    return rf"regexp_replace({cell}::VARCHAR, {pattern}, '\1\2')"


def _trimmed(cell: str) -> str:
    """Return the cell without the spaces around it. `trim` is slow, so it is seldom reached."""
    text = f"({cell})::VARCHAR"
    padded = " OR ".join(f"suffix({text}, '{space}')" for space in _SPACES)
    return f"""CASE WHEN {text} < '!' OR {text} > '~' OR {padded}
        THEN trim({text}, '{_SPACES}') ELSE {text} END"""


def _decimal_mark(numbers: Iterable[str], delimiter: str) -> Mark:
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


def _number(cell: str, mark: Mark) -> str:
    """Return the SQL for a number as spreadsheets print it."""
    text = f"trim(translate({cell}::VARCHAR, '−\t\u00a0\u202f', '-   '))"
    tidy = (
        f"if(regexp_full_match({text}, '{_GROUPED_BY_SPACES}'), replace({text}, ' ', ''), {text})"
    )
    by_comma = f"""CASE WHEN regexp_full_match({text}, '{_GROUPED_BY_POINTS}')
        THEN replace(replace({text}, '.', ''), ',', '.') ELSE replace({tidy}, ',', '.') END"""
    if mark == ",":
        return f"TRY_CAST({by_comma} AS DOUBLE)"
    ambiguous = "" if mark else f"WHEN regexp_full_match({text}, '{_EITHER}') THEN NULL"
    by_point = f"""CASE WHEN NOT contains({cell}::VARCHAR, ',') THEN {tidy} {ambiguous}
        WHEN regexp_full_match({text}, '{_GROUPED}') THEN replace({text}, ',', '')
        ELSE {by_comma} END"""
    return f"coalesce(TRY_CAST({cell} AS DOUBLE), TRY_CAST({by_point} AS DOUBLE))"
