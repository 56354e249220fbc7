"""Ways to take each adjustment of the default policy's exploration away."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest.mock import patch

import numpy as np

from stream.policies.gaussian import exporting, levels

WITHOUT: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "second chance": lambda: patch.object(exporting, "_SECOND_CHANCE", 0),
    "halved user variance": lambda: patch.object(exporting, "_USER_WEIGHTS_SHARE", 1),
    "scaled diagonal": lambda: patch.object(
        exporting, "_diagonal_scales", lambda posteriors, *_: np.ones(len(posteriors))
    ),
    "lift": lambda: patch.object(levels, "MOST_LIFT", 0.0),
    "hits' variance": lambda: patch.object(
        levels, "hit_variances", lambda _, means, *rest: np.zeros(len(means))
    ),
}
