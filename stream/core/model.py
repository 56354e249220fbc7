"""What the learner hands to the ranking; a snapshot is one of these as bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

from stream.batch import Arrays, Bools, Floats


@dataclass(frozen=True, slots=True)
class Model:
    """All that ranking needs of what has been learned."""

    policy: str
    width: int  # features of a user; 0 until some have been seen
    item_ids: Sequence[str]
    tail: Bools  # (items,): in the long tail
    trial: Floats  # (items,): the chance that a carousel gives this new item a visible slot
    exported: Arrays  # from `Policy.export`
