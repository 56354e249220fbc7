"""Applies `policy.feedback`: how much each slot of a carousel counts."""

from collections.abc import Iterator, Sequence

import numpy as np

from stream.batch import Arrays, Bools, Carousels, Floats, Ints
from stream.config.learning import PolicySettings
from stream.feedback import CUTS, Attention, Examination, observed_prefix
from stream.policies.arrays import nested, part
from stream.policies.protocol import Policy, Rows

_FITTED: dict[str, type[Examination | Attention]] = {
    "examination": Examination,
    "attention": Attention,
}
_TRUSTED = 0.5  # the trust above which a carousel is fitted to
# A skip in a visible slot weighs at least this. Or a policy that overrates an item would take its
# skips for inattention, and overrate it more.
_LEAST_IN_VIEW = 0.25


class Feedback:
    """Turns carousels into the rows that a policy learns from."""

    def __init__(self, settings: PolicySettings) -> None:
        self._rule = settings.feedback_rule
        # By rule and surface.
        self._fits: dict[tuple[str, str | None], Examination | Attention] = {}

    def observe(self, carousels: Carousels, trust: Floats, policy: Policy) -> Rows:
        """Return the rows of new carousels. A rule that is fitted learns from the trusted ones."""
        return self._rows(carousels, trust, policy, refit=trust > _TRUSTED)

    def correct(
        self, before: Carousels, after: Carousels, trust: Sequence[Floats], policy: Policy
    ) -> tuple[Rows, Rows]:
        """Return the rows of carousels as they were and as they are, each with its `trust`."""
        never = np.zeros(len(after), bool)
        old, new = (
            self._rows(*each, policy, never) for each in zip((before, after), trust, strict=True)
        )
        if self._rule == "attention":
            chances = policy.expect(after.users, np.maximum(before.items, after.items))
            for fit, rows in self._by_surface(after, np.minimum(*trust) > _TRUSTED):
                assert isinstance(fit, Attention)
                fit.correct(before[rows], after[rows], chances[rows])
        return old, new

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

    def _rows(self, carousels: Carousels, trust: Floats, policy: Policy, refit: Bools) -> Rows:
        if self._rule in CUTS:
            weights = CUTS[self._rule](carousels).astype(float)
        else:
            chances = policy.expect(carousels.users, carousels.items)
            weights = np.empty(chances.shape)
            for fit, rows in self._by_surface(carousels, refit):
                weights[rows] = fit.weights(carousels[rows], chances[rows])
            for fit, rows in self._by_surface(carousels, ~refit):
                weights[rows] = fit.seen(carousels[rows], chances[rows])
            weights = np.maximum(weights, _LEAST_IN_VIEW * carousels.in_view)
        selected = ~carousels.in_view & (self._rule in ("prefix", "first-click"))
        clicks = carousels.clicks & observed_prefix(carousels)
        return Rows(clicks, weights * trust[:, None], selected)

    def _by_surface(
        self, carousels: Carousels, chosen: Bools
    ) -> Iterator[tuple[Examination | Attention, Ints | slice]]:
        """Yield each surface's fit, with its rows among those chosen."""
        for surface in dict.fromkeys(carousels.surfaces or [None]):
            own = chosen & (np.array(carousels.surfaces or [None], object) == surface)
            if own.any():
                yield self._fit(self._rule, surface), slice(None) if own.all() else own.nonzero()[0]

    def _fit(self, rule: str, surface: str | None) -> Examination | Attention:
        if (rule, surface) not in self._fits:
            self._fits[rule, surface] = _FITTED[rule]()
        return self._fits[rule, surface]
