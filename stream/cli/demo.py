"""`carousel demo`: watch the services learn from simulated users."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from stream.cli.options import report, setting, stderr, with_settings
from stream.cli.traffic_options import POSITIVE, traffic_options
from stream.cli.worlds import load_world
from stream.config import Settings
from stream.config.schema import KafkaProperties
from stream.demo.live_view import summary, watch
from stream.demo.processes import Backlog, Children, on_unused_topics
from stream.demo.traffic import Load, Traffic
from stream.kafka import topics
from stream.kafka.broker import KafkaBroker
from stream.kafka.embedded import embedded_broker
from stream.services import host
from stream.services.loop import Context
from stream.world import Browsing

# Simulated users click at once, so the loop can close in seconds where real ones need minutes.
_DEFAULTS = {
    "kafka.bootstrap.servers": "",
    "topics.partitions": 4,
    "join.window": 1,
    "join.flush_interval": 0.5,
    "update.interval": 1.5,
    "update.directory": "",
}
_DRAIN_S = 20


@click.command()
@click.option("--duration", type=POSITIVE, default=30, show_default=True, metavar="SECONDS")
@click.option("--rate", type=POSITIVE, default=2500, show_default=True, help="Requests a second.")
@setting("--policy", "policy.name", metavar="NAME", help="The bandit policy.")
@setting("--feedback", "policy.feedback", metavar="RULE", help="Which slots count as seen.")
@setting("--xquad", "xquad.kind", metavar="KIND", help="off, binary, smooth or smooth-count.")
@traffic_options
@with_settings(_DEFAULTS)
def demo(
    settings: Settings,
    duration: float,
    rate: float,
    users: Path | None,
    items: Path | None,
    world_name: str | None,
    browse: Browsing,
    seed: int,
    as_json: bool,
) -> None:
    """Watch the three services learn from simulated users, on an embedded broker or yours."""
    world = load_world(world_name, users, items)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="carousel-demo-")))
        directory = settings.update.directory or str(folder / "checkpoints")
        settings = replace(settings, update=replace(settings.update, directory=directory))
        if not settings.kafka["bootstrap.servers"]:
            properties = KafkaProperties(stack.enter_context(embedded_broker()))
            settings = replace(settings, kafka=properties)
        broker = KafkaBroker(settings)
        settings = on_unused_topics(settings, broker)
        topics.create(broker, settings.topics, settings.join.horizon_s)
        context = Context(settings, broker, time.time)
        host.stop_on_signals(context.stopping)
        simulated = Traffic(context, world, Load(rate, duration, browse, seed))
        simulated.stock()

        where = "the embedded broker" if broker.embedded else f"topics {settings.topics.prefix}.*"
        stderr.print(f"Starting the joiner, updater and ranker on {where}…", soft_wrap=True)
        children = Children(settings, folder)
        stack.enter_context(children.running())
        children.wait_until_ready(context.stopping)
        backlog = stack.enter_context(closing(Backlog(settings, broker)))
        response_bytes = 300 + 10 * (world.users.features.shape[1] + settings.rank.size)

        def rounds() -> Iterator[None]:
            for _ in simulated.run(
                lambda: backlog.room(response_bytes) if broker.embedded else inf
            ):
                children.check()
                yield

        watch(simulated, rounds(), stderr)
        deadline = time.monotonic() + _DRAIN_S
        while time.monotonic() < deadline and not backlog.is_empty():
            if context.stopping.wait(0.2):
                break
    result, table = summary(simulated)
    report(result | {"prefix": settings.topics.prefix}, as_json, table)
