"""`carousel ranker`: run a ranker."""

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
@users_option
@service_options
def ranker(settings: Settings, tied: bool) -> None:
    """Answer requests with carousels. Run as many as there are partitions."""
    host.run("ranker", RankerService, settings, tied)
