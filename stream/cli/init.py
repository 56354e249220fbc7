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
def init(settings: Settings) -> None:
    """Create the topics that are missing. Those that exist are left as they are."""
    broker = KafkaBroker(settings)
    horizon = settings.join.horizon_s
    created = topics.create(broker, settings.topics, horizon)
    found = broker.layouts(topics.plan(settings.topics))
    table = Table("topic", "partitions", "replicas", "", box=None)
    for name, layout in sorted(found.items()):
        state = "created" if name in created else "exists"
        table.add_row(name, str(layout.partitions), str(layout.replicas), state)
    warnings = topics.warnings(broker, found, settings.topics, horizon)
    result = {
        "created": created,
        "partitions": {name: layout.partitions for name, layout in found.items()},
        "replicas": {name: layout.replicas for name, layout in found.items()},
        "warnings": warnings,
    }
    report(result, table, *(f"Warning: {warning}" for warning in warnings))
