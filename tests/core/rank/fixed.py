"""A ranker whose model gives every user the same known chances."""

import numpy as np

from stream import config
from stream.batch import Users
from stream.core.model import Model
from stream.core.rank import Ranker, RequestBatch
from stream.policies.protocol import Scores

CHANCES = {"a": 0.5, "b": 0.4, "c": 0.3, "d": 0.2, "e": 0.1}


class Fixed:
    """Scores every user alike, with no exploration."""

    def __init__(self, name, exported):
        self.chances = exported["chances"]

    def expect(self, users):
        return np.broadcast_to(self.chances, (len(users), len(self.chances)))

    def score(self, users, rng):
        return Scores(self.expect(users))


def ranker(chances=CHANCES, settings=None, active=None, tail="", trial=None):
    model = None
    if chances is not None:
        model = Model(
            "fixed",
            0,
            list(chances),
            np.array([item in tail for item in chances], bool),
            np.array([(trial or {}).get(item, 0.0) for item in chances]),
            {"chances": np.array(list(chances.values()), np.float32)},
        )
    loaded = config.load(settings or {}, {}, None, None)
    return Ranker(model, loaded.ranker, np.random.default_rng(0), active)


def requests(count, size, preference=0.2, **fields):
    users = Users.unpack([None] * count, [None] * count, 0)
    return RequestBatch(users, np.array(size), np.full(count, preference), **fields)
