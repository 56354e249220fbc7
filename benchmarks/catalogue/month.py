"""Memory and clicks over a month in which 200 of 1,000 items are replaced each hour."""

import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.catalogue.site import Site
from stream import Recommender
from stream.events import Click, Impression, Item, Request
from stream.files import checkpoints

_LIVE, _HOURLY, _START = 1_000, 200, 1_700_000_000


@click.command(help=__doc__)
@click.option("--days", default=30, show_default=True)
@click.option("--carousels", default=500, show_default=True, help="In each hour.")
@click.option("--hours", type=click.IntRange(1, 4), default=1, help="Between updates.")
def main(days: int, carousels: int, hours: int) -> None:
    site, recommender = Site(_LIVE + _HOURLY * 24 * days), Recommender(seed=0)
    recommender.update_items(map(site.item, range(_LIVE)))
    print("| day | items ever | in the model | checkpoint, MB | peak, MB | clicks | at random |")
    print("|---:" * 7 + "|")
    for day in range(1, days + 1):
        starts = range(24 * day - 24, 24 * day, hours)
        steps = [_step(site, recommender, start, hours, hours * carousels) for start in starts]
        served, blind = np.mean(steps, axis=0)
        with TemporaryDirectory() as folder:
            recommender.save(path := Path(folder, "model"))
            size, known = path.stat().st_size, len(checkpoints.read(path).item_ids)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # on Linux
        cells = (
            f"{_LIVE + _HOURLY * 24 * day:,} | {known:,} | {size / 1e6:.0f} | {resident / 1e6:.0f}"
        )
        print(f"| {day} | {cells} | {served:.4f} | {blind:.4f} |", flush=True)


def _step(
    site: Site, recommender: Recommender, hour: int, hours: int, count: int
) -> tuple[float, float]:
    """Serve, learn and restock. Return the expected clicks a carousel, and a random list's."""
    oldest, replaced, now = hour * _HOURLY, hours * _HOURLY, _START + 3600 * hour
    users, attributes = site.users(count, named=1)
    responses = recommender.rank(Request(str(n), attributes=a) for n, a in enumerate(attributes))
    lists = np.array([response.items for response in responses], int)
    chances = site.chances(users, lists)
    clicked = np.argwhere(site.rng.random(chances.shape) < chances)
    recommender.learn(
        [Impression(r.request_id, r.items, timestamp=now) for r in responses],
        [Click(str(row), str(lists[row, slot])) for row, slot in clicked],
    )
    recommender.update_items(Item(str(n), False) for n in range(oldest, oldest + replaced))
    recommender.update_items(map(site.item, range(oldest + _LIVE, oldest + _LIVE + replaced)))
    blind = site.chances(users, oldest + site.rng.integers(_LIVE, size=lists.shape))
    return chances.sum() / count, blind.sum() / count


if __name__ == "__main__":
    main()
