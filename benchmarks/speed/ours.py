"""Our ranking and learning in one process, with the default settings."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import cycle
from unittest.mock import patch

import numpy as np

from benchmarks.speed.timing import Trial, per_cpu_second
from benchmarks.speed.workload import SLOTS
from stream import config
from stream.batch import Carousels, Users
from stream.core.learn import Batch, Learner
from stream.core.learn.guard import Guard
from stream.core.model import Model
from stream.core.rank import Ranker, RequestBatch, warm_up
from stream.feedback import observed_prefix
from stream.policies.gaussian import Gaussian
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
        self.apart_s: Counter[str] = Counter()  # the time of the work that the peer does not do
        self._batches = iter(coming)
        for item_id in world.item_ids:
            self.learner.items.set_active(item_id, True)
        self.learner.sync()
        for batch in past:
            self.learner.learn(Batch(batch))

    def __call__(self) -> float:
        batch = next(self._batches)
        batch = replace(batch, user_ids=[None] * len(batch))  # the peer keeps no profiles either
        with (
            self._apart("refits of the prior", Gaussian, "refit"),
            self._apart("the guard", Guard, "__init__"),
            self._apart("the guard", Guard, "fault"),
        ):
            start = time.process_time() - self.apart_s.total()
            self.learner.learn(Batch(batch))
            spent = time.process_time() - self.apart_s.total() - start
        return int(observed_prefix(batch).sum()) / spent

    def _apart(self, label: str, owner: type, name: str) -> AbstractContextManager[object]:
        method = getattr(owner, name)

        def timed(*arguments):
            start = time.process_time()
            result = method(*arguments)
            self.apart_s[label] += time.process_time() - start
            return result

        return patch.object(owner, name, timed)
