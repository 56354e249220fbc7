"""How much of the rest of a later basket `together` finds, beside a count of co-purchases.

    python -m benchmarks.taste.baskets FOLDER [--rows 20]

Both learn from the first four fifths of the visits. Each later basket gives a few items, drawn
at random, and 12 are asked for. With `--rows`, it also prints rows of each source by title.
"""

from pathlib import Path

import click
import numpy as np
from scipy import sparse

from stream import Recommender
from stream.files.interactions import read_interactions
from stream.files.items import read_items
from stream.offline.simulation.visits import Visits

SOURCES = ("for_you", "similar", "together", "trending", "again")
_SIZE = 12


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rows", default=0)
def main(folder: Path, rows: int) -> None:
    visits = Visits(read_interactions([folder / "interactions.csv.gz"]))
    described, ids = read_items([folder / "items.csv"]).catalogue().attributes, visits.item_ids
    known, rng = len(visits) * 4 // 5, np.random.default_rng(0)
    recommender = Recommender(
        {"xquad.kind": "off"} | {f"surfaces.{s}.source": s for s in SOURCES}, 0
    )
    recommender.update_items(
        {"item_id": i, "active": True, "attributes": described.get(i)} for i in ids
    )
    recommender.learn(interactions=[each for own in visits.interactions[:known] for each in own])

    edges = np.cumsum([0, *map(len, visits.items[:known])])
    bought = sparse.csr_array(
        (np.ones(edges[-1]), np.concatenate(visits.items[:known]), edges), (known, len(ids))
    )
    counts = (bought.T @ bought).toarray()
    for given in (1, 3):
        baskets = [rng.permutation(own) for own in visits.items[known:] if len(own) > given]
        served = recommender.rank(
            {
                "request_id": "r",
                "surface": "together",
                "context_items": [ids[i] for i in own[:given]],
            }
            for own in baskets
        )
        found = np.zeros((2, 2))
        for own, response in zip(baskets, served, strict=True):
            scores = counts[own[:given]].sum(axis=0)
            scores[own[:given]] = -1
            lists = [visits.numbers[i] for i in response.items], np.argsort(-scores)[:_SIZE]
            hits = [np.isin(each, own[given:]).sum() for each in lists]
            found += np.outer(hits, [1, 1 / len(own[given:])]) / len(baskets)
        for name, (items, share) in zip(("together", "the count"), found, strict=True):
            click.echo(f"given {given}: {name} finds {items:.2f} items, {share:.1%} of the rest")

    def titles(item_ids: list[str]) -> str:
        return "; ".join(str(described.get(i, {}).get("title", i)).lower() for i in item_ids)

    for source in SOURCES if rows else ():
        click.echo(f"\n{source}")
        for visit in rng.choice(known, rows):
            user_id, context = visits.user_ids[visit], [ids[rng.choice(visits.items[visit])]]
            asked = {"request_id": "r", "surface": source, "size": 4, "user_id": user_id}
            asked |= {"context_items": context} if source in ("similar", "together") else {}
            (row,) = recommender.rank([asked])
            click.echo(
                f"  {titles(asked.get('context_items', ())) or user_id} → {titles(row.items)}"
            )


if __name__ == "__main__":
    main()
