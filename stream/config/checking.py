"""Checks one setting's value, which may have come as text."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin

import msgspec

from stream.config.section import DURATION, parse_duration
from stream.errors import CarouselError


def checked(key: str, annotation: Any, value: object, place: str) -> Any:
    """Return the value as its setting's type, or raise `CarouselError`, starting with `place`."""
    kind, *marks = get_args(annotation) or [annotation]
    if Literal["auto"] in get_args(kind):  # a number or "auto", which msgspec cannot read from text
        if value == "auto":
            return value
        annotation, kind = get_args(kind)[0], None
    try:
        parsed = value
        if isinstance(value, str) and DURATION in marks:
            parsed = parse_duration(value)
        elif isinstance(value, str) and get_origin(kind) is tuple:
            parsed = [part.strip() for part in value.split(",") if part.strip()]
        parsed = msgspec.convert(parsed, annotation, strict=False)
        if isinstance(parsed, float) and not math.isfinite(parsed):
            raise ValueError("expected a finite number")
    except ValueError as error:
        expected = str(error)
        if DURATION in marks:
            expected = "expected a duration such as 90, 500ms, 30s, 10m, 6h or 7d"
        elif get_args(kind) and get_origin(kind) is not tuple:
            expected = f"expected one of {', '.join(get_args(kind))}"
        expected = expected[0].lower() + expected[1:].replace("`", "")
        raise CarouselError(f"{place}{key} cannot be {value!r}: {expected}.") from None
    return parsed


def unknown(key: str, known: Iterable[str], place: str) -> CarouselError:
    """Return the error for an unknown key, which suggests the nearest known one."""
    nearest = get_close_matches(key, list(known), n=1, cutoff=0)[0]
    return CarouselError(f"{place}{key} is not a setting. Did you mean {nearest}?")
