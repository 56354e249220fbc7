"""`carousel users`: forget a user."""

import time

import click

from stream import events
from stream.cli.options import brokers_option, json_option, report, with_settings
from stream.config import Settings
from stream.kafka.broker import KafkaBroker
from stream.kafka.deletions import delete_user

_WITH_IDS = (
    *("requests", "responses", "replies", "impressions", "clicks"),
    *("observations", "join_state", "forwarded", "dead_letters", "profiles"),
)
_DAY_S = 86400


@click.group()
def users() -> None:
    """Forget a user."""


@users.command()
@click.argument("user_id")
@brokers_option
@json_option
@with_settings()
def delete(settings: Settings, user_id: str, as_json: bool) -> None:
    """Forget a user's profile, and strip the user from every carousel so far."""
    broker, now, names = KafkaBroker(settings), time.time(), settings.topics
    delete_user(broker, settings, user_id, now)
    remains: dict[str, object] = {}
    for name, layout in broker.layouts([names.name(role) for role in _WITH_IDS]).items():
        retention = int(layout.config.get("retention.ms", -1)) / 1000
        segment = int(layout.config.get("segment.ms", 0)) / 1000  # only a closed one expires
        remains[name] = _date(now + retention + segment) if retention >= 0 else None
    days = max(30, settings.update.keep)
    remains["checkpoints"] = _date(now + days * _DAY_S)
    lines = [
        f"  {place}: {until or 'no limit is set, or it may not be read'}"
        for place, until in remains.items()
    ]
    report(
        {"remains_until": remains},
        as_json,
        "Within a minute the user is in no ranker, joiner index, profile or new checkpoint.",
        "Older records and files may hold the id, unused, until:",
        *lines,
        "Backups, earlier exports and users.file are yours to clear.",
    )


def _date(seconds: float) -> str:
    return f"{events.moment(seconds + _DAY_S):%Y-%m-%d}"
