"""Applies `policy.feedback`: how much each slot of a carousel counts."""

import numpy as np

from stream.batch import Arrays, Carousels, Floats
from stream.config.learning import PolicySettings
from stream.feedback import CUTS, Attention, Examination, observed_prefix
from stream.policies.arrays import nested, part
from stream.policies.protocol import Policy, Rows


class Feedback:
    """Turns carousels into the rows that a policy learns from."""

    def __init__(self, settings: PolicySettings) -> None:
        self._rule = settings.feedback_rule
        self._attention = Attention()
        self._fitted: dict[str, Examination | Attention] = {
            "examination": Examination(),
            "attention": self._attention,
        }

    def observe(self, carousels: Carousels, policy: Policy) -> Rows:
        """Return the rows of new carousels. A rule that is fitted learns from them too."""
        if self._rule in CUTS:
            return self.rows(carousels, policy)
        chances = policy.expect(carousels.users, carousels.items)
        return self._weighed(carousels, self._fitted[self._rule].weights(carousels, chances))

    def rows(self, carousels: Carousels, policy: Policy) -> Rows:
        """Return the rows of carousels by the rule as it stands, as for a correction."""
        if self._rule in CUTS:
            return self._weighed(carousels, CUTS[self._rule](carousels).astype(float))
        chances = policy.expect(carousels.users, carousels.items)
        return self._weighed(carousels, self._fitted[self._rule].seen(carousels, chances))

    def attention(self) -> Floats | None:
        """Return how much each slot is looked at, if the rule measures that."""
        return self._attention.by_slot() if self._rule == "attention" else None

    def _weighed(self, carousels: Carousels, weights: Floats) -> Rows:
        hidden = np.arange(weights.shape[1]) >= carousels.visible[:, None]
        selected = hidden & (self._rule in ("prefix", "first-click"))
        return Rows(carousels.clicks & observed_prefix(carousels), weights, selected)

    def state(self) -> Arrays:
        state: Arrays = {}
        for name, rule in self._fitted.items():
            state |= nested(name, rule.state())
        return state

    def restore(self, state: Arrays) -> None:
        for name, rule in self._fitted.items():
            rule.restore(part(name, state))
