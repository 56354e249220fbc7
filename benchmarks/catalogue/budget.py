"""What budgets of 2, 5 and 10% cost in true clicks, and how much of the long tail they show."""

from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.preferences import worlds
from benchmarks.preferences.experiments import Store
from stream import config
from stream.offline.simulation import Run, Simulation

FOLDER = click.Path(file_okay=False, path_type=Path)
_WORLDS = (*worlds.REAL, "shop")


@click.command(help=__doc__)
@click.option("--data", type=FOLDER, help=f"Holds the folders {', '.join(worlds.REAL)}.")
@click.option("--world", "names", multiple=True, type=click.Choice(worlds.NAMES))
@click.option("--budget", "budgets", multiple=True, type=float, default=(0.02, 0.05, 0.1))
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--store", type=FOLDER, help="Keep finished runs here, and reuse those found.")
def main(
    data: Path | None,
    names: tuple[str, ...],
    budgets: tuple[float, ...],
    seeds: int,
    store: Path | None,
) -> None:
    if store:
        store.mkdir(parents=True, exist_ok=True)
    print(
        "| world | budget | clicks kept | in the worst seed | tail share | of visible slots | λ |"
    )
    print("|---|" + "---:|" * 6)
    for name in names or (_WORLDS if data else ["shop"]):
        site, plain = worlds.site(name, data), None
        for budget in (0, *budgets):
            with threadpool_limits(1):
                runs = _runs(Store(store, seeds), site, budget)
            plain = plain or runs
            kept = runs["clicks"].mean() / plain["clicks"].mean()
            worst = (runs["clicks"] / plain["clicks"]).min()
            shares = " | ".join(f"{runs[each].mean():.1%}" for each in ("tail", "visible_tail"))
            cells = f"{kept:.1%} | {worst:.1%} | {shares} | {runs['lambda'].mean():.2f}"
            print(f"| `{name}` | {budget:.0%} | {cells} |", flush=True)


def _runs(store: Store, site: worlds.Site, budget: float) -> dict[str, np.ndarray]:
    settings = config.load(
        {"policy.taste": False} | ({"xquad.budget": budget} if budget else {"xquad.kind": "off"})
    )

    def play(seed: int) -> Run:
        return _measure(Simulation(site.world, settings, site.scenario, seed))

    runs = [store.measures(f"{site.name} budget {budget}", n, play) for n in range(store.seeds)]
    return {name: np.array([each[name] for each in runs]) for name in runs[0]}


def _measure(simulation: Simulation) -> Run:
    """As in `simulate`, the tail's share is of the last fifth of the rounds, by the final tail."""
    rounds = [simulation.step() for _ in range(simulation.scenario.rounds)]
    late = np.vstack([played.carousels.items for played in rounds[-len(rounds) // 5 :]])
    in_tail = simulation.learner.model().tail[late]
    measures = {
        "clicks": np.mean([played.expected_clicks / len(played.carousels) for played in rounds]),
        "tail": in_tail.mean(),
        "visible_tail": in_tail[:, : simulation.settings.join.visible].mean(),
        "lambda": simulation.budget.weight,
    }
    return Run([], {name: float(value) for name, value in measures.items()})


if __name__ == "__main__":
    main()
