"""`carousel items`: edit and show the catalogue."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click

from stream.cli.attributes import attributes_option
from stream.cli.options import comma_list, kafka_options, report
from stream.cli.reading import INPUT, column_option, encoding_option, query_option
from stream.config import Settings
from stream.events import Attributes
from stream.kafka.broker import KafkaBroker
from stream.services.items import read_catalogue, write_items


@click.group()
def items() -> None:
    """Edit the catalogue. Only active items are served."""


@items.command()
@click.argument("item_ids", nargs=-1, required=True)
@attributes_option
@kafka_options
def add(settings: Settings, item_ids: tuple[str, ...], attributes: Attributes | None) -> None:
    """Activate items. Each keeps its other attributes and, until it retires, what it learned."""
    _change(settings, [(item_id, True, attributes) for item_id in item_ids])


@items.command()
@click.argument("item_ids", nargs=-1, required=True)
@kafka_options
def remove(settings: Settings, item_ids: tuple[str, ...]) -> None:
    """Stop serving items."""
    _change(settings, [(item_id, False, None) for item_id in item_ids])


@items.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT)
@click.option("--sync", is_flag=True, help="Remove the items and attributes that FILE lacks.")
@click.option("--force", is_flag=True, help="Let --sync remove more than half of the catalogue.")
@click.option(
    "--attributes",
    metavar="A,B",
    callback=comma_list,
    help="Keep just these columns, each as A or A:text|number|list.",
)
@click.option(
    "--keep", type=click.Choice(["first", "last"]), help="Which row counts, of an id with several."
)
@column_option(["item_id", "active", "embedding"])
@query_option("the files")
@encoding_option
@kafka_options
def load(
    settings: Settings,
    files: tuple[Path, ...],
    sync: bool,
    force: bool,
    attributes: list[str] | None,
    keep: str | None,
    columns: dict[str, str],
    query: str | None,
    encoding: str | None,
) -> None:
    """Apply a table of `item_id`, optionally `active` and `embedding`, and attributes."""
    from stream.files.items import read_items
    from stream.files.table import Reading  # which loads a database engine

    table = read_items(
        files, attributes, Reading(columns, encoding, query), keep, settings.taste.text
    )
    types = ", ".join(f"{name} ({kind})" for name, kind in table.types.items())
    notes = [f"Attributes: {types}."] * bool(types)
    if vectors := [*table.embeddings.values()]:
        notes.append(f"Embeddings: {len(vectors):,}, of {len(vectors[0]):,} numbers each.")
    _change(settings, table.rows, sync, force, [*notes, *table.notes], table.embeddings)


@items.command("list")
@kafka_options
def list_(settings: Settings) -> None:
    """Print the active items; with --json, their attributes too."""
    listing = read_catalogue(KafkaBroker(settings), settings.topics)
    active = sorted(listing.active)
    described = {
        item_id: dict(sorted(own.items()))
        for item_id in active
        if (own := listing.attributes[item_id])
    }
    result = {"active": active, "attributes": described} if described else {"active": active}
    report(result, "\n".join(active))


def _change(
    settings: Settings,
    changes: Sequence[tuple[str, bool, Attributes | None]],
    sync: bool = False,
    force: bool = False,
    notes: Sequence[str] = (),
    embeddings: Mapping[str, Iterable[float]] | None = None,
) -> None:
    broker = KafkaBroker(settings)
    before, after = write_items(broker, settings.topics, changes, sync, force, embeddings)
    added, removed = len(after - before), len(before - after)
    summary = f"{added:,} added, {removed:,} removed, {len(after):,} active."
    report({"added": added, "removed": removed, "active": len(after)}, *notes, summary)
