"""Our ranking and learning in one process, with the default settings."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from benchmarks.speed.timing import Trial, per_cpu_second
from benchmarks.speed.workload import SLOTS
from stream import config
from stream.batch import Carousels, Users
from stream.core.learn import Learner
from stream.core.model import Model
from stream.core.rank import Ranker, RequestBatch, warm_up
from stream.feedback import observed_prefix
from stream.world import World


def rank(model: Model, users: Users, batch: int) -> Trial:
    """The scores, a Thompson draw, the top 100 and xQuAD."""
    warm_up()
    rng = np.random.default_rng(0)
    ranker = Ranker(model, config.load().ranker, rng)
    starts = range(0, 16 * batch, batch)
    requests = cycle(
        [RequestBatch(users[at : at + batch], SLOTS, rng.random(batch)) for at in starts]
    )
    return per_cpu_second(lambda: len(ranker.rank(next(requests)).items))


class Learning:
    """Each call is a trial, which learns the next of the coming batches."""

    def __init__(
        self, world: World, past: Sequence[Carousels], coming: Sequence[Carousels]
    ) -> None:
        self.learner = Learner(
            config.load({"policy.features": world.users.features.shape[1]}).learner
        )
        self.refits_s: list[float] = []  # each refit of the prior, which is timed apart
        self._batches = iter(coming)
        for item_id in world.item_ids:
            self.learner.catalogue.set_active(item_id, True)
        for batch in past:
            self.learner.learn(batch)
        self._refit = self.learner.policy.refit
        self.learner.policy.refit = self._timed_refit

    def __call__(self) -> float:
        batch = next(self._batches)
        batch = replace(batch, user_ids=[None] * len(batch))  # the peer keeps no profiles either
        start = time.process_time() - sum(self.refits_s)
        self.learner.learn(batch)
        spent = time.process_time() - sum(self.refits_s) - start
        return int(observed_prefix(batch).sum()) / spent

    def _timed_refit(self) -> None:
        start = time.process_time()
        self._refit()
        self.refits_s.append(time.process_time() - start)
