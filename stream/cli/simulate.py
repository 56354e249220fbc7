"""`carousel simulate`: compare policies on simulated users."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource
from msgspec.structs import replace
from rich.progress import Progress

from stream import policies
from stream.cli.options import NEW_FILE, json_option, report, setting, stderr, with_settings
from stream.cli.reading import INPUT, column_option, query_option
from stream.cli.simulate_log import LogFiles, simulate_log
from stream.cli.worlds import LoadWorld, any_world_options, browse_option
from stream.config import Settings
from stream.config.learning import FeedbackRule
from stream.config.ranking import XquadKind, XquadSettings
from stream.errors import CarouselError
from stream.files.dates import DateForm
from stream.files.interactions import COLUMNS
from stream.offline.simulation import Scenario
from stream.offline.simulation import report as results
from stream.offline.simulation.comparison import Comparison
from stream.world import Reward

_COUNT = click.IntRange(1, 1_000_000)
_OF_A_LOG = ("interactions", "kind", "columns", "query", "dates")
_OF_A_WORLD = ("world", "users", "chances", "base_chance", "users_per_round", "reward")


def _choice(literal: object) -> "click.Choice[str]":
    return click.Choice(get_args(literal))


@click.command(context_settings={"show_default": True})
@any_world_options
@click.option(
    "--interactions",
    type=INPUT,
    multiple=True,
    help="Orders or views, in place of a world.",
)
@click.option("--kind", metavar="KIND", help="Of the log's rows with none.")
@column_option(COLUMNS)
@query_option("the log")
@click.option("--dates", type=_choice(DateForm), help="How to read the log's doubtful dates.")
@click.option("--save-model", type=NEW_FILE, help="Write a model of the log and --items.")
@click.option("--policy", metavar="A,B", help=f"Any of {', '.join(policies.POLICIES)}.")
@click.option("--rounds", type=_COUNT, default=100, help="The policy learns after each.")
@click.option("--users-per-round", type=_COUNT, default=20_000, help="Drawn with replacement.")
@setting("--size", "rank.size", metavar="N", help="Slots in a carousel.  [default: 12]")
@setting("--visible", "join.visible", metavar="N", help="Seen without swiping.  [default: 3]")
@browse_option
@setting("--feedback", "policy.feedback", type=_choice(FeedbackRule), help="[default: auto]")
@click.option("--reward", type=_choice(Reward), default="any-click", help="A list's value.")
@setting("--xquad", "xquad.kind", type=_choice(XquadKind), help="[default: off]")
@click.option("--lambda", "lambdas", metavar="X,Y", help="xQuAD's λ; several make a sweep.")
@setting("--half-life", "policy.half_life", metavar="ROUNDS", help="Forget at this pace.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="The first seed.")
@click.option("--seeds", type=click.IntRange(1, 1000), default=1, help="Runs of each policy.")
@click.option("--plot", type=NEW_FILE, help="Draw the regret, or the sweep, as PNG, SVG or PDF.")
@json_option
@with_settings({"xquad.kind": "off"})
def simulate(
    settings: Settings,
    load_world: LoadWorld,
    policy: str | None,
    lambdas: str | None,
    seed: int,
    seeds: int,
    plot: Path | None,
    save_model: Path | None,
    **plan: Any,
) -> None:
    """Compare policies on simulated users, by the clicks that they lose to the best lists.

    With --interactions, replay your own log beside best sellers and "buy again". Then --rounds is
    40, --browse is fading, and --items is the catalogue.
    """
    names = list(dict.fromkeys(map(str.strip, (policy or settings.policy.name).split(","))))
    xquads = _xquad_variants(settings.xquad, lambdas)
    of_log = {name: plan.pop(name) for name in _OF_A_LOG}
    if plot:
        results.check_picture(plot)
    if of_log["interactions"]:
        for flag in [*_given(_OF_A_WORLD).values(), *["sweep of --lambda"] * (len(xquads) > 1)]:
            raise CarouselError(f"--interactions takes no {flag}.")
        flags = click.get_current_context().params
        files = LogFiles(items=flags["items"], encoding=flags["encoding"], **of_log)
        rules = {name: plan[name] for name in _given(["rounds", "browse"])}
        own = replace(settings, xquad=xquads[0])
        simulate_log(files, own, names, range(seed, seed + seeds), plot, save_model, **rules)
        return
    for flag in _given([*_OF_A_LOG, "save_model"]).values():
        raise CarouselError(f"{flag} needs --interactions.")
    comparison = Comparison(settings, Scenario(**plan), names, xquads, range(seed, seed + seeds))
    world = load_world()
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("", total=comparison.rounds)
        result = comparison.run(world, lambda name: bar.update(task, advance=1, description=name))
    if sweeps := result.get("sweep"):
        report(result, results.sweep_table(sweeps, result["best_fixed_list"]))
        if plot:
            results.plot_sweep(sweeps, plot)
    else:
        report(result, results.regret_table(result["policies"], result["best_fixed_list"]))
        if plot:
            results.plot_regret(result["policies"], plot)


def _given(names: Collection[str]) -> dict[str, str]:
    """Return the flags, by their parameters' names, of those that the user gave."""
    context = click.get_current_context()
    source = context.get_parameter_source
    named = ((each.name or "", each.opts[0]) for each in context.command.params)
    return {n: flag for n, flag in named if n in names and source(n) != ParameterSource.DEFAULT}


def _xquad_variants(xquad: XquadSettings, lambdas: str | None) -> list[XquadSettings]:
    """Return the settings for each λ. To give one turns xQuAD on, unless `--xquad` says not."""
    if lambdas is None:
        return [xquad]
    try:
        weights = sorted({float(text) for text in lambdas.split(",")})
        if not all(0 <= weight <= 1 for weight in weights):
            raise ValueError
    except ValueError:
        raise CarouselError(
            f"--lambda cannot be {lambdas!r}: expected numbers from 0 to 1, such as 0,0.1,0.3."
        ) from None
    flags = click.get_current_context().meta.get("settings", {})
    if xquad.kind == "off" and "xquad.kind" not in flags:
        xquad = replace(xquad, kind=XquadSettings().kind)
    return [replace(xquad, weight=weight) for weight in weights]
