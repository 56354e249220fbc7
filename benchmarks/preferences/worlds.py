"""The worlds of the benchmark: tables of real preferences, the shop, and other generated shapes."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from stream.batch import Users
from stream.files.worlds import read_table_world
from stream.offline.simulation import Scenario
from stream.world import BaseWorld, TableWorld, shop_world

REAL = ("kuairec", "kuairec-turnover", "jester")
ROUNDS = 40
_BASE_CHANCE = 0.0012
_USERS = 1_500


@dataclass(frozen=True)
class Site:
    """A world and its traffic."""

    name: str
    world: BaseWorld
    users_per_round: int

    @property
    def scenario(self) -> Scenario:
        return Scenario(ROUNDS, self.users_per_round, "fading", "sum")


@dataclass(frozen=True)
class Shape:
    """A generated world. Each spread is a standard deviation in logits."""

    items: int
    users_per_round: int
    chance: float  # of the median item
    item_spread: float
    tail: float = 0  # the exponent of a power law of fame
    categories: int = 1
    category_spread: float = 0
    group_spread: float = 0  # of how each of six groups of users likes each category
    taste_spread: float = 0  # of how users like each item, along two of their eight features
    life: int = 0  # rounds for which an item is active; 0 is for good


SHAPES = {
    "news": Shape(900, 5_000, 0.004, 0.5, 0, 8, 0.4, group_spread=0.5, life=6),
    "hits": Shape(500, 2_000, 0.003, 0.1, tail=0.5, categories=15),
    "tastes": Shape(200, 4_000, 0.006, 0.4, taste_spread=0.8),
    "level": Shape(150, 3_000, 0.01, 0.3),
}
NAMES = (*REAL, "shop", *SHAPES)


def site(name: str, data: Path | None) -> Site:
    if name == "shop":
        return Site(name, shop_world(0), 3_000)
    if name in SHAPES:
        return Site(name, _generated(SHAPES[name]), SHAPES[name].users_per_round)
    files = (data / name / file for file in ("users.csv.gz", "items.csv", "chances.csv.gz"))
    return Site(name, read_table_world(*files, _BASE_CHANCE), 6_000)


def with_useless_attributes(plain: Site) -> Site:
    """Give each user and each item a category and a number that are drawn at random."""
    rng, world = np.random.default_rng(0), copy(plain.world)

    def extended(attributes, count: int, values: int):
        return [
            {**own, "lot": f"lot-{rng.integers(values)}", "noise": float(rng.normal())}
            for own in attributes or [{}] * count
        ]

    world.user_attributes = extended(world.user_attributes, len(world.users), 8)
    world.item_attributes = extended(world.item_attributes, len(world.item_ids), 30)
    return replace(plain, name=f"{plain.name}-useless", world=world)


def _generated(shape: Shape) -> TableWorld:
    rng, items = np.random.default_rng(0), shape.items
    features, groups = rng.normal(size=(_USERS, 8)), rng.integers(6, size=_USERS)
    categories = rng.integers(shape.categories, size=items)
    fame = -shape.tail * np.log(rng.permutation(np.arange(items) + 0.5) / items * 2)
    logits = np.log(2 * shape.chance) + fame + rng.normal(0, shape.item_spread, items)
    by_category = rng.normal(0, shape.category_spread, shape.categories)
    by_group = by_category + rng.normal(0, shape.group_spread, (6, shape.categories))
    logits = logits + by_group[groups][:, categories]
    logits += features[:, :2] @ rng.normal(0, shape.taste_spread / 2**0.5, (2, items))
    world = TableWorld(
        Users(features.astype(np.float32), np.ones(_USERS, bool), np.zeros(_USERS, np.int64)),
        [str(user) for user in range(_USERS)],
        [str(item) for item in range(items)],
        csr_array(expit(logits) / 2),
    )
    if shape.categories > 1:
        world.item_attributes = [{"category": f"category-{number}"} for number in categories]
    if shape.group_spread:
        world.user_attributes = [{"group": f"group-{number}"} for number in groups]
    if shape.life:
        first = rng.integers(2 - shape.life, ROUNDS + 1, items)
        world.rounds = np.column_stack([first, first + shape.life - 1])
    return world
