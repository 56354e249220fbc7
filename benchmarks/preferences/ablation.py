"""Ways to take each adjustment of the default policy's exploration away."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest.mock import patch

import numpy as np

from stream.policies.gaussian import exporting, levels

_allow_for_hits = levels.allow_for_hits


def _hits(mean: float, variance: float) -> AbstractContextManager[object]:
    def scaled(*arguments):
        rise, widening = _allow_for_hits(*arguments)
        return mean * rise, variance * widening

    return patch.object(levels, "allow_for_hits", scaled)


WITHOUT: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "second chance": lambda: patch.object(exporting, "_SECOND_CHANCE", 0),
    "attributes' variance": lambda: patch.object(exporting, "_attribute_variances", lambda *_: 0),
    "halved user variance": lambda: patch.object(exporting, "_USER_WEIGHTS_SHARE", 1),
    "scaled diagonal": lambda: patch.object(
        exporting, "_diagonal_scales", lambda posteriors, *_: np.ones(len(posteriors))
    ),
    "lift": lambda: patch.object(levels, "MOST_LIFT", 0.0),
    "hits' mean": lambda: _hits(mean=0, variance=1),
    "hits' variance": lambda: _hits(mean=1, variance=0),
}
