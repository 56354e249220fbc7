"""A generated site on which an item's appeal in a carousel is not its popularity.

    python -m benchmarks.taste.appeal

Users browse the site by their taste in groups of items. In a carousel they click by that taste and
by the item's picture, of which their browsing says nothing. So taste and the bandit each know half.
"""

from dataclasses import dataclass

import click
import numpy as np
from scipy.special import expit, softmax

from stream import Recommender
from stream.world import browse, expected_clicks

_GROUPS, _USERS, _VIEWS, _VISIBLE = 12, 2_000, 8, 3
_START = 1.7e9


@dataclass(frozen=True)
class Site:
    """The spreads are standard deviations in logits."""

    items: int = 300
    appeal: float = 1.0
    rounds: int = 30
    users_per_round: int = 1_000

    def clicks(self, seed: int, taste: bool = True, bandit: bool = True) -> float:
        """Return the expected clicks a carousel. With no bandit, no carousel is learned from."""
        rng, items = np.random.default_rng(seed), np.arange(self.items)
        likes = 2.0 * (rng.integers(_GROUPS, size=(_USERS, 1)) == items % _GROUPS)
        on_site = likes + rng.normal(0, 0.8, self.items)
        chances = expit(on_site + rng.normal(0, self.appeal, self.items) - 6)
        settings = {"xquad.kind": "off", "policy.taste": taste}
        recommender = Recommender(settings | ({} if bandit else {"policy.exploration": 0}), seed)
        recommender.update_items({"item_id": item, "active": True} for item in items)
        recommender.learn(
            interactions=[
                {"user_id": user, "item_id": item, "timestamp": _START - rng.uniform(0, 30 * 86400)}
                for user, own in enumerate(softmax(on_site, axis=1))
                for item in rng.choice(items, _VIEWS, p=own)
            ]
        )
        earned = []
        for number in range(self.rounds):
            users = rng.integers(_USERS, size=self.users_per_round)
            served = recommender.rank(
                {"request_id": f"{number}-{n}", "user_id": user} for n, user in enumerate(users)
            )
            shown = chances[users[:, None], np.array([r.items for r in served], int)]
            earned.append(expected_clicks("fading", shown, _VISIBLE).mean())
            clicked = zip(*browse("fading", shown, _VISIBLE, rng).nonzero(), strict=True)
            stamp = {"timestamp": _START + 600 * number}
            if bandit:
                recommender.learn(
                    [{"request_id": r.request_id, "items": r.items, **stamp} for r in served],
                    [
                        {"request_id": served[row].request_id, "item_id": served[row].items[slot]}
                        for row, slot in clicked
                    ],
                )
        return float(np.mean(earned))


@click.command()
@click.option("--seeds", default=5)
def main(seeds: int) -> None:
    ways = {"both": {}, "taste alone": {"bandit": False}, "bandit alone": {"taste": False}}
    for appeal in (0, 0.5, 1):
        for name, way in ways.items():
            runs = [Site(appeal=appeal).clicks(seed, **way) for seed in range(seeds)]
            click.echo(f"appeal {appeal:<5}{name:14}{np.mean(runs):.4f}  {np.round(runs, 4)}")


if __name__ == "__main__":
    main()
