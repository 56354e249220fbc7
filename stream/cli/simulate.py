"""`carousel simulate`: compare policies on simulated users."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import replace
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from stream import policies
from stream.cli.options import NEW_FILE, json_option, report, setting, stderr, with_settings
from stream.cli.worlds import any_world_options, load_any_world
from stream.config import Settings
from stream.config.learning import FeedbackRule
from stream.config.ranking import XquadKind, XquadSettings
from stream.errors import CarouselError
from stream.offline.simulation import Scenario, Simulation, run
from stream.offline.simulation import report as results
from stream.world import Browsing, Reward

_MOST_SLOTS = 12_000_000  # in a round
_COUNT = click.IntRange(1, 1_000_000)


def _choice(literal: object) -> "click.Choice[str]":
    return click.Choice(get_args(literal))


@click.command(context_settings={"show_default": True})
@any_world_options
@click.option("--policy", metavar="A,B", help=f"Any of {', '.join(policies.POLICIES)}.")
@click.option("--rounds", type=_COUNT, default=100, help="The policy learns after each.")
@click.option("--users-per-round", type=_COUNT, default=20_000, help="Drawn with replacement.")
@setting("--size", "rank.size", metavar="N", help="Slots in a carousel.  [default: 12]")
@setting("--visible", "join.visible", metavar="N", help="Seen without swiping.  [default: 3]")
@click.option("--browse", type=_choice(Browsing), default="first-click", help="How users read.")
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
    users: tuple[Path, ...],
    items: tuple[Path, ...],
    world_name: str | None,
    encoding: str | None,
    chances: tuple[Path, ...],
    base_chance: float | None,
    policy: str | None,
    lambdas: str | None,
    seed: int,
    seeds: int,
    plot: Path | None,
    as_json: bool,
    **plan: Any,
) -> None:
    """Compare policies on simulated users, by the clicks that they lose to the best lists."""
    scenario = Scenario(**plan)
    names = list(dict.fromkeys(map(str.strip, (policy or settings.policy.name).split(","))))
    for name in names:
        policies.check(name)
    variants = _xquad_variants(settings.xquad, lambdas)
    if scenario.users_per_round * settings.rank.size > _MOST_SLOTS:
        raise CarouselError(f"A round may have {_MOST_SLOTS:,} slots. Lower --users-per-round.")
    if plot:
        results.check_picture(plot)
    world = load_any_world(world_name, users, items, chances, base_chance, encoding)
    fixed = results.fixed_list(world, settings, scenario)

    sweeps: dict[str, list[results.RunSummary]] = {name: [] for name in names}
    bar = Progress(console=stderr, transient=True, disable=not stderr.is_terminal)
    # The matrices are small, so that more threads only wait for one another.
    with bar, threadpool_limits(1):
        task = bar.add_task("", total=len(names) * len(variants) * seeds * scenario.rounds)
        for name in names:
            bar.update(task, description=name)
            for xquad in variants:
                own = replace(settings, policy=replace(settings.policy, name=name), xquad=xquad)
                simulations = (Simulation(world, own, scenario, seed + n) for n in range(seeds))
                runs = [run(each, partial(bar.advance, task)) for each in simulations]
                summary = results.summarise(runs) | {"feedback": own.policy.feedback_rule}
                if xquad.kind != "off" and xquad.weight != "auto":
                    summary["lambda"] = xquad.weight  # exactly, where a mean may be rounded
                sweeps[name].append(summary)

    summaries = {name: sweep[0] for name, sweep in sweeps.items()}
    result = {
        "world": {"users": len(world.users), "items": len(world.item_ids)},
        **asdict(scenario),
        "size": settings.rank.size,
        "visible": settings.join.visible,
        "feedback": summaries[names[0]]["feedback"],
        "xquad": variants[0].kind,
        "seeds": list(range(seed, seed + seeds)),
        "policies": summaries,
        "best_fixed_list": fixed,
    }
    if len(variants) > 1:
        report(result | {"sweep": sweeps}, as_json, results.sweep_table(sweeps, fixed))
        if plot:
            results.plot_sweep(sweeps, plot)
    else:
        report(result, as_json, results.regret_table(summaries, fixed))
        if plot:
            results.plot_regret(summaries, plot)


def _xquad_variants(xquad: XquadSettings, lambdas: str | None) -> list[XquadSettings]:
    """The settings for each λ. To give one is to ask for xQuAD, unless `--xquad` says otherwise."""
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
