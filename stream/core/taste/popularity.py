"""How much each item is had on the site, at several ages."""

import numpy as np

from stream.batch import Bools, Floats, Ints
from stream.core.taste.log import totals

HALF_LIVES = (1, 14, 180)  # days
SIGNALS = ("today", "fortnight", "half year", "had again")
_UNSEEN = 0.3  # added to every count
_REPEATS_GUESS = (0.5, 5)  # repeats, and entries


class Popularity:
    """Counts entries, decayed to some age."""

    def __init__(self, items: int) -> None:
        self.counts = np.zeros((len(HALF_LIVES), items))
        self._repeats = np.zeros((2, items))  # and entries, with no decay
        self._age = np.inf

    def advance(self, age: float, items: Ints, ages: Floats, weights: Floats, again: Bools) -> None:
        """Move on to an age, and count the entries since the last one."""
        size = self.counts.shape[1]
        for counts, half_life in zip(self.counts, HALF_LIVES, strict=True):
            counts *= 0.5 ** ((self._age - age) / half_life)
            counts += totals(items, weights * np.exp2((np.float32(age) - ages) / half_life), size)
        self._repeats[0] += totals(items[again], weights[again], size)
        self._repeats[1] += totals(items, weights, size)
        self._age = age

    def signals(self) -> Floats:
        """Return the `SIGNALS` of each item: (signals, items)."""
        repeats, entries = self._repeats + np.reshape(_REPEATS_GUESS, (2, 1))
        return np.log(np.vstack([self.counts + _UNSEEN, repeats / entries])).astype(np.float32)
