"""`carousel status`: what is wrong with a deployment, and what to do."""

import time

import click
from rich.table import Table

from stream.admin.status import Inspection
from stream.cli.options import kafka_options, report
from stream.config import Settings
from stream.files.writing import printable
from stream.kafka.broker import KafkaBroker


@click.command()
@kafka_options
def status(settings: Settings) -> None:
    """Check the topics, the services' lag, the model's age, the rules and the latest messages."""
    found = Inspection(KafkaBroker(settings), settings, time.time()).run()
    facts = [
        "{}: {records:,} records to go, the oldest {seconds:,.0f} s old".format(name, **lag)
        for name, lag in found.lag.items()
    ]
    if found.lag:  # or a topic is missing, and nothing else was checked
        age = "" if found.model_age_seconds is None else f", {found.model_age_seconds:,.0f} s old"
        facts.append(
            f"model: version {found.model_version}{age}; {found.active_items:,} active items"
        )
    table = Table("topic", "partitions", "replicas", "cleanup", "retention, ms", box=None)
    for name, layout in sorted(found.topics.items()):
        table.add_row(name, *(str(value or "") for value in layout.values()))
    problems = [printable(f"Problem: {problem}") for problem in found.problems]
    report(found, table, "", *facts, "", *problems or ["Nothing is wrong."])
