"""The models that learn beside the default one, and when each may be served."""

from collections.abc import Mapping

from stream.core.learn.learner import Learner
from stream.core.model import Model

_TRAINED_CLICKS = 100


def trained(challengers: Mapping[str, Learner], default: Learner) -> dict[str, Model]:
    """Return those that have learned enough clicks to be served, or as many as the default."""
    enough = min(_TRAINED_CLICKS, default.totals[1])
    return {name: each.model() for name, each in challengers.items() if each.totals[1] >= enough}
