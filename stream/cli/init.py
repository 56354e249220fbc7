"""`carousel init`: create the topics."""

import click
from rich.table import Table

from stream.cli.options import brokers_option, json_option, report, setting, with_settings
from stream.config import Settings
from stream.kafka import topics
from stream.kafka.broker import KafkaBroker


@click.command()
@brokers_option
@setting("--partitions", "topics.partitions", metavar="N", help="Partitions of the event topics.")
@setting("--replication", "topics.replication", metavar="N", help="Replicas of every topic.")
@json_option
@with_settings()
def init(settings: Settings, as_json: bool) -> None:
    """Create the topics that are missing. Those that exist are left as they are."""
    broker = KafkaBroker(settings)
    created = topics.create(broker, settings.topics)
    found = broker.describe(topics.plan(settings.topics))
    table = Table("topic", "partitions", "", box=None)
    for name, topic in sorted(found.items()):
        table.add_row(name, str(topic.partitions), "created" if name in created else "exists")
    partitions = {name: topic.partitions for name, topic in found.items()}
    report({"created": created, "partitions": partitions}, as_json, table)
