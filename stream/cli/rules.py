"""`carousel rules`: show and change a surface's rules while the rankers run."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from stream.cli.options import FILE, brokers_option, json_option, report, with_settings
from stream.config import Settings
from stream.core.rank.item_index import ItemIndex
from stream.errors import BadMessage, CarouselError
from stream.kafka.broker import KafkaBroker
from stream.rules import Rules
from stream.services import rules as topic
from stream.services.items import read_catalogue


@click.group()
def rules() -> None:
    """Show and change a surface's rules. Give these commands the rankers' settings."""


@rules.command()
@click.argument("surface")
@brokers_option
@json_option
@with_settings()
def show(settings: Settings, surface: str, as_json: bool) -> None:
    """Show the rules that a SURFACE follows."""
    _check(settings, surface)
    broker = KafkaBroker(settings)
    _report(broker, settings, surface, topic.read_edited(broker, settings).get(surface), as_json)


@rules.command("set")
@click.argument("surface")
@click.argument("file", type=FILE)
@brokers_option
@json_option
@with_settings()
def set_(settings: Settings, surface: str, file: Path, as_json: bool) -> None:
    """Replace a SURFACE's rules with those of a FILE: JSON if it is named .json, or else TOML."""
    _check(settings, surface)
    try:
        text = file.read_text("utf-8-sig")
        given = json.loads(text) if file.suffix.lower() == ".json" else tomllib.loads(text)
        if not text.strip():
            raise ValueError("it is empty. For no rules at all, write filter = {}")
        edited = topic.checked(given, surface, settings)
    except UnicodeDecodeError:
        raise CarouselError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError, BadMessage) as error:
        raise CarouselError(f"{file}: {error}.") from None
    broker = KafkaBroker(settings)
    topic.write(broker, settings, surface, edited)
    _report(broker, settings, surface, edited, as_json)


@rules.command()
@click.argument("surface")
@brokers_option
@json_option
@with_settings()
def reset(settings: Settings, surface: str, as_json: bool) -> None:
    """Go back to the rules of a SURFACE's settings."""
    _check(settings, surface)
    broker = KafkaBroker(settings)
    topic.write(broker, settings, surface, None)
    _report(broker, settings, surface, None, as_json)


def _check(settings: Settings, surface: str) -> None:
    try:
        settings.surface(surface)
    except BadMessage as error:
        raise CarouselError(f"In these settings {error.detail}.") from None


def _report(
    broker: KafkaBroker, settings: Settings, surface: str, edited: Rules | None, as_json: bool
) -> None:
    followed = settings.surface(surface).rules if edited is None else edited
    listing = read_catalogue(broker, settings.topics)
    item_ids = {item_id: number for number, item_id in enumerate(listing.active)}
    index = ItemIndex(item_ids, listing.attributes)
    passing = {i for i, met in zip(item_ids, index.meeting(followed.filter), strict=True) if met}
    warnings = list(_warnings(followed, index, passing))
    report(
        {
            "rules": followed,
            "edited": edited is not None,
            "items": len(passing),
            "warnings": warnings,
        },
        as_json,
        f"{surface} follows the rules {'of its settings' if edited is None else 'of an editor'}:",
        msgspec.json.encode(followed).decode(),
        f"It chooses from {len(passing):,} of the {len(item_ids):,} active items.",
        *(f"Warning: {warning}" for warning in warnings),
    )


def _warnings(followed: Rules, index: ItemIndex, passing: set[str]) -> Iterator[str]:
    """Name the rules that affect no item. They are no error, as the items may be yet to come."""
    for name in dict.fromkeys([*followed.filter, *followed.max_per]):
        if not index.has(name):
            yield f"no item has the attribute {name!r}."
    for boost in followed.boost:
        if not index.meeting(boost.where).any():
            where = msgspec.json.encode(boost.where).decode()
            yield f"no active item meets the boost where {where}."
    for item_id in followed.pin.values():
        if item_id not in passing:
            yield f"the pinned {item_id!r} is not active, or does not pass the filter."
