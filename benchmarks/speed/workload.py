"""Synthetic users and their clicks, at the reference size or a multiple of it."""

from dataclasses import dataclass, replace

import numpy as np

from stream import config
from stream.batch import Carousels, Users
from stream.feedback import observed_prefix
from stream.offline.simulation import Scenario, Simulation
from stream.world import World, reference_world

SLOTS = 12
BATCH = 256  # requests
ROWS = 60_000  # in a batch that is learned from


@dataclass(frozen=True)
class Workload:
    world: World
    batches: list[Carousels]  # in order: what was shown and clicked, ROWS observed rows in each

    def grown(
        self, batches: slice, items: int = 1, features: int = 1, users: int = 1
    ) -> "Workload":
        """Some of these clicks, spread over copies of the items and users, with added noise."""
        small, rng = self.world, np.random.default_rng(0)
        copies = small.users[np.tile(np.arange(len(small.users)), users)]
        extra = copies.features.shape[1] * (features - 1)
        noise = rng.standard_normal((len(copies), extra), np.float32)
        world = World(
            Users(np.hstack([noise, copies.features]), copies.known, copies.segments),
            [str(user) for user in range(len(copies))],
            np.pad(np.tile(small.weights, (items, 1)), ((0, 0), (extra, 0))),
        )

        def spread(batch: Carousels) -> Carousels:
            rows = np.array(batch.user_ids, int) + len(small.users) * rng.integers(
                users, size=len(batch)
            )
            shown = batch.items + len(small.weights) * rng.integers(items, size=batch.items.shape)
            return replace(batch, users=world.users[rows], user_ids=[*map(str, rows)], items=shown)

        return Workload(world, [spread(batch) for batch in self.batches[batches]])


def reference(batches: int, policy: str) -> Workload:
    """A policy in the reference world, from its first blind round on."""
    world, scenario = (
        reference_world(),
        Scenario(users_per_round=ROWS // 3),
    )  # three rows or more each
    simulation = Simulation(
        world, config.load({"policy.name": policy, "taste.histories": False}), scenario, seed=0
    )
    return Workload(world, [_cut(simulation.step().carousels) for _ in range(batches)])


def _cut(batch: Carousels) -> Carousels:
    return batch[: int(np.searchsorted(observed_prefix(batch).sum(axis=1).cumsum(), ROWS)) + 1]
