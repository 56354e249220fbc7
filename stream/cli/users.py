"""`carousel users`: show, merge or forget a user."""

import time

import click
import msgspec

from stream import events
from stream.admin.users import remains_until
from stream.cli.options import kafka_options, report
from stream.config import Settings
from stream.files.writing import printable
from stream.kafka.broker import KafkaBroker
from stream.kafka.deletions import delete_user
from stream.kafka.interactions import send_merge
from stream.kafka.users import read_user
from stream.values import one_id


@click.group()
def users() -> None:
    """Show, merge or forget a user."""


@users.command()
@click.argument("user_id")
@kafka_options
def show(settings: Settings, user_id: str) -> None:
    """Print all that is held of a user: the history, merged ids and the profile."""
    held = read_user(KafkaBroker(settings), settings.topics, one_id(user_id))
    lines = [
        f"{entry.timestamp:%F %T}  {entry.kind}  {entry.item_id}"
        + "".join(
            f"  {name}={value}"
            for name in ("value", "event_id", "request_id", "visitor")
            if (value := getattr(entry, name)) is not None
        )
        for entry in held.history
    ]
    for way, merges in (("from", held.merged_from), ("into", held.merged_into)):
        lines += [f"{merge.timestamp:%F %T}  merged {way} {merge.user_id}" for merge in merges]
    if held.profile:
        lines.append(f"Profile: {msgspec.json.encode(held.profile).decode()}")
    report(held, *map(printable, lines or [f"{user_id!r} has no history and no profile."]))


@users.command()
@click.argument("user_id")
@click.option("--from", "visitor", required=True, metavar="ID", help="The visitor's id.")
@kafka_options
def merge(settings: Settings, user_id: str, visitor: str) -> None:
    """Move a visitor's history so far to a user, as at sign-in."""
    merged = events.Merge(one_id(user_id), one_id(visitor, "--from"), events.moment(time.time()))
    send_merge(KafkaBroker(settings), settings.topics, merged)
    report(merged, f"What {visitor!r} has done so far goes to {user_id!r}.")


@users.command()
@click.argument("user_id")
@kafka_options
def delete(settings: Settings, user_id: str) -> None:
    """Forget a user's history, merged ids and profile, and strip them from every carousel."""
    broker, now = KafkaBroker(settings), time.time()
    delete_user(broker, settings, user_id, now)
    remains = remains_until(broker, settings, now)
    lines = [
        f"  {place}: {until or 'no limit is set, or it may not be read'}"
        for place, until in remains.items()
    ]
    report(
        {"remains_until": remains},
        "Within a minute the user is in no ranker, joiner index, profile or new checkpoint.",
        "The history is forgotten too, and so are the ids that were merged into it.",
        "Older records and files may hold the id, unused, until:",
        *lines,
        "Backups, earlier exports and users.file are yours to clear.",
    )
