"""What the learner records of each item beside the policy, and which items it lets go."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream.batch import Arrays, Bools, Floats, Ints
from stream.policies.arrays import grown

_GRACE_S = 3600  # so long an item stays even past the budget, as its removal may be a mistake


class Ledger:
    """Each item's counts, and how long it has been out of use."""

    def __init__(self) -> None:
        self.counts: Ints = np.zeros((0, 2), np.int64)  # (items, 2): rows and clicks
        self.popularity: Floats = np.zeros(0)  # clicks, forgotten as the policy forgets
        self.initial: Bools = np.zeros(0, bool)  # active from the start, and so never on trial
        self.listed: Bools = np.zeros(0, bool)  # has been active
        self.idle_since: Floats = np.zeros(0)  # when it was last active or shown; NaN for now
        self.retired: Ints = np.zeros(3, np.int64)  # items, and their rows and clicks
        self.retired_at = -np.inf  # when the last one was

    def __len__(self) -> int:
        return len(self.counts)

    def grow(self, items: int) -> None:
        self.counts, self.popularity = grown(self.counts, items), grown(self.popularity, items)
        self.initial, self.listed = grown(self.initial, items), grown(self.listed, items)
        self.idle_since = grown(self.idle_since, items, fill=np.nan)

    def note_use(self, active: Bools, shown: Ints, now: float, shift: float) -> None:
        """Record a batch. `shift` is how far the clock was set without time passing."""
        self.listed = self.listed | active
        self.idle_since = np.where(np.isnan(self.idle_since), now, self.idle_since + shift)
        self.idle_since[shown] = now
        self.idle_since[active] = np.nan

    def overdue(self, spare: Bools, now: float, retire_after: float, excess: int) -> Ints:
        """Return the spare items that have been idle too long, or are `excess` of the weakest."""
        idle = now - self.idle_since
        expired = np.flatnonzero(spare & (idle > retire_after))
        weakest, _ = self.weakest(spare & (idle > _GRACE_S) & (idle <= retire_after), now)
        return np.concatenate([expired, weakest[: max(excess - len(expired), 0)]])

    def weakest(self, spare: Bools, now: float) -> tuple[Ints, Floats]:
        """Return the spare items, least worth keeping first, and their worth in rows.

        The worth of an id that was never in the catalogue halves with each hour that it is idle.
        """
        items = np.flatnonzero(spare)
        idle = np.maximum(np.nan_to_num(now - self.idle_since[items]), 0)
        worth = self.counts[items, 0] * np.where(self.listed[items], 1, 0.5 ** (idle / 3600))
        order = np.lexsort((-idle, worth))
        return items[order], worth[order]

    def contest(
        self, newcomers: Sequence[str], rows: Counter[str], free: int, spare: Bools, now: float
    ) -> tuple[list[str], Ints]:
        """Return the newcomers that get or win a number, and the items that lose theirs."""
        ranked = sorted(newcomers, key=lambda item_id: -rows[item_id])
        weakest, worth = self.weakest(spare, now)
        pairs = zip(ranked[free:], worth.tolist(), strict=False)
        wins = sum(rows[item_id] > 0 and rows[item_id] >= held for item_id, held in pairs)
        return ranked[: free + wins], weakest[:wins]

    def retire(self, leaving: Ints, now: float) -> Ints:
        """Drop these items. Return the others."""
        kept = np.delete(np.arange(len(self)), leaving)
        self.retired = self.retired + np.append(len(leaving), self.counts[leaving].sum(axis=0))
        self.retired_at = now
        self.counts, self.popularity = self.counts[kept], self.popularity[kept]
        self.initial, self.listed = self.initial[kept], self.listed[kept]
        self.idle_since = self.idle_since[kept]
        return kept

    def state(self) -> Arrays:
        return {
            "counts": self.counts.copy(),
            "popularity": self.popularity.copy(),
            "founders": self.initial,
            "listed": self.listed,
            "idle_since": self.idle_since,
            "retired": self.retired,
            "retired_at": np.array(self.retired_at),
        }

    def restore(self, state: Arrays) -> None:
        """Take a `state`. One of format 1 has only the first three arrays."""
        self.counts, self.popularity = state["counts"].copy(), state["popularity"].copy()
        self.initial = state["founders"]
        self.listed = state.get("listed", self.initial)
        self.idle_since = state.get("idle_since", np.full(len(self), np.nan))
        self.retired = state.get("retired", self.retired)
        self.retired_at = float(state.get("retired_at", self.retired_at))
