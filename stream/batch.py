"""Batches of users and carousels as arrays: what the hot path works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream import limits

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]  # state by name; numbers and booleans only

EMPTY = -1  # in place of an item, past the end of a short list
NO_SEGMENT = 0


@lru_cache(maxsize=limits.SEGMENTS)
def segment_key(segment: str | None) -> int:
    """Hash a segment's name, so that all processes agree on its number with no shared table."""
    if segment is None:
        return NO_SEGMENT
    return int.from_bytes(blake2b(segment.encode(), digest_size=7).digest()) + 1


def sound_features(features: Sequence[bytes | None], width: int) -> Bools:
    """Return which packed features can be used: given, finite and not absurdly large.

    They must also have this width, unless it is 0.
    """
    widths = np.array([len(row) // 4 if row and not len(row) % 4 else 0 for row in features], int)
    sound: Bools = widths == width if width else widths > 0
    if sound.any():
        sizes = np.abs(np.frombuffer(b"".join(compress(features, sound)), "<f4"))  # type: ignore[arg-type]
        starts = widths[sound].cumsum() - widths[sound]
        sound[sound] = np.maximum.reduceat(sizes, starts) <= limits.FEATURE_MAGNITUDE
    return sound


@dataclass(frozen=True, slots=True)
class Users:
    """Whom each carousel of a batch is for."""

    features: Floats  # (users, width), float32, without the bias; zeros where not known
    known: Bools  # (users,); False stands for the average user
    segments: Ints  # (users,), from `segment_key`
    # (users, slots): what taste adds to the logits of each one's list. See `protocol.TakesTaste`.
    offsets: Floats | None = None

    def __len__(self) -> int:
        return len(self.known)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        offsets = None if self.offsets is None else self.offsets[rows]
        return type(self)(self.features[rows], self.known[rows], self.segments[rows], offsets)

    @classmethod
    def unpack(
        cls, features: Sequence[bytes | None], segments: Sequence[str | None], width: int
    ) -> Self:
        """Make users of packed float32 features. A wrong length or a NaN leaves one unknown."""
        known = sound_features(features, width) & bool(width)
        matrix = np.zeros((len(features), width), np.float32)
        if known.any():
            rows = b"".join(compress(features, known))  # type: ignore[arg-type]
            matrix[known] = np.frombuffer(rows, "<f4").reshape(-1, width)
        return cls(matrix, known, np.array([segment_key(name) for name in segments], np.int64))


@dataclass(frozen=True, slots=True)
class Carousels:
    """Whole lists as they were shown, and what was clicked in them."""

    users: Users
    user_ids: Sequence[str | None]
    items: Ints  # (carousels, slots), padded with EMPTY
    clicks: Bools  # (carousels, slots)
    visible: Ints  # (carousels,): L_init, at most the list's length
    times: Floats  # (carousels,), event time in seconds; in a simulation, the round
    surfaces: Sequence[str | None] = ()  # empty if none has one
    taste: Floats | None = None  # (carousels, slots, 2): its popular and its personal part

    def __len__(self) -> int:
        return len(self.items)

    @property
    def in_view(self) -> Bools:
        """Mark the visible slots that hold a known item."""
        slots = np.arange(self.items.shape[1])
        in_view: Bools = (slots < self.visible[:, None]) & (self.items != EMPTY)
        return in_view

    def __getitem__(self, rows: slice | Ints) -> Self:
        def some(values: Sequence[str | None]) -> Sequence[str | None]:
            if isinstance(rows, slice):
                return values[rows]
            return [values[row] for row in rows.tolist()] if values else ()

        return type(self)(
            self.users[rows],
            some(self.user_ids),
            self.items[rows],
            self.clicks[rows],
            self.visible[rows],
            self.times[rows],
            some(self.surfaces),
            None if self.taste is None else self.taste[rows],
        )
