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
from stream.config.http import HttpSettings
from stream.config.schema import KafkaProperties
from stream.demo.backlog import Backlog
from stream.demo.live_view import summary, watch
from stream.demo.page_data import PageData
from stream.demo.processes import ServiceProcesses, on_unused_topics
from stream.demo.traffic import Load, Traffic
from stream.errors import CarouselError
from stream.kafka import topics
from stream.kafka.broker import KafkaBroker
from stream.kafka.embedded import embedded_broker
from stream.services import host
from stream.services.loop import Context
from stream.services.ranker.http.access import Access, split_address
from stream.world import Browsing

# Simulated users click at once, so the loop can close in seconds where real ones need minutes.
_DEFAULTS = {
    "kafka.bootstrap.servers": "",
    "topics.partitions": 4,
    "join.wait": 1,  # the window stays long, since a visitor of the page takes time to click
    "join.flush_interval": 0.5,
    "update.interval": 1.5,
    "update.directory": "",
}
_DRAIN_S = 20


@click.command()
@click.option(
    "--duration", type=POSITIVE, metavar="SECONDS", help="[default: 30; with --http, until stopped]"
)
@click.option("--rate", type=POSITIVE, help="Requests a second.  [default: 2500; with --http, 500]")
@setting("--http", "http.address", metavar="HOST:PORT", help="Serve a page to try, and the API.")
@setting("--policy", "policy.name", metavar="NAME", help="The bandit policy.")
@setting("--feedback", "policy.feedback", metavar="RULE", help="Which slots count as seen.")
@setting("--xquad", "xquad.kind", metavar="KIND", help="off, binary, smooth or smooth-count.")
@traffic_options
@with_settings(_DEFAULTS)
def demo(
    settings: Settings,
    duration: float | None,
    rate: float | None,
    users: tuple[Path, ...],
    items: tuple[Path, ...],
    world_name: str | None,
    encoding: str | None,
    browse: Browsing,
    seed: int,
    as_json: bool,
) -> None:
    """Watch the three services learn from simulated users, on an embedded broker or yours."""
    http = settings.http
    load = Load(rate or 2500, duration or 30, browse, seed)
    if http.address:  # a visitor needs time, and a machine with room for a browser
        _check_page(http)
        load, join = Load(rate or 500, duration, browse, seed), settings.join
        horizon = join.horizon or max(join.window, join.wait_s)  # a day's would fill the disk
        settings = replace(settings, join=replace(join, horizon=horizon))
    world = load_world(world_name, users, items, encoding)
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
        simulated = Traffic(context, world, load)
        simulated.add_items()
        page_data = None
        if http.address:
            page_data = stack.enter_context(closing(PageData(context, world, simulated, folder)))

        where = "the embedded broker" if broker.embedded else f"topics {settings.topics.prefix}.*"
        stderr.print(f"Starting the joiner, updater and ranker on {where}…", soft_wrap=True)
        services = ServiceProcesses(settings, folder)
        stack.enter_context(services.running())
        services.wait_until_ready(context.stopping)
        if page_data:
            stderr.print(f"Open http://{http.address}/ and swipe. Ctrl-C stops.", soft_wrap=True)
        backlog = stack.enter_context(closing(Backlog(settings, broker)))
        response_bytes = 300 + 10 * (world.users.features.shape[1] + settings.rank.size)

        def rounds() -> Iterator[None]:
            for _ in simulated.run(
                lambda: backlog.room(response_bytes) if broker.embedded else inf
            ):
                services.check()
                if page_data:
                    page_data.update()
                yield

        watch(simulated, rounds(), stderr)
        deadline = time.monotonic() + _DRAIN_S
        while time.monotonic() < deadline and not backlog.is_empty():
            if context.stopping.wait(0.2):
                break
    result, table = summary(simulated)
    report(result | {"prefix": settings.topics.prefix}, as_json, table)


def _check_page(http: HttpSettings) -> None:
    """Refuse now what the ranker would refuse later, and what would leave the page unusable."""
    Access(http)
    if not split_address(http.address)[1]:
        raise CarouselError("Give --http a port other than 0, such as 127.0.0.1:8080.")
    if http.secret_key and not http.public_key:
        raise CarouselError("With http.secret_key set, the demo's page needs http.public_key too.")
