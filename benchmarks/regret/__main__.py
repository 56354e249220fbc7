"""python -m benchmarks.regret --users USERS.csv --items playlist_features.csv [EXPERIMENT…]"""

import sys
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.regret.experiments import EXPERIMENTS, total
from benchmarks.regret.runs import Store
from stream.cli.options import FILE
from stream.files.items import read_weights
from stream.files.users import read_users
from stream.offline.simulation import Scenario
from stream.offline.simulation.report import plot_regret
from stream.world import World

FOLDER = click.Path(file_okay=False, path_type=Path)
_PLOTTED = ("paper", "default", "drift")


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(EXPERIMENTS)))
@click.option("--users", type=FILE, required=True, help="Users in Deezer's format.")
@click.option("--items", type=FILE, required=True, help="Deezer's playlist_features.csv.")
@click.option("--seeds", type=click.IntRange(1), default=3)
@click.option("--store", type=FOLDER, help="Keep finished runs here, and reuse those found.")
@click.option("--plots", type=FOLDER, help="Draw the plots into this folder.")
def main(
    names: tuple[str, ...],
    users: Path,
    items: Path,
    seeds: int,
    store: Path | None,
    plots: Path | None,
) -> None:
    """Run the experiments named, or all. The exit status is 1 if a target is missed."""
    table = read_users(users)
    world = World(table.users, table.ids, read_weights(items))
    for folder in filter(None, (store, plots)):
        folder.mkdir(parents=True, exist_ok=True)
    missed = False
    for name in names or EXPERIMENTS:
        with threadpool_limits(1):
            found = EXPERIMENTS[name](Store(store, seeds, Scenario()), world)
        click.echo(f"\n{name}: {EXPERIMENTS[name].__doc__}")
        for label, summary in found.summaries.items():
            margin = summary["high"][-1] - total(summary) if summary["high"] else np.nan
            click.echo(
                f"  {label:40}{total(summary):11,.0f} ± {margin:<7,.0f}"
                f"{summary['regret_last_rounds']:8,.1f} a round at the end"
                f"{summary['cpu_seconds']:5.0f} CPU s a run"
            )
        for label, figure in found.figures.items():
            click.echo(f"  {label}: {np.round(figure, 3).tolist()}")
        for target, met in found.targets.items():
            click.echo(f"  {'met' if met else 'MISSED':7}{target}")
            missed |= not met
        if plots and name in _PLOTTED:
            plot_regret(found.summaries, plots / f"regret-{name}.png")
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
