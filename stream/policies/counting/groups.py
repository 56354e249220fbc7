"""How a counting policy divides its users. Each group has a bandit of its own."""

from typing import Protocol

import numpy as np

from stream import limits
from stream.batch import NO_SEGMENT, Arrays, Ints, Users
from stream.policies.arrays import nested, part
from stream.policies.features import Moments, Units

_WARM_UP = 200  # users a cluster


class Grouping(Protocol):
    """A way to divide users into groups."""

    def __len__(self) -> int: ...

    def observe(self, users: Users) -> None: ...

    def export(self) -> Arrays:
        """Return what `groups_of` needs."""

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...


def groups_of(users: Users, exported: Arrays) -> Ints:
    """Return each user's group; for a segment that is not known, one past the last."""
    if "segments" in exported:
        keys, order = exported["segments"], exported["order"]
        places = np.minimum(np.searchsorted(keys, users.segments), len(keys) - 1)
        return np.where(keys[places] == users.segments, order[places], len(keys))
    if "centroids" in exported:
        centroids = exported["centroids"]
        closeness = Units.of(exported).standardise(users)[:, :-1] @ centroids.T
        nearest: Ints = (closeness - 0.5 * (centroids**2).sum(axis=1)).argmax(axis=1)
        return nearest
    return np.zeros(len(users), int)


class Everyone:
    """One group: nothing is personalised."""

    def __len__(self) -> int:
        return 1

    def observe(self, users: Users) -> None:
        pass

    def export(self) -> Arrays:
        return {}

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass


class Segments:
    """A group for each segment, and one for the users who have none."""

    def __init__(self) -> None:
        self.keys: Ints = np.array([NO_SEGMENT])

    def __len__(self) -> int:
        return len(self.keys)

    def observe(self, users: Users) -> None:
        new = np.setdiff1d(users.segments, self.keys)
        self.keys = np.concatenate([self.keys, new])[: limits.SEGMENTS + 1]

    def export(self) -> Arrays:
        order = np.argsort(self.keys)
        return {"segments": self.keys[order], "order": order}

    def state(self) -> Arrays:
        return {"keys": self.keys}

    def restore(self, state: Arrays) -> None:
        self.keys = state["keys"]


class Clusters:
    """One group through a warm-up; then k-means clusters of the standardised features, for good."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.count = count
        self.seed = int(rng.integers(2**32))
        self.sample = np.zeros((0, 0), np.float32)
        self.frozen: Arrays = {}

    def __len__(self) -> int:
        return len(self.frozen["centroids"]) if self.frozen else 1

    def observe(self, users: Users) -> None:
        if self.frozen or not users.features.size:
            return
        enough = _WARM_UP * self.count
        new = users.features[users.known][:enough]
        self.sample = np.concatenate([self.sample.reshape(-1, new.shape[1]), new])
        if len(self.sample) >= enough:
            self._freeze()

    def widen(self, added: int) -> None:
        """Frozen clusters ignore the new columns, which a sample so far holds as missing."""
        if self.frozen:
            self.frozen = {
                name: np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, added)])
                for name, array in self.frozen.items()
            }
        elif self.sample.size:
            self.sample = np.pad(self.sample, ((0, 0), (0, added)), constant_values=np.nan)

    def export(self) -> Arrays:
        return self.frozen

    def state(self) -> Arrays:
        return {"seed": np.array(self.seed), "sample": self.sample, **nested("frozen", self.frozen)}

    def restore(self, state: Arrays) -> None:
        self.seed, self.sample = int(state["seed"]), state["sample"]
        self.frozen = part("frozen", state)

    def _freeze(self) -> None:
        from scipy.cluster.vq import kmeans

        count, width = self.sample.shape
        users = Users(self.sample, np.ones(count, bool), np.zeros(count, int))
        moments = Moments(width)
        moments.observe(users)
        units = moments.units()
        points = units.standardise(users)[:, :-1].astype(float)
        centroids, _ = kmeans(points, self.count, iter=5, seed=self.seed)
        self.frozen = {**units.arrays(), "centroids": centroids.astype(np.float32)}
        self.sample = np.zeros((0, 0), np.float32)
