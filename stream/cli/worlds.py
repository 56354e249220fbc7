"""The flags that choose a simulated world, and the world that they choose."""

from collections.abc import Sequence
from pathlib import Path

import click

from stream.cli.options import Command
from stream.cli.reading import INPUT, encoding_option
from stream.errors import CarouselError
from stream.world import BaseWorld, World, reference_world, shop_world, small_world


def world_options(command: Command) -> Command:
    """The worlds of true weights."""
    return _options(command, ["reference", "small"], "True weights: dim_0…, the bias last.")


def any_world_options(command: Command) -> Command:
    """Those, and the worlds with attributes and a table of chances."""
    chances = click.option(
        "--chances", type=INPUT, multiple=True, help="Preferences: user_id, item_id, chance."
    )
    base = click.option(
        "--base-chance",
        type=float,
        metavar="P",
        help="The chance of a pair that --chances leaves out.  [default: 0]",
    )
    items = (
        "True weights: dim_0…, the bias last. "
        "With --chances: item_id, first_round?, last_round?, attributes…"
    )
    return _options(chances(base(command)), ["reference", "small", "shop"], items)


def load_world(
    name: str | None, users: Sequence[Path], items: Sequence[Path], encoding: str | None
) -> World:
    if not (users or items):
        return small_world(0) if name == "small" else reference_world(0)
    if not users or not items or name:
        raise CarouselError("Give both --users and --items, or else --world.")
    from stream.files.table import Reading  # which loads a database engine
    from stream.files.users import read_users, read_weights

    reading = Reading(encoding=encoding)
    table, weights = read_users(users, reading=reading), read_weights(items, reading)
    try:
        return World(table.users, table.ids, weights)
    except CarouselError as error:
        raise CarouselError(f"{users[0]} and {items[0]} do not fit. {error}") from None


def load_any_world(
    name: str | None,
    users: Sequence[Path],
    items: Sequence[Path],
    chances: Sequence[Path],
    base_chance: float | None,
    encoding: str | None,
) -> BaseWorld:
    if not chances:
        if base_chance is not None:
            raise CarouselError("--base-chance needs --chances.")
        if name == "shop" and not (users or items):
            return shop_world(0)
        return load_world(name, users, items, encoding)
    if not users or not items or name:
        raise CarouselError("--chances needs --users and --items, and no --world.")
    if not 0 <= (base_chance or 0) <= 1:
        raise CarouselError(
            f"--base-chance cannot be {base_chance}: expected a chance from 0 to 1."
        )
    from stream.files.preferences import read_world  # which loads a database engine
    from stream.files.table import Reading

    return read_world(users, items, chances, base_chance or 0, Reading(encoding=encoding))


def _options(command: Command, names: list[str], items_help: str) -> Command:
    users = click.option(
        "--users", type=INPUT, multiple=True, help="Users: user_id?, segment?, dim_0…"
    )
    items = click.option("--items", type=INPUT, multiple=True, help=items_help)
    name = click.option(
        "--world",
        "world_name",
        type=click.Choice(names),
        help="A built-in world in place of files.  [default: reference]",
    )
    return users(items(name(encoding_option(command))))
