"""`carousel rules`: show and change a surface's rules while the rankers run."""

import json
import tomllib
from pathlib import Path

import click
import msgspec

from stream.cli.options import FILE, brokers_option, json_option, report, with_settings
from stream.config import Settings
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
    index, active = topic.index_of(read_catalogue(broker, settings.topics))
    passing = int((active & index.meeting(followed.filter)).sum())
    warnings = topic.warnings(followed, surface, settings, index, active)
    report(
        {
            "rules": followed,
            "edited": edited is not None,
            "items": passing,
            "warnings": warnings,
        },
        as_json,
        f"{surface} follows the rules {'of its settings' if edited is None else 'of an editor'}:",
        msgspec.json.encode(followed).decode(),
        f"It chooses from {passing:,} of the {active.sum():,} active items.",
        *(f"Warning: {warning}" for warning in warnings),
    )
