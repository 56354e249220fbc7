"""The flag that gives one user's or item's attributes."""

import re

import click

from stream.events import Attributes, AttributeValue


def _value(text: str) -> AttributeValue:
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", text):
        return float(text)
    if len(text) > 1 and text[0] == text[-1] == '"':
        return text[1:-1]
    if "|" in text:
        return [part.strip() for part in text.split("|") if part.strip()]
    return {"true": True, "false": False, "": None}.get(text.lower(), text)


def _parse(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Attributes | None:
    attributes: Attributes = {}
    for pair in (pair for text in given for pair in re.split(r",(?=[^,=]+=)", text)):
        name, equals, value = map(str.strip, pair.partition("="))
        if not name or not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE, such as country=DE.")
        attributes[name] = _value(value)
    return attributes or None


attributes_option = click.option(
    "--attributes",
    "--attribute",
    "attributes",
    multiple=True,
    metavar="NAME=VALUE,…",
    callback=_parse,
    help='A number, a category, or a list parted by |. A number in "quotes" is a category.',
)
