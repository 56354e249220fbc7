"""Matches the names of columns and fields, and finds values that only look alike."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def untyped(name: str) -> str:
    """Return a column's name without the type that RecBole's headers add."""
    return _RECBOLE_TYPE.sub("", name.strip())


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Return what is left of a name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", untyped(name)).casefold())


def folded(value: str) -> str:
    """Return what is equal for values that differ in case, spaces, Unicode form or a final stop."""
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".")


def look_alike(noun: str, values: Iterable[str]) -> str | None:
    """Return a warning if two of these ids or labels are likely one, spelt in two ways."""
    spellings: dict[str, str] = {}
    for value in values:
        if (other := spellings.setdefault(folded(value), value)) != value:
            return (
                f"The {noun} {other!a} and {value!a} look alike, but count as two. "
                "If they are one, give it one spelling."
            )
    return None
