"""Logs as JSON Lines: the services' own messages, each with its `type`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from stream import events, limits
from stream.core.observation import pack
from stream.errors import BadMessage, CarouselError
from stream.files.dates import Ambiguous, Dates
from stream.files.logs.entry import Click, Entry, Event, Impression, LogOptions, Response
from stream.files.text import BadLine, OnBad, OnRead, blocks

_KINDS: dict[str, type[Event]] = {"impression": Impression, "click": Click, "response": Response}
_decode = msgspec.json.Decoder(Event).decode


def read_messages(
    path: Path,
    file: int,
    options: LogOptions,
    on_bad: OnBad,
    on_read: OnRead | None,
    warn: Callable[[str], None],
) -> Iterator[Entry]:
    dates = Dates(options.dates, lambda: _timestamps(path, options))
    ignored, example, number = 0, "", 0

    def ignore(field: str, flaw: str) -> None:
        nonlocal ignored, example
        ignored, example = ignored + 1, example or f"line {number}: {flaw}"

    for first, text in blocks(path, on_bad, on_read):
        for number, line in enumerate(text.split("\n"), first):
            if not line or line.isspace():
                continue
            try:
                event = _event(line, options, dates, ignore)
            except BadMessage as error:
                on_bad(BadLine(f"{path} line {number}", error.reason, error.detail))
                continue
            except Ambiguous as error:
                raise CarouselError(f"{path} line {number}: {error}") from None
            time = None if event.timestamp is None else events.seconds(event.timestamp)
            event.timestamp = features = None
            if not isinstance(event, Click):
                features, event.features = pack(event.features), None
            yield Entry(event, time, features, file, number)
    if ignored:
        warn(f"{path} has {ignored:,} optional fields that were left out, as at {example}.")


def _event(line: str, options: LogOptions, dates: Dates, ignore: events.OnIgnored) -> Event:
    if len(line) > limits.MESSAGE_BYTES:
        raise BadMessage("oversized", f"it is past the limit of {limits.MESSAGE_BYTES:,} bytes")
    if not options.columns:
        try:
            event: Event = _decode(line)
        except (ValueError, RecursionError):
            pass
        else:
            return event
    fields = _fields(line, options)
    kind = _kind(fields.pop("type", None), fields)
    if isinstance(stamp := fields.get("timestamp"), str):
        try:
            fields["timestamp"] = events.moment(dates.seconds(stamp))
        except ValueError:
            raise BadMessage("invalid", f"timestamp is {stamp[:60]!a}, not a date") from None
    for name in ("visible", "model_version"):  # pandas makes floats of a column with gaps
        if isinstance(number := fields.get(name), float) and number.is_integer():
            fields[name] = int(number)
    return events.convert(fields, kind, ignore)


def _fields(line: str, options: LogOptions) -> dict[str, Any]:
    # A byte-order mark stands inside a file that was joined from several.
    fields = events.parse(line.removeprefix("\ufeff").encode())
    return fields | {ours: fields[name] for ours, name in options.columns.items() if name in fields}


def _kind(name: object, fields: dict[str, Any]) -> type[Event]:
    """By its `type` or, in a plain dump of a topic, by the fields that only one kind has."""
    if name is None:
        if fields.get("model_version") is not None or fields.get("error"):
            return Response
        if "items" in fields:
            return Impression
        if "item_id" in fields and not fields.keys() & {"click", "position"}:
            return Click
    elif kind := _KINDS.get(str(name).strip().lower()):
        return kind
    found = "missing" if name is None else ascii(name)[:60]
    raise BadMessage("unknown_type", f"type is {found}, not impression, click or response")


def _timestamps(path: Path, options: LogOptions) -> Iterator[str]:
    for block in blocks(path, lambda bad: None):
        for line in block.text.split("\n"):
            try:
                yield str(_fields(line, options).get("timestamp"))
            except BadMessage:
                continue


def log_line(event: events.Impression | events.Click | events.Response, time: float) -> bytes:
    """The line for a message, stamped with this time."""
    try:
        event.timestamp = events.moment(time)
        fields = events.encode(event)
    except (ValueError, OverflowError) as error:
        raise BadMessage("invalid", ascii(str(error))[1:-1]) from None
    return b'{"type":"%b",%b\n' % (type(event).__name__.lower().encode(), fields[1:])
