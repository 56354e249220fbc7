"""What the sections of the settings are made of."""

import re

from msgspec import Struct

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Section(Struct, frozen=True, kw_only=True):
    """A group of settings. Each is `Annotated` with its bounds and a description for the docs."""


DURATION = {"duration": True}  # as `Meta(extra=DURATION)`: seconds, which may be written as "10m"
AUTOMATIC = {"auto": True}  # the same, for a `number | Literal["auto"]`


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(.*?)\s*(ms|s|min|m|h|d)?", text.strip(), re.DOTALL)
    assert match is not None
    return float(match[1]) * _UNITS[match[2] or "s"]
