"""`carousel users`: forget a user."""

import time

import click

from stream.admin.users import remains_until
from stream.cli.options import kafka_options, report
from stream.config import Settings
from stream.kafka.broker import KafkaBroker
from stream.kafka.deletions import delete_user


@click.group()
def users() -> None:
    """Forget a user."""


@users.command()
@click.argument("user_id")
@kafka_options
def delete(settings: Settings, user_id: str) -> None:
    """Forget a user's profile, and strip the user from every carousel so far."""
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
        "Older records and files may hold the id, unused, until:",
        *lines,
        "Backups, earlier exports and users.file are yours to clear.",
    )
