"""`carousel rules`: show and change a surface's rules while the rankers run."""

from pathlib import Path

import click
import msgspec

from stream.admin.rules import FollowedRules, change, check_surface, current, read_file
from stream.cli.options import FILE, kafka_options, report
from stream.config import Settings
from stream.kafka.broker import KafkaBroker


@click.group()
def rules() -> None:
    """Show and change a surface's rules. Give these commands the rankers' settings."""


@rules.command()
@click.argument("surface")
@kafka_options
def show(settings: Settings, surface: str) -> None:
    """Show the rules that a SURFACE follows."""
    check_surface(settings, surface)
    _report(surface, current(KafkaBroker(settings), settings, surface))


@rules.command("set")
@click.argument("surface")
@click.argument("file", type=FILE)
@kafka_options
def set_(settings: Settings, surface: str, file: Path) -> None:
    """Replace a SURFACE's rules with those of a FILE: JSON if it is named .json, or else TOML."""
    check_surface(settings, surface)
    edited = read_file(file, settings, surface)
    _report(surface, change(KafkaBroker(settings), settings, surface, edited))


@rules.command()
@click.argument("surface")
@kafka_options
def reset(settings: Settings, surface: str) -> None:
    """Go back to the rules of a SURFACE's settings."""
    check_surface(settings, surface)
    _report(surface, change(KafkaBroker(settings), settings, surface, None))


def _report(surface: str, followed: FollowedRules) -> None:
    report(
        followed,
        f"{surface} follows the rules of {'an editor' if followed.edited else 'its settings'}:",
        msgspec.json.encode(followed.rules).decode(),
        f"It chooses from {followed.items:,} of the {followed.active_items:,} active items.",
        *(f"Warning: {warning}" for warning in followed.warnings),
    )
