"""Says how likely each slot of a list is to be clicked, why it is there, and what weighs on it."""

from collections.abc import Callable, Container, Sequence

import numpy as np
from msgspec.structs import replace

from stream.batch import EMPTY, Bools, Floats, Ints
from stream.core.user_context import UserContext
from stream.events import user_fields

_INFLUENCES = 3  # for each slot
_SLOTS = 50  # that get any, so that the longest names cannot make a response too large
_DIGITS = 6


def reasons(
    served: Ints,
    by_score: Ints,
    pinned: Container[int],
    tried: int,
    scored: int,
    tail: Bools,
    boosted: Bools | None,
) -> list[str]:
    """Say why each item is in its slot, given the best in the order of their drawn scores.

    Only the items before place `scored` had a score.
    """
    ranks = {item: rank for rank, item in enumerate(by_score.tolist())}

    def reason(slot: int, item: int) -> str:
        if item in pinned:
            return "pinned"
        if item == tried:
            return "trial"
        if boosted is not None and boosted[item]:
            return "boosted"
        if item >= scored:
            return "random"
        # It is there for the tail's sake if it has overtaken a better item of the head.
        overtaken = by_score[: ranks.get(item, 0)]
        overtaken = overtaken[~tail[overtaken] & ~np.isin(overtaken, served[:slot])]
        return "long_tail" if tail[item] and len(overtaken) else "model"

    return [reason(slot, item) for slot, item in enumerate(served.tolist()) if item != EMPTY]


def ablate(
    user: UserContext, names: Container[str], expect: Callable[[Sequence[UserContext]], Floats]
) -> tuple[list[float], list[dict[str, float]]]:
    """Return each item's click chance, and how much of it would go if one fact were not known.

    `names` are the attributes that the model has columns for.
    """
    attributes = {name: value for name, value in (user.attributes or {}).items() if name in names}
    user = replace(user, attributes=attributes)
    without = [(name, replace(user, attributes=attributes | {name: None})) for name in attributes]
    without += [
        ("history" if name == "user_id" else name, replace(user, **{name: None}))
        for name, value in user_fields(user).items()
        if value and name not in ("attributes", *attributes)
    ]
    chances = expect([user, *(other for _, other in without)]).astype(float)
    influences = [
        {
            without[at][0]: float(changes[at])
            for at in np.argsort(-np.abs(changes), kind="stable")[:_INFLUENCES]
            if changes[at]
        }
        for changes in (chances[0] - chances[1:]).round(_DIGITS).T
    ]
    influences[_SLOTS:] = [{} for _ in influences[_SLOTS:]]
    return chances[0].round(_DIGITS).tolist(), influences
