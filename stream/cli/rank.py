"""`carousel rank`: try one request on a running ranker."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import uuid4

import click

from stream import events, values
from stream.cli.attributes import attributes_option
from stream.cli.options import (
    comma_list,
    kafka_options,
    report,
)
from stream.client.session import Session
from stream.config import Settings
from stream.errors import CarouselError
from stream.files.writing import printable


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> object:
    return [
        click.FLOAT(part, option, context) for part in comma_list(context, option, text) or ()
    ] or None


def _json(_: click.Context, __: click.Parameter, text: str | None) -> object:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"not JSON: {error}") from None


@click.command()
@click.option("--user", "--user-id", "user_id", default="anonymous", help="The user's id.")
@click.option("--features", metavar="X,Y,…", callback=_numbers, help="The user's features.")
@click.option("--segment", help="The user's segment.")
@attributes_option
@click.option(
    "--context-items", metavar="A,B,…", callback=comma_list, help="Items on the page, or viewed."
)
@click.option("--surface", help="A declared surface.")
@click.option("--rules", metavar="JSON", callback=_json, help="Rules that add to the surface's.")
@click.option("--visible", type=int, help="Slots seen without swiping.")
@click.option("--size", type=int, help="Slots to fill.")
@click.option("--candidates", metavar="A,B,…", callback=comma_list, help="Choose only from these.")
@click.option("--exclude", metavar="A,B,…", callback=comma_list, help="Never choose these.")
@click.option("--tail-preference", type=float, help="0 to 1, in place of the user's profile.")
@click.option("--explain", is_flag=True, help="Show each slot's click chance, and why it is there.")
@click.option("--timeout", default=10.0, show_default=True, help="Seconds to wait for a ranker.")
@kafka_options
def rank(settings: Settings, timeout: float, **fields: Any) -> None:
    """Send one request, and show the carousel that a running ranker answers with."""
    request = values.message(events.Request, request_id=uuid4().hex, **fields)
    response = _ask(settings, request, timeout)
    if response.error:
        raise CarouselError(f"The ranker refused the request: {response.error.message}")
    slots = [f"{slot:3}  {item_id}" for slot, item_id in enumerate(response.items or (), 1)]
    if response.reasons:
        width = max(map(len, slots))
        slots = [f"{line:{width}}  {why}" for line, why in zip(slots, _why(response), strict=True)]
    title = f"{response.policy}, model version {response.model_version}"
    title += f", arm {response.variant}" if response.variant else ""
    report(response, title, *slots or ["No item could be served; see `carousel items`."])


def _why(response: events.Response) -> Iterator[str]:
    columns = response.scores or (), response.reasons or (), response.influences or ()
    for score, reason, influences in zip(*columns, strict=True):
        chance = "" if score is None else f"{score:.2%}"
        weights = ", ".join(f"{name} {change:+.2%}" for name, change in influences.items())
        yield printable(f"{chance:>7}  {reason:9}  {weights}".rstrip())


def _ask(settings: Settings, request: events.Request, timeout: float) -> events.Response:
    logging.getLogger("stream.client").setLevel(logging.ERROR)  # its troubles are raised here
    with Session(settings).connected() as session, suppress(TimeoutError):
        if response := session.ask(request).result(timeout):
            return response
    raise CarouselError(f"No ranker answered within {timeout:g} s. Is `carousel ranker` running?")
