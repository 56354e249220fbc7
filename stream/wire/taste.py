"""A taste as bytes. It goes on its topic in `chunks`, and names no user."""

import numpy as np
from msgspec import Struct

from stream.core.taste import Taste, popularity
from stream.core.taste.log import KIND_CODES
from stream.core.taste.neighbours import ALIKE, Neighbours
from stream.core.taste.signals import Tables
from stream.core.taste.weights import NAMES, START
from stream.wire.frame import Array, Format, corrupt, pack_arrays, unpack_arrays

FORMAT = Format(b"CSta", 1, "taste")


class _Stored(Struct):
    """A taste's fields as they are encoded."""

    item_ids: list[str]
    kinds: list[str]
    gain: float
    arrays: dict[str, Array]
    weights: dict[str, Array]


def encode(taste: Taste) -> bytes:
    neighbours, shares, had_again, kinds = taste.tables
    arrays = {"active": taste.active, "popular": taste.popular, "counts": taste.counts}
    arrays |= {"shares": shares, "had_again": had_again, "kinds": kinds, **neighbours._asdict()}
    packed = pack_arrays(arrays), pack_arrays(dict(taste.weights))
    return FORMAT.seal(_Stored(list(taste.item_ids), list(taste.kinds), taste.gain, *packed))


def decode(whole: bytes) -> Taste:
    stored = FORMAT.unseal(whole, _Stored)
    try:
        arrays = unpack_arrays(stored.arrays)
        neighbours = Neighbours(*map(arrays.__getitem__, Neighbours._fields))
        taste = Taste(
            item_ids=stored.item_ids,
            active=arrays["active"],
            kinds=stored.kinds,
            tables=Tables(neighbours, arrays["shares"], arrays["had_again"], arrays["kinds"]),
            popular=arrays["popular"],
            counts=arrays["counts"],
            weights=unpack_arrays(stored.weights),
            gain=stored.gain,
        )
        if _agrees(taste):
            return taste
    except (KeyError, IndexError):
        pass
    raise corrupt(FORMAT.name, "its arrays do not agree")


def _agrees(taste: Taste) -> bool:
    """Return whether the kernels, which check no index, can read it."""
    (starts, items, weights), shares, had_again, kinds = taste.tables
    count = len(taste.item_ids)
    return bool(
        all(a.shape == (count,) for a in (taste.active, taste.counts, shares, had_again))
        and taste.popular.shape == (len(popularity.SIGNALS), count)
        and all(taste.weights[source].shape == (len(NAMES),) for source in START)
        and len(taste.kinds) <= KIND_CODES // 2
        and kinds.shape == (KIND_CODES,)
        and starts.shape == ((ALIKE + 1) * count + 1,)
        and (np.diff(starts, prepend=0) >= 0).all()
        and items.shape == weights.shape == (starts[-1],)
        and 0 <= items.min(initial=0) <= items.max(initial=0) < max(count, 1)
    )
