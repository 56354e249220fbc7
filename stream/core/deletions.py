"""The users who have asked to be forgotten, known only by a keyed hash of their id."""

from collections.abc import Iterable
from hashlib import blake2b
from math import inf

from msgspec import Struct

GRACE_S = 10  # for requests and events that were on their way, and for clocks that differ


class Deletion(Struct):
    """A record of the deletions topic, as JSON."""

    user: str  # the hash, in hexadecimal
    key: str  # tells which key made the hash
    time: float


class HashKey:
    """Hashes user ids. Its `check` tells it from other keys, without giving it away."""

    def __init__(self, secret: str) -> None:
        self._hasher = blake2b(key=blake2b(secret.encode()).digest(), digest_size=8)
        self.check = f"{self.hash(''):x}"  # no user has the empty id

    def hash(self, user_id: str) -> int:
        hasher = self._hasher.copy()
        hasher.update(user_id.encode())
        return int.from_bytes(hasher.digest()) >> 1

    def record(self, user_id: str, now: float) -> Deletion:
        return Deletion(f"{self.hash(user_id):x}", self.check, now)


class Deletions:
    """Says whether an event of some time is of a user who has been forgotten since."""

    def __init__(self, secret: str) -> None:
        self.times: dict[int, float] = {}  # by hash: events up to then are covered
        key = HashKey(secret)
        self.keys = {key.check: key}  # the usual one, and any other that a deletion has had

    def __bool__(self) -> bool:
        return bool(self.times)

    def hashes(self, user_id: str) -> list[int]:
        return [key.hash(user_id) for key in [*self.keys.values()]]  # as one may be added

    def add(self, deletion: Deletion, key: HashKey) -> int:
        """Take in a record that was made with this key, and return its hash."""
        user = int(deletion.user, 16)
        self.keys[key.check] = key
        self.times[user] = max(self.times.get(user, -inf), deletion.time + GRACE_S)
        return user

    def covers(self, user_id: str | None, time: float) -> bool:
        """Return whether the user was deleted after an event of this time."""
        return time <= self.time_of(user_id)

    def time_of(self, user_id: str | None) -> float:
        """Return the time up to which a user's events are covered."""
        if not self.times or not user_id:
            return -inf
        return max(self.times.get(user, -inf) for user in self.hashes(user_id))

    def among(self, user_ids: Iterable[str], hashes: set[int]) -> list[str]:
        """Return the user ids that have one of these hashes."""
        return [user_id for user_id in user_ids if not hashes.isdisjoint(self.hashes(user_id))]
