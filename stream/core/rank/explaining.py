"""Says how likely each slot of a list is to be clicked, why it is there, and what weighs on it."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from stream.batch import EMPTY, Bools, Floats, Ints, Users
from stream.events import Attributes

_INFLUENCES = 3  # for each slot
_SLOTS = 50  # that get any, so that the longest names cannot make a response too large
_DIGITS = 6


class Person(NamedTuple):
    """All that a model is told of one user."""

    features: bytes | None
    segment: str | None
    attributes: Attributes | None
    context_items: Sequence[str] | None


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


def weigh(
    person: Person,
    names: Container[str],
    as_users: Callable[[Sequence[Person]], Users],
    expect: Callable[[Users], Floats],
) -> tuple[list[float], list[dict[str, float]]]:
    """Return each item's click chance, and how much of it would go if one fact were not known.

    `names` are the attributes that the model has columns for.
    """
    attributes = {name: value for name, value in (person.attributes or {}).items() if name in names}
    person = person._replace(attributes=attributes)
    without = [
        (name, person._replace(attributes=attributes | {name: None})) for name in attributes
    ] + [
        (name, person._replace(**{name: None}))
        for name in ("features", "segment", "context_items")
        if getattr(person, name) and name not in attributes
    ]
    chances = expect(as_users([person, *(other for _, other in without)])).astype(float)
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
