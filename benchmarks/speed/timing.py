"""Repeats that take turns, so that a noisy moment falls on every policy alike."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from stream.batch import Floats

Trial = Callable[[], float]  # does some work, and says how much of it a CPU-second does


def per_cpu_second(work: Callable[[], int], seconds: float = 0.3) -> Trial:
    """A trial that repeats the work, which returns how much it did, for at least this long."""

    def trial() -> float:
        done, start = 0, time.process_time()
        while (spent := time.process_time() - start) < seconds:
            done += work()
        return done / spent

    return trial


def interleave(trials: Mapping[str, Trial], repeats: int) -> dict[str, Floats]:
    """Each trial's results, after one round to warm up."""
    rounds = [[trial() for trial in trials.values()] for _ in range(1 + repeats)]
    return dict(zip(trials, np.array(rounds[1:]).T, strict=True))


def spread(results: Floats, digits: int = 3) -> str:
    """The median, with the lowest and the highest."""
    low, median, high = (rounded(x, digits) for x in np.quantile(results, [0, 0.5, 1]))
    return f"{median} ({low}–{high})"


def rounded(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"
