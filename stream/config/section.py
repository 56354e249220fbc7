"""What the sections of the settings are made of."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from stream import limits

DURATION = object()  # marks seconds, which may be written as "10m"

Seconds = Annotated[float, DURATION]
Duration = Annotated[Seconds, Meta(gt=0)]
DurationOrZero = Annotated[Seconds, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]
Slots = Annotated[Count, Meta(le=limits.SLOTS)]

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Section(Struct, frozen=True, kw_only=True):
    """A group of settings. Each is `Annotated` with any bounds, and last its line in the docs."""


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(.*?)\s*(ms|s|min|m|h|d)?", text.strip(), re.DOTALL)
    assert match is not None
    return float(match[1]) * _UNITS[match[2] or "s"]
