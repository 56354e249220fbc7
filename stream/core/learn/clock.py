"""The learner's event time, which a stray stamp must not move."""

import time

import numpy as np

from stream.batch import Floats

_DATED_FROM = 1e8  # 1973. Before it come rounds, and the 0 of a log with no timestamps.
_SKEW_S = 600  # how far ahead of this machine's clock a stamp may be
_LONGEST_STEP_S = 7 * 86400
_WITNESSES = 10  # carousels


def advance(clock: float, times: Floats) -> tuple[float, float]:
    """Return the clock after a batch with these stamps, and the time that has passed.

    A time in the future is believed only of several carousels that follow on from the clock, as
    in a simulation. The clock can also be set with no time passing: when stamps begin, and when it
    proves to have started in the future.
    """
    now, latest = float(np.median(times)), time.time() + _SKEW_S
    if clock == -np.inf or clock < _DATED_FROM <= now or now <= latest < clock - _LONGEST_STEP_S:
        return now, 0
    if now > latest and (len(times) < _WITNESSES or now - clock > _LONGEST_STEP_S):
        return clock, 0
    return max(now, clock), max(now - clock, 0)
