"""How the name of a column or a field is matched."""

import re
import unicodedata
from functools import lru_cache

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def untyped(name: str) -> str:
    """Return a column's name without the type that RecBole's headers add."""
    return _RECBOLE_TYPE.sub("", name.strip())


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Return what is left of a name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", untyped(name)).casefold())
