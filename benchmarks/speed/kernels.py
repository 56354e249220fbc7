"""Requests a CPU-second of each way to score items, draw, and keep the best 100.

It shows from what size of catalogue the kernel for tiles pays for itself. Prints a table.
"""

from functools import partial

import click
import numpy as np

from benchmarks.speed.timing import Trial, interleave, per_cpu_second, rounded
from stream import config
from stream.batch import Users
from stream.core.learn import Learner
from stream.core.observation import Observation
from stream.core.rank import warm_up
from stream.core.rank.tiles import top_k_of_tiles
from stream.core.rank.top_k import top_k
from stream.core.user_context import pack
from stream.policies import scorer

_COLUMNS, _REQUESTS, _DEPTH, _TILE = 30, 256, 100, 1024


@click.command(help=__doc__)
@click.option("--items", multiple=True, default=(862, 10_000, 50_000), show_default=True)
@click.option("--repeats", default=5, show_default=True)
def main(items: tuple[int, ...], repeats: int) -> None:
    warm_up()
    print("| items | `top_k` of all | `top_k` of each tile | `top_k_of_tiles` |")
    print("|---:|---:|---:|---:|")
    for count in items:
        results = interleave(_trials(count), repeats).values()
        print(f"| {count:,} |", *(f"{rounded(np.median(each))} |" for each in results))


def _trials(count: int) -> dict[str, Trial]:
    rng, learner = np.random.default_rng(0), Learner(config.load().learner, 0)
    for item in range(count):
        learner.items.set_active(str(item), True)
    features = [pack(row) for row in rng.normal(size=(2_000, _COLUMNS)).tolist()]
    lists = rng.choice(count, (len(features), 3)).astype(str).tolist()
    learner.learn(
        learner.encode(
            [
                Observation("", 0, own, [0] * (row % 8 == 0), 3, features=features[row])
                for row, own in enumerate(lists)
            ]
        )
    )
    model = learner.model()
    whole = scorer(model.policy, model.exported)
    tiles = [*map(whole.subset, np.split(np.arange(count), range(_TILE, count, _TILE)))]
    users = Users.unpack(features[:_REQUESTS], [None] * _REQUESTS, _COLUMNS)
    allowed, masks = np.ones((1, count), bool), np.zeros(_REQUESTS, np.int64)

    def of_all() -> int:
        rows = max(32, 256 * 1024 // count)  # as the ranker's chunks are
        some = users[:rows]
        top_k(whole.score(some, rng), allowed, masks[:rows], masks[:rows] + _DEPTH, rng)
        return len(some)

    def of_each_tile() -> int:
        best = partial(top_k, allowed=allowed, masks=masks, depths=masks + _DEPTH, rng=rng)
        np.argpartition(np.hstack([best(t.score(users, rng))[1] for t in tiles]), -_DEPTH)
        return len(users)

    def of_tiles() -> int:
        top_k_of_tiles((t.score(users, rng) for t in tiles), allowed, masks, masks + _DEPTH, rng)
        return len(users)

    return {way.__name__: per_cpu_second(way) for way in (of_all, of_each_tile, of_tiles)}


if __name__ == "__main__":
    main()
