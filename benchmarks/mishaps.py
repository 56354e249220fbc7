"""python -m benchmarks.mishaps: the clicks that `Recommender` earns after bad data."""

from collections.abc import Callable
from dataclasses import dataclass

import click
import numpy as np
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from stream import Recommender
from stream.world import browse, expected_clicks

BATCHES = 24
_ITEMS, _GENRES, _COUNTRIES, _SLOTS, _VISIBLE = 200, 8, 5, 6, 3
SETTINGS = {"rank.size": _SLOTS, "xquad.kind": "off"}
_CHANCE = 0.04  # of the median item


@dataclass
class Batch:
    """What a site reports of some carousels. A mishap may change any of it."""

    number: int
    rng: np.random.Generator
    users: list[dict]
    items: np.ndarray  # (carousels, slots)
    clicks: np.ndarray  # (carousels, slots)
    late: bool = False  # the clicks come with the next batch


def clean(batch: Batch) -> None:
    """None."""


def silent_start(batch: Batch) -> None:
    """The first batch has no clicks."""
    batch.clicks &= batch.number > 0


def silent_third(batch: Batch) -> None:
    """The first eight batches have no clicks."""
    batch.clicks &= batch.number >= 8


def outage(batch: Batch) -> None:
    """Batches 5 to 12 have no clicks."""
    batch.clicks &= not 4 <= batch.number < 12


def late(batch: Batch) -> None:
    """Clicks are always a batch late."""
    batch.late = True


def all_clicked(batch: Batch) -> None:
    """Every slot of the first batch is clicked."""
    batch.clicks |= batch.number == 0


def each_clicked(batch: Batch) -> None:
    """Every carousel of the first batch has a click."""
    if batch.number == 0:
        rows = np.arange(len(batch.items))
        batch.clicks[rows, batch.rng.integers(_VISIBLE, size=len(rows))] = True


def always_first(batch: Batch) -> None:
    """In the first batch one item is always first, and always the only click."""
    if batch.number == 0:
        batch.items[batch.items == 0] = batch.items[(batch.items == 0).any(axis=1), 0]
        batch.items[:, 0], batch.clicks[:] = 0, np.arange(_SLOTS) == 0


def bots(batch: Batch) -> None:
    """A twentieth of the visitors click every slot."""
    batch.clicks[batch.rng.random(len(batch.items)) < 0.05] = True


def visible_bots(batch: Batch) -> None:
    """A twentieth of the visitors click every visible slot."""
    batch.clicks[batch.rng.random(len(batch.items)) < 0.05, :_VISIBLE] = True


def sentinels(batch: Batch) -> None:
    """7% of the ages are −999."""


Mishap = Callable[[Batch], None]
MISHAPS: dict[str, Mishap] = {
    each.__name__: each
    for each in (
        *(silent_start, silent_third, outage, late, all_clicked, each_clicked, always_first),
        *(sentinels, bots, visible_bots),
    )
}


def play(
    mishap: Mishap,
    seed: int,
    size: int = 300,
    first: int | None = None,
    recommender: Recommender | None = None,
) -> float:
    """Return the expected clicks a carousel over the last third of a run.

    A batch has `size` carousels, or `first` if it is the first.
    """
    world, arrivals, browsing, damage = np.random.default_rng(seed).spawn(4)
    genres = world.integers(_GENRES, size=_ITEMS)
    appeal = logit(_CHANCE) + world.normal(0, 0.5, _ITEMS) + world.normal(0, 0.3, _GENRES)[genres]
    by_country = world.normal(0, 0.3, (_COUNTRIES, _GENRES))[:, genres]
    by_age = world.normal(0, 0.5, _GENRES)[genres]
    recommender = recommender or Recommender(SETTINGS, seed)
    recommender.update_items(
        {"item_id": str(item), "active": True, "attributes": {"genre": f"genre-{genre}"}}
        for item, genre in enumerate(genres)
    )
    earned, waiting = [], []
    for number in range(BATCHES):
        count = first if first and not number else size
        countries, ages = arrivals.integers(_COUNTRIES, size=count), arrivals.normal(size=count)
        given = np.round(42 + 13 * ages)
        if mishap is sentinels:
            given[damage.random(count) < 0.07] = -999
        users = [
            {"request_id": f"{number}-{n}", "attributes": {"country": f"c{country}", "age": age}}
            for n, (country, age) in enumerate(zip(countries, given.tolist(), strict=True))
        ]
        items = np.array([response.items for response in recommender.rank(users)], int)
        chances = expit(
            appeal[items] + by_country[countries[:, None], items] + ages[:, None] * by_age[items]
        )
        earned.append(expected_clicks("swipe", chances, _VISIBLE).mean())
        batch = Batch(number, damage, users, items, browse("swipe", chances, _VISIBLE, browsing))
        mishap(batch)
        shown, clicks = _events(batch)
        recommender.learn(shown, waiting + ([] if batch.late else clicks))
        waiting = clicks if batch.late else []
    return float(np.mean(earned[-BATCHES // 3 :]))


def _events(batch: Batch) -> tuple[list[dict], list[dict]]:
    ids = batch.items.astype(str).tolist()
    shown = [user | {"items": own} for user, own in zip(batch.users, ids, strict=True)]
    clicks = [
        {"request_id": shown[row]["request_id"], "item_id": ids[row][slot]}
        for row, slot in np.argwhere(batch.clicks).tolist()
    ]
    return shown, clicks


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(MISHAPS)))
@click.option("--seeds", type=click.IntRange(1), default=20)
@click.option("--size", type=click.IntRange(1), default=300, help="Carousels a batch.")
@click.option("--first", type=click.IntRange(1), help="Carousels in the first batch.")
def main(names: tuple[str, ...], seeds: int, size: int, first: int | None) -> None:
    """Print the share of a clean run's clicks that is earned after each mishap."""

    def over_seeds(mishap: Mishap) -> np.ndarray:
        return np.array([play(mishap, seed, size, first) for seed in range(seeds)])

    with threadpool_limits(1):
        usual = over_seeds(clean)
        click.echo(f"A clean run earns {usual.mean():.4f} clicks a carousel.")
        for name in names or MISHAPS:
            found = over_seeds(MISHAPS[name])
            kept, worst = found.mean() / usual.mean(), (found / usual).min()
            click.echo(f"{kept:6.1%}  worst seed {worst:6.1%}  {MISHAPS[name].__doc__}")


if __name__ == "__main__":
    main()
