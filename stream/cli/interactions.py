"""`carousel interactions`: load what users did on the site."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import get_args

import click
from rich.progress import Progress

from stream.admin.interactions import Loaded, load_interactions
from stream.cli.options import kafka_options, report, stderr
from stream.cli.reading import INPUT, column_option, encoding_option, query_option
from stream.config import Settings
from stream.files.dates import DateForm
from stream.files.interactions import COLUMNS, read_interactions
from stream.files.names import look_alike
from stream.files.paths import find_files
from stream.files.table import Reading
from stream.files.writing import printable
from stream.kafka.broker import KafkaBroker

_KINDS_SHOWN = 8


@click.group()
def interactions() -> None:
    """Load a site's orders and views."""


@interactions.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT)
@click.option("--kind", metavar="KIND", help="Of rows with none, such as purchase. Else: view.")
@column_option(COLUMNS)
@query_option("the files")
@encoding_option
@click.option("--dates", type=click.Choice(get_args(DateForm)), help="How to read doubtful dates.")
@kafka_options
def load(
    settings: Settings,
    files: tuple[Path, ...],
    kind: str | None,
    columns: dict[str, str],
    query: str | None,
    encoding: str | None,
    dates: DateForm | None,
) -> None:
    """Send a table of `user_id`, `item_id` and `timestamp`, of any age and in any order.

    It may also have `kind`, `value` and `event_id`. Nothing is sent unless every row can be read,
    and loading a row again changes nothing.
    """
    size = sum(path.stat().st_size for path in find_files(files))
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        on_read = partial(bar.advance, bar.add_task("Checking", total=None if query else size))
        sending = bar.add_task("Sending", total=None)
        reading = Reading(columns, encoding, query, partial(stderr.print, soft_wrap=True))
        loaded = load_interactions(
            KafkaBroker(settings),
            settings.topics,
            read_interactions(files, reading, kind=kind, dates=dates, on_read=on_read),
            time.time(),
            lambda sent, total: bar.update(sending, completed=sent, total=total),
        )
    report(loaded, *map(printable, _summary(loaded)))


def _summary(loaded: Loaded) -> Iterator[str]:
    yield (
        f"Sent {loaded.interactions:,} interactions of {loaded.users:,} users, "
        f"from {loaded.first[:10]} to {loaded.last[:10]}."
    )
    kinds = [f"{kind} ({count:,})" for kind, count in loaded.kinds.most_common(_KINDS_SHOWN)]
    yield f"Kinds: {', '.join(kinds)}{'…' if len(loaded.kinds) > _KINDS_SHOWN else '.'}"
    yield from filter(None, [look_alike("kinds", loaded.kinds)])
    if loaded.without_user:
        yield f"{loaded.without_user:,} have no user, and count toward popularity alone."
    if loaded.outside_catalogue:
        yield (
            f"{loaded.outside_catalogue:,} name an item outside the catalogue, such as "
            f"{loaded.outside_example!r}. Such an item is served only once it is added."
        )
    else:
        yield "None names an item outside the catalogue."
    if loaded.in_the_future:
        yield (
            f"Warning: {loaded.in_the_future:,} are stamped in the future, and count as of now. "
            "A time with no offset is read as UTC."
        )
