"""Reads dates as people and spreadsheets write them. One with no zone is in UTC."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import cached_property, lru_cache
from itertools import islice
from typing import Literal

from dateutil import parser

from stream.errors import CarouselError

DateForm = Literal["dmy", "mdy", "epoch", "serial"]

_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d(?:\d\d)?)(?!\d)")
_NUMBER = re.compile(r"\d+([.,]\d*)?([eE]\+?\d+)?")
_COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d([0-2]\d[0-5]\d[0-5]\d)?")
_NO_DATE = datetime.min
_SERIAL_EPOCH = 25_569  # a spreadsheet's number for 1 January 1970
_SERIALS = (36_526, 54_789)  # and for 2000 and 2050
_LATEST = 2.5e11  # the year 9892


class Dates:
    """Reads one file's dates. `every` gives them all, and is called only to settle a doubt."""

    def __init__(self, form: DateForm | None = None, every: Callable[[], Iterable[str]] = tuple):
        self._form = form
        self._every = every
        self.seconds = lru_cache(maxsize=4096)(self._seconds)

    def _seconds(self, text: str) -> float:
        """Return seconds since the epoch, or raise `ValueError` or `Ambiguous`."""
        text = text.strip()
        if _COMPACT.fullmatch(text) and self._form != "epoch":
            text = f"{text[:8]}T{text[8:] or '00'}"
        if _NUMBER.fullmatch(text):
            seconds = self._from_number(text)
        else:
            moment = self._from_text(text)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        if not 0 <= seconds <= _LATEST:
            raise ValueError(text)
        return seconds

    def _from_number(self, text: str) -> float:
        value = float(text.replace(",", "."))
        if self._form == "serial":
            return round((value - _SERIAL_EPOCH) * 86400, 3)
        if self._form != "epoch" and _is_serial(text) and self._all_serials:
            raise Ambiguous(
                f"{text} may be a spreadsheet's count of days, or seconds. "
                "Say which with --dates serial or --dates epoch."
            )
        # Seconds, milliseconds, microseconds or nanoseconds: whichever falls before the year 5138.
        return value / next((unit for unit in (1, 1e3, 1e6) if value < 1e11 * unit), 1e9)

    def _from_text(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if match := _YEAR_LAST.match(text):
            first, second, year = int(match[1]), int(match[3]), int(match[4])
            order = self._form if self._form in ("dmy", "mdy") else self._order
            if order is None and first != second:
                raise Ambiguous(
                    f"{text} may have the day first, or the month. "
                    "Say which with --dates dmy or --dates mdy."
                )
            day, month = (first, second) if order == "dmy" else (second, first)
            date = datetime(year if year > 99 else 2000 + year, month, day)
            text = f"{date:%Y-%m-%d}{text[match.end() :]}"
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        try:
            # dateutil takes "GMT+2" the POSIX way, as two hours behind.
            text = re.sub(r"(GMT|UTC)(?=[-+]\d)", "", text[:100])
            moment = parser.parse(text, default=_NO_DATE, tzinfos=_zone)
        except ArithmeticError:
            raise ValueError(text) from None
        return moment  # in the year 1, and so out of range, if it gave none

    @cached_property
    def _order(self) -> DateForm | None:
        """The order of day and month that the file's dates show. Dots put the day first."""
        orders: set[DateForm] = set()
        for match in filter(None, map(_YEAR_LAST.match, self._every())):
            if match[2] == "." or int(match[1]) > 12 >= int(match[3]):
                orders.add("dmy")
            elif int(match[3]) > 12 >= int(match[1]):
                orders.add("mdy")
        return orders.pop() if len(orders) == 1 else None

    @cached_property
    def _all_serials(self) -> bool:
        return all(map(_is_serial, filter(_NUMBER.fullmatch, islice(self._every(), 10_000))))


class Ambiguous(CarouselError):
    """A date that reads two ways. The caller adds its place."""


def _is_serial(text: str) -> bool:
    return _SERIALS[0] <= float(text.replace(",", ".")) <= _SERIALS[1]


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:  # such as CST, which is three different zones
        raise ValueError(name)
    return timezone(timedelta(seconds=offset or 0))
