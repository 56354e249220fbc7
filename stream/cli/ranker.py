"""`carousel ranker`: run a ranker."""

from pathlib import Path

import click

from stream.cli.options import setting
from stream.cli.service import service_options, users_option
from stream.config import Settings
from stream.services import host
from stream.services.ranker import RankerService


@click.command()
@setting("--size", "rank.size", metavar="N", help="Slots, where a request gives no size.")
@setting("--xquad", "xquad.kind", metavar="KIND", help="off, binary, smooth or smooth-count.")
@setting(
    "--budget", "xquad.budget", metavar="X", help="The share of clicks that the tail may cost."
)
@setting("--lambda", "xquad.lambda", metavar="X", help="A fixed weight of the tail, 0 to 1.")
@setting("--http", "http.address", metavar="HOST:PORT", help="Also serve the HTTP API there.")
@click.option("--demo-folder", type=Path, hidden=True)  # also serve the page of the demo there
@users_option
@service_options
def ranker(settings: Settings, demo_folder: Path | None, tied: bool) -> None:
    """Answer requests with carousels. Run as many as there are partitions."""
    if not settings.http.address:
        host.run("ranker", RankerService, settings, tied)
        return
    from stream.demo import page  # these load a web server, which a ranker on Kafka does without
    from stream.services.ranker.http.access import Access
    from stream.services.ranker.http.service import HttpRanker

    access = Access(settings.http)
    more_routes = page.routes(demo_folder, settings.http.public_key) if demo_folder else []
    host.run("ranker", lambda context: HttpRanker(context, access, more_routes), settings, tied)
