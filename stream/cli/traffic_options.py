"""The flags that `traffic` and `demo` share."""

from typing import get_args

import click

from stream.cli.options import Command, brokers_option, json_option, setting
from stream.cli.worlds import world_options
from stream.world import Browsing

POSITIVE = click.FloatRange(0, 1e9, min_open=True)


def traffic_options(command: Command) -> Command:
    for option in (
        json_option,
        brokers_option,
        click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the users' choices."),
        click.option(
            "--browse",
            type=click.Choice(get_args(Browsing)),
            default="first-click",
            show_default=True,
        ),
        setting("--visible", "join.visible", metavar="N", help="Slots visible without swiping."),
        setting("--size", "rank.size", metavar="N", help="Slots of a carousel."),
        world_options,
    ):
        command = option(command)
    return command
