"""Applies `policy.feedback`: how much each slot of a carousel counts."""

from collections import defaultdict

import numpy as np

from stream.batch import Arrays, Carousels, Floats
from stream.config.learning import PolicySettings
from stream.feedback import CUTS, Attention, Examination, observed_prefix
from stream.policies.arrays import nested, part
from stream.policies.protocol import Policy, Rows

_FITTED: dict[str, type[Examination | Attention]] = {
    "examination": Examination,
    "attention": Attention,
}


class Feedback:
    """Turns carousels into the rows that a policy learns from."""

    def __init__(self, settings: PolicySettings) -> None:
        self._rule = settings.feedback_rule
        self._fits: dict[
            tuple[str, str | None], Examination | Attention
        ] = {}  # by rule and surface

    def observe(self, carousels: Carousels, policy: Policy) -> Rows:
        """Return the rows of new carousels. A rule that is fitted learns from them too."""
        return self._rows(carousels, policy, refit=True)

    def rows(self, carousels: Carousels, policy: Policy) -> Rows:
        """Return the rows of carousels by the rule as it stands, as for a correction."""
        return self._rows(carousels, policy, refit=False)

    def attention(self) -> dict[str | None, Floats]:
        """Return how much each slot of each surface is looked at, if the rule measures that."""
        fits = self._fits.items() if self._rule == "attention" else ()
        return {surface: fit.by_slot() for (_, surface), fit in fits if isinstance(fit, Attention)}

    def state(self) -> Arrays:
        state: Arrays = {}
        for (rule, surface), fit in self._fits.items():
            state |= nested(rule if surface is None else f"{rule}/{surface}", fit.state())
        return state

    def restore(self, state: Arrays) -> None:
        for name in {key.rpartition(".")[0] for key in state}:
            rule, _, surface = name.partition("/")
            if rule in _FITTED:
                self._fit(rule, surface or None).restore(part(name, state))

    def _rows(self, carousels: Carousels, policy: Policy, refit: bool) -> Rows:
        if self._rule in CUTS:
            weights = CUTS[self._rule](carousels).astype(float)
        else:
            chances = policy.expect(carousels.users, carousels.items)
            weights, by_surface = np.empty(chances.shape), defaultdict(list)
            for row, surface in enumerate(carousels.surfaces):
                by_surface[surface].append(row)
            for surface, own in (by_surface or {None: []}).items():
                rows = np.array(own) if len(by_surface) > 1 else slice(None)
                fit = self._fit(self._rule, surface)
                weights[rows] = (fit.weights if refit else fit.seen)(carousels[rows], chances[rows])
        hidden = np.arange(weights.shape[1]) >= carousels.visible[:, None]
        selected = hidden & (self._rule in ("prefix", "first-click"))
        return Rows(carousels.clicks & observed_prefix(carousels), weights, selected)

    def _fit(self, rule: str, surface: str | None) -> Examination | Attention:
        if (rule, surface) not in self._fits:
            self._fits[rule, surface] = _FITTED[rule]()
        return self._fits[rule, surface]
