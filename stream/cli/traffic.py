"""`carousel traffic`: send simulated users to running services."""

import time

import click
from threadpoolctl import threadpool_limits

from stream.cli.options import report, stderr, with_settings
from stream.cli.service import port_option
from stream.cli.worlds import POSITIVE, LoadWorld, traffic_options
from stream.config import Settings
from stream.demo.live_view import summary, watch
from stream.demo.traffic import Load, Traffic
from stream.kafka.broker import KafkaBroker
from stream.services import host
from stream.services.loop import Context
from stream.world import Browsing


@click.command()
@click.option("--duration", type=POSITIVE, metavar="SECONDS", help="[default: until stopped]")
@click.option("--rate", type=POSITIVE, default=500, show_default=True, help="Requests a second.")
@port_option
@traffic_options
@with_settings()
def traffic(
    settings: Settings,
    duration: float | None,
    rate: float,
    load_world: LoadWorld,
    browse: Browsing,
    seed: int,
) -> None:
    """Add a simulated world's items to the catalogue, and send its users to running services."""
    host.configure_logging("traffic", settings.service)
    world = load_world()
    context = Context(settings, KafkaBroker(settings), time.time)
    simulated = Traffic(context, world, Load(rate, duration, browse, seed))
    host.stop_on_signals(context.stopping)
    simulated.add_items()
    registry = simulated.metrics.registry
    with (
        threadpool_limits(1),
        host.endpoints(settings.service, registry, lambda: True, lambda: True),
    ):
        watch(simulated, simulated.run(), stderr)
    result, table = summary(simulated)
    report(result, table)
