"""How much of the long tail a recommender shows (Abdollahpouri, Burke and Mobasher, 2019)."""

import numpy as np

from stream.batch import EMPTY, Bools, Floats, Ints


class Exposure:
    """Gathers batches of lists. Popularity and the tail are given last, when they are known."""

    def __init__(self) -> None:
        self.lists = 0  # that hold any item
        self._shown = np.zeros(0)  # (items,): the lists that each is in
        self._shares = np.zeros(0)  # (items,): the sum of 1 / length over those lists

    def add(self, items: Ints) -> None:
        """Count these lists: (lists, slots), padded with EMPTY."""
        filled = items != EMPTY
        lengths = filled.sum(axis=1)
        shown, known = items[filled], len(self._shown)
        counts = np.bincount(shown, minlength=known)
        shares = np.bincount(shown, 1 / np.repeat(lengths, lengths), minlength=known)
        self._shown = counts + _padded(self._shown, len(counts))
        self._shares = shares + _padded(self._shares, len(counts))
        self.lists += int(np.count_nonzero(lengths))

    def metrics(self, popularity: Floats | Ints, tail: Bools) -> dict[str, float]:
        """Return the metrics of all lists so far, given each item's clicks and its class.

        arp            the mean popularity of a list's items, averaged over lists
        aplt           the share of a list that is in the tail, averaged over lists
        aclt           tail items in a list, on average: ACLT as the paper's formula has it
        tail_coverage  the share of the tail that is in any list: ACLT as its text has it
        """
        shown, shares = _padded(self._shown, len(tail)), _padded(self._shares, len(tail))
        lists = max(self.lists, 1)
        return {
            "arp": float(shares @ popularity / lists),
            "aplt": float(shares[tail].sum() / lists),
            "aclt": float(shown[tail].sum() / lists),
            "tail_coverage": float(np.count_nonzero(shown[tail]) / max(tail.sum(), 1)),
        }


def _padded(counts: Floats, length: int) -> Floats:
    return np.pad(counts, (0, length - len(counts)))
