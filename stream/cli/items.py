"""`carousel items`: edit and show the catalogue."""

from collections.abc import Sequence
from pathlib import Path

import click

from stream.cli.options import FILE, Command, brokers_option, json_option, report, with_settings
from stream.config import Settings
from stream.kafka.broker import KafkaBroker
from stream.services.items import read_catalogue, write_items


def _options(command: Command) -> Command:
    return brokers_option(json_option(with_settings()(command)))


@click.group()
def items() -> None:
    """Edit the catalogue. Only active items are served."""


@items.command()
@click.argument("item_ids", nargs=-1, required=True)
@_options
def add(settings: Settings, item_ids: tuple[str, ...], as_json: bool) -> None:
    """Activate items. One that was removed keeps what it had learned."""
    _change(settings, [(item_id, True) for item_id in item_ids], as_json)


@items.command()
@click.argument("item_ids", nargs=-1, required=True)
@_options
def remove(settings: Settings, item_ids: tuple[str, ...], as_json: bool) -> None:
    """Stop serving items."""
    _change(settings, [(item_id, False) for item_id in item_ids], as_json)


@items.command()
@click.argument("file", type=FILE)
@_options
def load(settings: Settings, file: Path, as_json: bool) -> None:
    """Apply a table of `item_id` and, optionally, `active`. Other items stay as they are."""
    from stream.files.users import read_items  # which loads a database engine

    _change(settings, read_items(file), as_json)


@items.command("list")
@_options
def list_(settings: Settings, as_json: bool) -> None:
    """Print the active items."""
    active = sorted(read_catalogue(KafkaBroker(settings), settings.topics))
    report({"active": active}, as_json, "\n".join(active))


def _change(settings: Settings, changes: Sequence[tuple[str, bool]], as_json: bool) -> None:
    before, after = write_items(KafkaBroker(settings), settings.topics, changes)
    added, removed = len(after - before), len(before - after)
    summary = f"{added:,} added, {removed:,} removed, {len(after):,} active."
    report({"added": added, "removed": removed, "active": len(after)}, as_json, summary)
