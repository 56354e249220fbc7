"""Splits users among a surface's arms, the same way in every process and release.

Each arm draws an exponential time from the user's hash, at the rate of its weight, and the earliest
wins: weighted rendezvous hashing. So raising one weight moves users to that arm, and no others.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b

import numpy as np


def assign(
    surface: str,
    arms: Mapping[str, float],
    user_ids: Sequence[str | None],
    rng: np.random.Generator,
) -> list[str]:
    """Return each user's arm. A request with no user gets one by chance."""
    names = [name for name, weight in arms.items() if weight]
    if len(names) == 1:
        return names * len(user_ids)
    users = np.frombuffer(b"".join(_hash(u) if u else rng.bytes(8) for u in user_ids), "<u8")
    salts = np.frombuffer(b"".join(_hash(f"{surface}/{name}") for name in names), "<u8")
    bits = users[:, None] ^ salts
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    uniform = ((bits >> np.uint64(12)) + 0.5) / 2**52
    times = -np.log(uniform) / [arms[name] for name in names]
    return [names[arm] for arm in times.argmin(axis=1).tolist()]


def _hash(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()
