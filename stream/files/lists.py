"""Reads lists that were written into one cell."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_BRACKETS = re.compile(r"(?:array\()?\[(.*)\]\)?|\{(.*[,\d].*|)\}", re.S)  # or PostgreSQL's braces
_NUMPY_SCALAR = re.compile(r"np\.\w+\((.*?)\)")


def as_list(text: str, separator: str = "|") -> list[Any]:
    """Return the values of `a|b`, or of a list as JSON, Python, numpy or Spark prints it."""
    if not (match := _BRACKETS.fullmatch(text)):
        return [value for part in text.split(separator) if (value := part.strip())]
    with suppress(ValueError, RecursionError):
        if isinstance(values := json.loads(text), list):
            return values
    inner = _NUMPY_SCALAR.sub(r"\1", match[1] or match[2] or "")
    bare = r"[^,]+" if "," in inner else r"\S+"
    found = re.findall(rf"""\s*(?:'([^']*)'|"([^"]*)"|({bare}))""", inner)
    return [value for parts in found if (value := "".join(parts).strip())]


def separator_of(cells: Iterable[str | None]) -> str:
    """Return what parts the values in a column of lists that have no brackets."""
    plain = [cell for cell in cells if cell and not _BRACKETS.fullmatch(cell)]
    return next((mark for mark in "|,; " if any(mark in cell for cell in plain)), "|")
