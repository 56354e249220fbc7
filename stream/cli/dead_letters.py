"""`carousel dead-letters`: what the services set aside, and why."""

from collections import Counter, defaultdict, deque
from contextlib import suppress

import click
import msgspec
from msgspec.structs import asdict

from stream import events
from stream.cli.options import brokers_option, json_option, report, with_settings
from stream.config import Settings
from stream.files.writing import printable
from stream.kafka import topics
from stream.kafka.broker import KafkaBroker
from stream.services.whole_topics import read_whole

_SHOWN = 300  # characters of a message, in the terminal


@click.command("dead-letters")
@click.option("--reason", help="Only those with this reason.")
@click.option(
    "--last", default=3, type=click.IntRange(0), show_default=True, help="Messages for each reason."
)
@brokers_option
@json_option
@with_settings()
def dead_letters(settings: Settings, reason: str | None, last: int, as_json: bool) -> None:
    """Count the dead letters by reason, and show the latest with their messages."""
    broker = KafkaBroker(settings)
    topic = topics.require(broker, settings.topics, ["dead_letters"])
    counts: Counter[str] = Counter()
    latest: dict[str, deque[dict[str, object]]] = defaultdict(lambda: deque(maxlen=last))
    for record in read_whole(broker, settings.topics, topic):
        with suppress(ValueError):  # some other program's record
            letter = msgspec.json.decode(record.value or b"", type=events.DeadLetter)
            if reason in (None, letter.reason):
                counts[letter.reason] += 1
                original = letter.original.decode(errors="backslashreplace")
                written = events.moment(round(record.time))
                latest[letter.reason].append(
                    asdict(letter) | {"original": original, "time": written}
                )
    lines = []
    for name, count in counts.most_common():
        lines.append(f"{name}: {count:,}")
        for each in latest[name]:
            place = f"{each['topic']}[{each['partition']}] at {each['offset']}"
            lines.append(f"  {each['time']} {place}: {each['detail']}")
            lines.append(f"    {str(each['original'])[:_SHOWN]}")
    result = {"counts": counts, "latest": {name: list(each) for name, each in latest.items()}}
    report(result, as_json, *map(printable, lines or ["There are no dead letters."]))
