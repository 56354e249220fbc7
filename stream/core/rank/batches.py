"""What a ranker is asked, and what it answers, as arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from stream.batch import Floats, Ints, Users
from stream.rules import Rules

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class RequestBatch:
    """A batch of requests. The mappings hold only the rows that gave the field."""

    users: Users
    size: int | Ints
    tail_preference: Floats  # (requests,): P(long tail | user)
    candidates: Mapping[int, Sequence[str]] = field(default_factory=dict)
    exclude: Mapping[int, Sequence[str]] = field(default_factory=dict)
    visible: Mapping[int, int] = field(default_factory=dict)
    explain: Collection[int] = ()
    rules: Mapping[int, Rules] = field(default_factory=dict)  # added to the surface's

    def plain_shape(self) -> tuple[int, int] | None:
        """Return the number and size of the lists, if all requests may be served the same."""
        sizes = {self.size} if isinstance(self.size, int) else set(self.size.ravel().tolist())
        differ = len(sizes) != 1 or self.candidates or self.exclude or self.rules
        return None if differ else (len(self.tail_preference), sizes.pop())

    def take(self, rows: Ints | Sequence[int]) -> "RequestBatch":
        """Return the batch of these rows, which may repeat."""
        rows = np.asarray(rows, np.int64)
        numbered = list(enumerate(rows.tolist()))

        def taken(given: Mapping[int, _T]) -> dict[int, _T]:
            return {at: given[row] for at, row in numbered if row in given} if given else {}

        return RequestBatch(
            self.users[rows],
            np.broadcast_to(self.size, len(self.users))[rows],
            self.tail_preference[rows],
            taken(self.candidates),
            taken(self.exclude),
            taken(self.visible),
            {at for at, row in numbered if row in self.explain},
            taken(self.rules),
        )


@dataclass(frozen=True, slots=True)
class Ranked:
    """The lists chosen for a batch of requests."""

    items: Ints  # (requests, largest size), numbers into `Ranker.item_ids`, padded with EMPTY
    propensities: Mapping[int, Sequence[float]]  # by row, for the control share only
    reasons: Mapping[int, list[str]] = field(default_factory=dict)  # for the rows to explain
