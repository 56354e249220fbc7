"""`carousel dead-letters`: what the services set aside, and why."""

import click

from stream.admin.dead_letters import read_dead_letters
from stream.cli.options import kafka_options, report
from stream.config import Settings
from stream.files.writing import printable
from stream.kafka.broker import KafkaBroker

_SHOWN = 300  # characters of a message, in the terminal


@click.command("dead-letters")
@click.option("--reason", help="Only those with this reason.")
@click.option(
    "--last", default=3, type=click.IntRange(0), show_default=True, help="Messages for each reason."
)
@kafka_options
def dead_letters(settings: Settings, reason: str | None, last: int) -> None:
    """Count the dead letters by reason, and show the latest with their messages."""
    found = read_dead_letters(KafkaBroker(settings), settings.topics, reason, last)
    lines = []
    for name, count in found.counts.most_common():
        lines.append(f"{name}: {count:,}")
        for each in found.latest[name]:
            place = f"{each['topic']}[{each['partition']}] at {each['offset']}"
            lines.append(f"  {each['time']} {place}: {each['detail']}")
            lines.append(f"    {str(each['original'])[:_SHOWN]}")
    report(found, *map(printable, lines or ["There are no dead letters."]))
