"""Small batches for the tests of learning."""

import numpy as np

from stream import config, policies
from stream.batch import Carousels, Users
from stream.config.learning import PolicySettings
from stream.core.learn import Learner


def users(features, segments=None, known=None):
    features = np.array(features, np.float32)
    count = len(features)
    known = np.ones(count, bool) if known is None else np.array(known)
    segments = np.zeros(count, np.int64) if segments is None else np.array(segments)
    return Users(features * known[:, None], known, segments)


def nobody(count, segments=None):
    return users(np.zeros((count, 0)), segments, known=np.zeros(count, bool))


def carousels(items, clicks, visible=3, who=None, time=0.0, user_ids=None):
    count = len(items)
    return Carousels(
        nobody(count) if who is None else who,
        user_ids or [None] * count,
        np.array(items),
        np.array(clicks, bool),
        np.full(count, visible),
        np.full(count, time),
    )


def policy(name, items, width=0, **settings):
    made = policies.create(PolicySettings(name=name, **settings), np.random.default_rng(0))
    made.grow(items, width)
    return made


def teach(taught, who, items, clicks, weights=None):
    items, clicks = np.array(items), np.array(clicks, bool)
    weights = np.ones(items.shape) if weights is None else np.array(weights, float)
    taught.update(who, items, clicks, weights, np.zeros(items.shape, bool))


def scores(taught, who, seed=0):
    return taught.scorer(taught.export()).score(who, np.random.default_rng(seed))


def expected(taught, who):
    return taught.scorer(taught.export()).expect(who)


def learner(items=0, seed=0, **settings):
    made = Learner(
        config.load({f"policy.{key}": value for key, value in settings.items()}).learner, seed
    )
    for item in range(items):
        made.items.set_active(str(item), True)
    made.sync()
    return made


def take(taught, new, corrections=()):
    """Have a learner learn observations."""
    return taught.learn(taught.encode(new, corrections))
