"""What logged carousels were worth, with absurd values cut down."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from stream.batch import Floats
from stream.core.observation import Observation, Outcome
from stream.core.rewards import Rewards, worth

_USUAL = 0.95  # the quantile of a kind's values that the cap is a multiple of
_TIMES = 10


class Values:
    """Values carousels. Call `note` on every observation before `of` on any."""

    def __init__(self, rewards: Rewards) -> None:
        self._rewards = rewards
        self._sizes: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._capped: Counter[str] = Counter()

    def note(self, seen: Observation) -> None:
        for outcome in seen.outcomes:
            if outcome.value and self._rewards[outcome.kind].use_value:
                self._sizes[outcome.kind].append(abs(outcome.value))

    def of(self, observations: Sequence[Observation]) -> Floats:
        capped = (
            replace(seen, outcomes=[*map(self._cap, seen.outcomes)]) if seen.outcomes else seen
            for seen in observations
        )
        return np.array([worth(seen, self._rewards) for seen in capped], float)

    def warnings(self) -> Iterator[str]:
        for kind, count in sorted(self._capped.items()):
            yield (
                f"{count:,} of the {kind} values are far above the rest, up to "
                f"{max(self._sizes[kind]):,g}. Each counts as {self._caps[kind]:,g}."
            )

    @cached_property
    def _caps(self) -> dict[str, float]:
        # Rounding down to a rank means that the largest of two or more never sets its own cap.
        return {
            kind: _TIMES * float(np.quantile(sizes, _USUAL, method="lower"))
            for kind, sizes in self._sizes.items()
        }

    def _cap(self, outcome: Outcome) -> Outcome:
        cap = self._caps.get(outcome.kind, np.inf)
        if outcome.value is None or abs(outcome.value) <= cap:
            return outcome
        self._capped[outcome.kind] += 1
        return replace(outcome, value=cap if outcome.value > 0 else -cap)
