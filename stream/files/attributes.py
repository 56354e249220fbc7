"""A table's columns as attributes: numbers, categories, booleans, and lists parted by `|`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from stream import limits
from stream.errors import CarouselError
from stream.events import Attributes, AttributeValue
from stream.files.cells import CATEGORY, FEATURE, TEXT, Kind
from stream.files.lists import as_list
from stream.files.names import key, look_alike
from stream.files.table import Batch, Table
from stream.files.text import ignore

Type = Literal["number", "text"]

_AS_TEXT = ":text"  # after a name, for codes that look like numbers
_NUMBER = re.compile(r"[-+−]?(\d{0,15}|\d{1,3}([\s.,]\d{3}){1,4})([.,]\d+)?(?<=\d)([eE][-+]?\d+)?")
_CODE = re.compile(r"0\d+|.*\|.*")  # a leading zero, or a list
_UNITS = "$€£¥% \u00a0"  # with these a cell is meant as a number, and is refused as one
_SAMPLE = 1_000  # cells


def bare(name: str) -> str:
    """Return an attribute's name without its `:text`."""
    return name.removesuffix(_AS_TEXT).strip()


def unused_note(table: Table, used: Iterable[str]) -> str | None:
    if not (names := table.others(used)):
        return None
    return (
        f"{table.path} has columns that are not used: {', '.join(names[:20])}"
        f"{'…' * (len(names) > 20)}. Name any that are attributes with --attributes."
    )


class AttributeColumns:
    """Reads the named columns that a table has. Pass `columns` to `Table.batches`."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        present = {bare(name): name.endswith(_AS_TEXT) for name in names if table.has(bare(name))}
        # The space keeps these apart from the caller's own columns, and the table ignores it.
        self._keys = {name: f"{name} " for name in present}
        if len(set(map(key, present))) < len(present):
            raise CarouselError(f"Two of the attributes {', '.join(present)} name one column.")
        numbers = self._numeric(table, [name for name, text in present.items() if not text])
        self.types: dict[str, Type] = {n: "number" if n in numbers else "text" for n in present}
        self.columns: dict[str, Kind] = {
            self._keys[name]: _number(name) if name in numbers else CATEGORY.optional
            for name in present
        }
        self._path = table.path
        self._categories: dict[str, dict[str, None]] = {name: {} for name in present}
        self._too_long: Counter[str] = Counter()

    def rows(self, batch: Batch) -> Sequence[Attributes | None]:
        """Return each row's attributes, with None for an empty cell. Equal rows share a dict."""
        if not self.columns:
            return [None] * len(batch["line"])
        cells = list(zip(*(batch[name].tolist() for name in self.columns), strict=True))
        read = {row: self._read(row, count) for row, count in Counter(cells).items()}
        return [read[row] for row in cells]

    def notes(self) -> list[str]:
        """Say which cells have been left out so far, and which categories look alike."""
        twins = (look_alike(f"values of {name}", own) for name, own in self._categories.items())
        return [f"{self._path}: {note}" for note in twins if note] + [
            f"{self._path}: {count:,} cells of {name} were left out, as they have more than "
            f"{limits.ID_LENGTH} characters or {limits.ATTRIBUTE_VALUES} values."
            for name, count in self._too_long.items()
        ]

    def _read(self, row: Sequence[str | float | None], count: int) -> Attributes:
        attributes: Attributes = {}
        for name, cell in zip(self.types, row, strict=True):
            value = from_text(cell) if isinstance(cell, str) else cell
            parts = value if isinstance(value, list) else [value] if isinstance(value, str) else []
            if len(parts) > limits.ATTRIBUTE_VALUES or any(
                len(p) > limits.ID_LENGTH for p in parts
            ):
                self._too_long[name] += count
                value = None
            elif len(self._categories[name]) < _SAMPLE:
                self._categories[name].update(dict.fromkeys(parts))
            attributes[name] = value
        return attributes

    def _numeric(self, table: Table, names: list[str]) -> set[str]:
        """Return the columns whose first cells are mostly numbers, with no code among them."""
        found: dict[str, list[str]] = {name: [] for name in names}
        columns = {self._keys[name]: TEXT.optional for name in names}
        for batch in table.batches(columns, ignore) if names else ():
            for name, cells in found.items():
                cells += filter(None, batch[self._keys[name]].tolist())
                del cells[10 * _SAMPLE :]
            if all(len(cells) >= _SAMPLE for cells in found.values()):
                break
        return {
            name
            for name, cells in found.items()
            if not any(map(_CODE.fullmatch, cells))
            and 2 * sum(bool(_NUMBER.fullmatch(cell.strip(_UNITS))) for cell in cells) > len(cells)
        }


def from_text(text: str) -> AttributeValue:
    """Return a cell that is no number as a boolean, a list or a category."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if "|" in text or (text.startswith("[") and text.endswith("]")):
        return [str(value) for value in as_list(text) if value is not None]
    return text


def _number(name: str) -> Kind:
    expected = f"a number. Fix the cell, or read the column as --attributes {name}{_AS_TEXT}"
    return replace(FEATURE.optional, expected=expected, value="{0}")
