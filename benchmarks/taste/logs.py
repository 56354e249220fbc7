"""Expected clicks a carousel on real logs under simulated browsing, beside tuned peers.

    python -m benchmarks.taste.logs FOLDER...

Each folder has `interactions.csv.gz` and `items.csv`. A peer's settings are searched one at a time,
on the very log that is reported, over fewer rounds. That favours the peers: ours has its defaults.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.taste.peers import Als, Ease, Knn
from stream import config
from stream.files.interactions import read_interactions
from stream.files.items import read_items
from stream.offline.simulation.contestants import BestSellers, BuyAgain, Ours
from stream.offline.simulation.visits import Contest, Earned, Visits

_FILTERS = {"only_new": (False, True), "half_life_days": (30, 3, 120), "memory": (300, 5)}
_HALF_LIVES = {"half_life_days": (7, 0.5, 1, 2, 4, 14, 30)}
# Each peer, the rounds of its search, and the values to try. The first is where it starts.
PEERS = {
    "best sellers": (BestSellers, 40, {"only_new": (False, True), **_HALF_LIVES}),
    "buy again": (BuyAgain, 40, _HALF_LIVES),
    "buy again × popularity": (BuyAgain, 40, {"power": (0.25, 0.125, 0.5), **_HALF_LIVES}),
    "item kNN": (Knn, 4, {**_FILTERS, "neighbours": (100, 5, 20, 500)}),
    "ALS": (
        Als,
        4,
        {**_FILTERS, "factors": (64, 8, 192), "regularization": (10, 50), "alpha": (5, 1, 20)},
    ),
    "EASE": (Ease, 4, {**_FILTERS, "regularization": (300, 50, 2_000)}),
}


def tuned(kind: type[BestSellers], contest: Contest, values: dict) -> dict:
    """Return the best settings that changing one at a time finds."""
    best = {name: tried[0] for name, tried in values.items()}
    most = contest.play(kind(contest.visits, **best)).clicks
    for name, tried in values.items():
        for value in tried[1:]:
            clicks = contest.play(kind(contest.visits, **best | {name: value})).clicks
            if clicks > most:
                best, most = best | {name: value}, clicks
    return best


def show(name: str, runs: list[Earned], note: object) -> None:
    clicks, new = np.mean([run[:2] for run in runs], axis=0)
    click.echo(f"  {name:26}{clicks:.4f}  new to the user {new:.4f}  {note}")


@click.command()
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=5, help="Of ours.")
@click.option("--peers/--no-peers", default=True)
@threadpool_limits.wrap(limits=1)
def main(folders: tuple[Path, ...], seeds: int, peers: bool) -> None:
    for folder in folders:
        click.echo(folder.name)
        visits = Visits(read_interactions([folder / "interactions.csv.gz"]))
        contest, catalogue = Contest(visits), read_items([folder / "items.csv"]).catalogue()
        settings = config.load({"xquad.kind": "off"})
        runs = [contest.play(Ours(visits, catalogue, settings, n), n) for n in range(seeds)]
        if runs:
            show("ours", runs, np.round([run.clicks for run in runs], 4))
        for name, (kind, rounds, values) in PEERS.items() if peers else ():
            best = tuned(kind, replace(contest, rounds=rounds), values)
            show(name, [contest.play(kind(visits, **best))], best)


if __name__ == "__main__":
    main()
