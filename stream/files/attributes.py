"""Reads a table's columns as attributes: numbers, categories, booleans and lists."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from shlex import quote

from stream import limits
from stream.errors import CarouselError
from stream.events import Attributes, AttributeValue
from stream.files.cells import CATEGORY, FEATURE, TEXT, CellType
from stream.files.lists import as_list
from stream.files.names import key, look_alike
from stream.files.table import Batch, Table
from stream.files.text import ignore

_TYPED = re.compile(r"(.*?)(?::(text|number|list))?", re.S)
_NUMBER = re.compile(r"[-+−]?(\d{0,15}|\d{1,3}([\s.,]\d{3}){1,4})([.,]\d+)?(?<=\d)([eE][-+]?\d+)?")
_CODE = re.compile(r"0\d+|.*\|.*")  # a leading zero, or a list
_UNITS = "$€£¥% \u00a0"  # with these a cell is meant as a number, and is refused as one
_DIGITS = r"[-+−]?\d[\d.,\s]*"
_BEFORE, _AFTER = r"\D{1,3}\s|\D?[^\w\s]", r"\s\D{1,3}|[^\w\s]|[A-Z]{3}"  # CHF 5, R$5; 5 kr, 5₹
_WITH_UNIT = re.compile(f"({_BEFORE}){_DIGITS}|{_DIGITS}({_AFTER})")
_LIST_MARK = re.compile(r"\||(?<!\\),")  # WooCommerce writes a comma inside a value as \,
_OBJECT = re.compile(r"""\[?\s*\{\s*(["'].*["']\s*:.*)?\}\s*\]?""", re.S)  # or a list of them
_TOO_LONG = f"have more than {limits.ID_LENGTH} characters or {limits.ATTRIBUTE_VALUES} values"
_CUT = f"cut to {limits.TEXT_LENGTH:,} characters"
_SAMPLE = 1_000  # cells


def split_type(name: str) -> tuple[str, str | None]:
    """Return an attribute's name, and the type that follows it as in `store:text`."""
    match = _TYPED.fullmatch(name)
    assert match is not None
    return match[1].strip(), match[2]


def without_type(name: str) -> str:
    return split_type(name)[0]


class AttributeColumns:
    """Reads the named columns that a table has. Pass `columns` to `Table.batches`.

    Those among `words` are read as they stand, unless another type is declared, and may be long.
    """

    def __init__(self, table: Table, names: Sequence[str], words: Collection[str] = ()) -> None:
        self._declared = {name: kind for name, kind in map(split_type, names) if table.has(name)}
        if len(set(map(key, self._declared))) < len(self._declared):
            raise CarouselError(
                f"Two of the attributes {', '.join(self._declared)} name one column."
            )
        self._words = {
            name
            for name, kind in self._declared.items()
            if key(name) in map(key, words) and kind in (None, "text")
        }
        self._declared |= dict.fromkeys(self._words, "text")
        sampled = [name for name, kind in self._declared.items() if kind in (None, "number")]
        self._first = _first_cells(table, sampled)
        self.types = {
            name: kind or ("number" if _are_numbers(self._first[name]) else "text")
            for name, kind in self._declared.items()
        }
        self.columns = {
            _column(name): self._number(name) if kind == "number" else CATEGORY.optional
            for name, kind in self.types.items()
        }
        self._table = table
        self._categories: dict[str, dict[str, None]] = {name: {} for name in self.types}
        self._changed: Counter[tuple[str, str]] = Counter()  # cells, by column and what was done
        self._with_commas: dict[str, str] = {}  # an example from each such column

    def rows(self, batch: Batch) -> Sequence[Attributes | None]:
        """Return each row's attributes, with None for an empty cell. Equal rows share a dict."""
        if not self.columns or self.columns.keys() - batch.keys():
            return [None] * len(batch["line"])
        cells = list(zip(*(batch[name].tolist() for name in self.columns), strict=True))
        read = {row: self._read(row, count) for row, count in Counter(cells).items()}
        return [read[row] for row in cells]

    def notes(self, others: Iterable[str]) -> Iterator[str]:
        """Say what was left out, beside the `others` that were read, or may not be as meant."""
        path = self._table.path
        if unused := self._table.others([*others, *self.types]):
            yield (
                f"{path} has columns that are not used: {', '.join(unused[:20])}"
                f"{'…' * (len(unused) > 20)}. Name any that are attributes with --attributes."
            )
        notes = [look_alike(f"values of {name}", own) for name, own in self._categories.items()]
        notes += (
            f"{count:,} cells of {name} were {done}."
            for (name, done), count in self._changed.items()
        )
        for name in (name for name in self._first if self.types[name] == "text"):
            amounts = [*filter(_WITH_UNIT.fullmatch, self._first[name])]
            if 2 * len(amounts) > len(self._first[name]):
                cell, other = amounts[0], "number"
            elif cell := self._with_commas.get(name, ""):
                other = "list"
            else:
                continue
            notes.append(
                f"{name} is read as categories, such as {cell[:60]!r}. If that is a {other}, give "
                f"--attributes {quote(f'{name}:{other}')}; if not, :text drops this note."
            )
        yield from (f"{path}: {note}" for note in notes if note)

    def _read(self, row: Sequence[str | float | None], count: int) -> Attributes:
        return {
            name: self._from_text(name, cell, count) if isinstance(cell, str) else cell
            for name, cell in zip(self.types, row, strict=True)
        }

    def _from_text(self, name: str, cell: str, count: int) -> AttributeValue:
        """Return a cell that is no number as words, a boolean, a list or a category."""
        if name in self._words:
            if len(cell) > limits.TEXT_LENGTH:
                self._changed[name, _CUT] += count
            return cell[: limits.TEXT_LENGTH]
        if _OBJECT.fullmatch(cell) and self._declared[name] != "text":
            why = f"hold objects. Name each field as in --attributes {quote(f'{name}.FIELD')}"
            self._changed[name, f"left out, as they {why}"] += count
            return None
        value: str | list[str] = cell
        is_bracketed = cell.startswith("[") and cell.endswith("]")
        if self.types[name] == "list" and not is_bracketed:
            value = [p.replace("\\,", ",") for p in map(str.strip, _LIST_MARK.split(cell)) if p]
        elif is_bracketed or "|" in cell:
            value = [str(each) for each in as_list(cell) if each is not None]
        elif cell.lower() in ("true", "false"):
            return cell.lower() == "true"
        elif "," in cell and len(cell) <= limits.ID_LENGTH:
            self._with_commas.setdefault(name, cell)
        parts = [value] if isinstance(value, str) else value
        if len(parts) > limits.ATTRIBUTE_VALUES or any(len(p) > limits.ID_LENGTH for p in parts):
            self._changed[name, f"left out, as they {_TOO_LONG}"] += count
            return None
        if len(self._categories[name]) < _SAMPLE:
            self._categories[name].update(dict.fromkeys(parts))
        return value

    def _number(self, name: str) -> CellType:
        """Return a numeric column's type. A declared one may have one unit: the first it shows."""
        number = replace(FEATURE.optional, value="{0}")
        if not self._declared[name]:
            as_text, as_number = quote(f"{name}:text"), quote(f"{name}:number")
            advice = f"Fix the cell, give --attributes {as_text}, or drop a unit with {as_number}"
            return replace(number, expected=f"a number. {advice}")
        amounts = (re.fullmatch(rf"(\D*?){_DIGITS}(\D*)", cell) for cell in self._first[name])
        unit = next(filter(None, ((each[1] or each[2]).strip() for each in amounts if each)), "")
        return replace(number, expected=f"a number{f' in {unit}' * bool(unit)}", unit=unit)


def _column(name: str) -> str:
    """Return an attribute's key in a batch. The space keeps it apart from the caller's keys."""
    return f"{name} "


def _first_cells(table: Table, names: list[str]) -> dict[str, list[str]]:
    """Return the first filled cells of these columns."""
    found: dict[str, list[str]] = {name: [] for name in names}
    columns = {_column(name): TEXT.optional for name in names}
    for batch in table.batches(columns, ignore) if names else ():
        for name, cells in found.items():
            cells += filter(None, batch[_column(name)].tolist())
            del cells[10 * _SAMPLE :]
        if all(len(cells) >= _SAMPLE for cells in found.values()):
            break
    return found


def _are_numbers(cells: list[str]) -> bool:
    """Return whether most are numbers, with no code among them."""
    numbers = sum(bool(_NUMBER.fullmatch(cell.strip(_UNITS))) for cell in cells)
    return 2 * numbers > len(cells) and not any(map(_CODE.fullmatch, cells))
