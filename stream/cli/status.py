"""`carousel status`: what is wrong with a deployment, and what to do."""

import time
from contextlib import closing

import click
from rich.table import Table

from stream.cli.options import brokers_option, json_option, report, with_settings
from stream.config import Settings
from stream.files.writing import printable
from stream.kafka.broker import KafkaBroker
from stream.offline.status import Inspection
from stream.services import rules
from stream.services.items import read_catalogue
from stream.services.updater.publisher import read_snapshots


@click.command()
@brokers_option
@json_option
@with_settings()
def status(settings: Settings, as_json: bool) -> None:
    """Check the topics, the services' lag, the model's age, the rules and the latest messages."""
    broker, names = KafkaBroker(settings), settings.topics
    inspection = Inspection(broker, settings, time.time())
    found, facts = inspection.status, []
    if inspection.check_topics():
        active = (listing := read_catalogue(broker, names)).active
        with closing(broker.reader(names.group("command"))) as reader:
            snapshot = read_snapshots(reader, names.name("snapshots")).newest
        inspection.check_lag()
        inspection.check_model(snapshot, active)
        inspection.check_traffic(snapshot, active)
        if active:
            edited = rules.read_edited(broker, settings)
            found.problems += rules.all_warnings(edited, settings, *rules.index_of(listing))
        facts = [
            "{}: {records:,} records to go, the oldest {seconds:,.0f} s old".format(name, **lag)
            for name, lag in found.lag.items()
        ]
        age = "" if snapshot is None else f", {found.model_age_seconds:,.0f} s old"
        facts.append(f"model: version {found.model_version}{age}; {len(active):,} active items")
    table = Table("topic", "partitions", "replicas", "cleanup", "retention, ms", box=None)
    for name, layout in sorted(found.topics.items()):
        table.add_row(name, *(str(value or "") for value in layout.values()))
    problems = [printable(f"Problem: {problem}") for problem in found.problems]
    report(found, as_json, table, "", *facts, "", *problems or ["Nothing is wrong."])
