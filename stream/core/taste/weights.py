"""The weight of each signal in each source. Those that are fitted start from here."""

import numpy as np

from stream.batch import Floats
from stream.core.taste import popularity, signals

POPULAR = slice(len(popularity.SIGNALS))
PERSONAL = slice(len(popularity.SIGNALS), None)
NAMES = (*popularity.SIGNALS, *signals.SIGNALS)


def _weights(named: dict[str, float]) -> Floats:
    weights = np.zeros(len(NAMES), np.float32)
    weights[[*map(NAMES.index, named)]] = [*named.values()]
    return weights


_LASTING = {"fortnight": 0.3, "half year": 0.3}
_RELATED = {"near": 0.7, "alike the history": 2}
START = {
    "for_you": _weights({"today": 0.2, **_LASTING, "had": 1, "times had": 0.5, **_RELATED}),
    "together": _weights({**_LASTING, **_RELATED, "with the history": 0.3}),
    "similar": _weights({"half year": 0.15, "near": 0.4, "alike the history": 10}),
    "trending": _weights({"today": 1.5, "half year": -0.5}),
}
