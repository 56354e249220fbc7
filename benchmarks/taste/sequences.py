"""NDCG@10 on users' sequences, leaving the last item out and ranking all items.

    python -m benchmarks.taste.sequences FOLDER [NAME...]

FOLDER is `data/` of github.com/aHuiWang/CIKM2020-S3Rec. The item before the last is input, and is
not learned from. The others get rising made-up times within one hour.
"""

import json
from pathlib import Path

import click
import numpy as np

from stream import Recommender

SETTINGS = {"policy.exploration": 0, "policy.trial_share": 0, "xquad.kind": "off"}
NAMES = ("Beauty", "Toys_and_Games", "Sports_and_Outdoors")
_START, _HOUR = 1.7e9, 3600


def ndcg(sequences: dict[str, list[str]], attributes: dict[str, list[int]]) -> float:
    recommender = Recommender(SETTINGS, seed=0)
    recommender.update_items(
        {"item_id": item, "active": True, "attributes": {"tags": attributes.get(item)}}
        for item in dict.fromkeys(item for items in sequences.values() for item in items)
    )
    known = [(user, item) for user, items in sequences.items() for item in items[:-2]]
    recommender.learn(
        interactions=[
            {"user_id": user, "item_id": item, "timestamp": _START + _HOUR * n / len(known)}
            for n, (user, item) in enumerate(known)
        ]
    )
    responses = recommender.rank(
        {"request_id": user, "user_id": user, "context_items": items[-2:-1], "size": 10}
        for user, items in sequences.items()
    )
    hits = [[item == sequences[r.user_id][-1] for item in r.items] for r in responses]
    return float(np.mean(hits, axis=0) @ (1 / np.log2(np.arange(2, 12))))


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
def main(folder: Path, names: tuple[str, ...]) -> None:
    for name in names or NAMES:
        lines = map(str.split, (folder / f"{name}.txt").read_text().splitlines())
        sequences = {user: items for user, *items in lines}
        attributes = json.loads((folder / f"{name}_item2attributes.json").read_bytes())
        both = ndcg(sequences, attributes), ndcg(sequences, {})
        click.echo(f"{name:22}{both[0]:.4f} with attributes, {both[1]:.4f} without")


if __name__ == "__main__":
    main()
