"""`carousel joiner`: run a joiner."""

import click

from stream.cli.options import setting
from stream.cli.service import resync_option, service_options
from stream.config import Settings
from stream.services import host
from stream.services.joiner import Joiner


@click.command()
@setting(
    "--window",
    "join.window",
    metavar="TIME",
    help="How far from its impression a click may be stamped.",
)
@setting("--wait", "join.wait", metavar="TIME", help="How long an event waits to be learned.")
@setting("--horizon", "join.horizon", metavar="TIME", help="How far apart events may arrive.")
@setting("--visible", "join.visible", metavar="N", help="Slots visible without swiping.")
@resync_option
@service_options
def joiner(settings: Settings, resync: bool, tied: bool) -> None:
    """Join impressions with their clicks. Run as many as there are partitions."""
    host.run("joiner", lambda context: Joiner(context, resync), settings, tied)
