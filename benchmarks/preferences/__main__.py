"""python -m benchmarks.preferences [--data FOLDER] [--world NAME]… [EXPERIMENT…]"""

import sys
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from benchmarks.preferences import worlds
from benchmarks.preferences.experiments import EXPERIMENTS, Store

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(EXPERIMENTS)))
@click.option("--data", type=FOLDER, help=f"Holds the folders {', '.join(worlds.REAL)}.")
@click.option("--world", "chosen", multiple=True, type=click.Choice(worlds.NAMES))
@click.option("--seeds", type=click.IntRange(1), default=5)
@click.option("--store", type=FOLDER, help="Keep finished runs here, and reuse those found.")
def main(
    names: tuple[str, ...],
    data: Path | None,
    chosen: tuple[str, ...],
    seeds: int,
    store: Path | None,
) -> None:
    """Run the experiments named, or `default`. The exit status is 1 if a target is missed."""
    if not data and set(chosen) & set(worlds.REAL):
        raise click.UsageError("The worlds of real preferences need --data.")
    chosen = chosen or tuple(name for name in worlds.NAMES if data or name not in worlds.REAL)
    sites = [worlds.site(name, data) for name in chosen]
    if store:
        store.mkdir(parents=True, exist_ok=True)
    missed = False
    for name in names or ["default"]:
        click.echo(f"\n{name}: {EXPERIMENTS[name].__doc__}")
        for site in sites:
            with threadpool_limits(1):
                targets = EXPERIMENTS[name](Store(store, seeds), site)
            for target, met in targets.items():
                click.echo(f"    {'met' if met else 'MISSED':7}{target}")
                missed |= not met
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
