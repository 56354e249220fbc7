"""The model of clicks that the doubly robust and model-based estimates rest on."""

from dataclasses import replace

import msgspec
import numpy as np

from stream import policies
from stream.batch import EMPTY, Carousels, Floats, Ints, Users
from stream.config import Settings
from stream.config.learning import PolicySettings
from stream.core.catalogue import Catalogue
from stream.core.learn import Batch, Learner
from stream.offline.replay.estimators import Calibration
from stream.offline.replay.logged import Logged

CELLS = 2_000_000  # of an array that is worked on at a time

_PSEUDO_CLICKS = 10  # how much evidence it takes to move a slot's factor from 1


class RewardModel:
    """The chance of a click in a visible slot.

    It is the default policy's model with no taste, taught by the visible slots alone, times a
    factor for each slot. All policies are judged by the same one.
    """

    def __init__(self, settings: Settings, items: Catalogue, seed: int) -> None:
        ours = PolicySettings(
            features=settings.policy.features, half_life=settings.policy.half_life, taste=False
        )
        self.learner = Learner(msgspec.structs.replace(settings.learner, policy=ours), seed)
        self.learner.items.stock(items)
        self._slots = np.zeros((2, 0))  # clicks and predicted clicks, by slot
        self.trained = False
        self._fit = Calibration()

    def beats_constant(self) -> bool:
        """Return whether it has predicted the logged slots better than their own mean."""
        ours, constant = self._fit.log_loss, self._fit.constant_log_loss
        return ours is not None and constant is not None and ours < constant

    def refresh(self) -> None:
        """Predict from now on with all that has been learned."""
        model = self.learner.model()
        self._scorer = policies.scorer(model.policy, model.exported)

    def chances(self, users: Users) -> Floats:
        """(users, items), before the slots' factors. With nothing learned, 0: DR is then IPS."""
        return self._scorer.expect(users) * np.float32(self.trained)

    def factors(self, depth: int) -> Floats:
        self._slots = np.pad(self._slots, ((0, 0), (0, max(depth - self._slots.shape[1], 0))))
        clicks, predicted = self._slots[:, :depth] + _PSEUDO_CLICKS
        factors: Floats = clicks / predicted
        return factors

    def at(self, chances: Floats, lists: Ints) -> Floats:
        """Return the chance of a click in each slot of these lists."""
        found = np.take_along_axis(chances, lists, axis=1) * self.factors(lists.shape[1])
        return np.where(lists == EMPTY, 0, found)

    def learn(self, logged: Logged, carousels: Carousels) -> None:
        step, depth = max(1, CELLS // len(self.learner.items)), logged.visible.shape[1]
        factors = self.factors(depth)
        for start in range(0, len(logged) if self.trained else 0, step):
            rows = slice(start, start + step)
            chances = self.chances(carousels.users[rows])
            predicted = np.take_along_axis(chances, logged.visible_items[rows], axis=1)
            visible = logged.visible[rows]
            self._fit.add((predicted * factors)[visible], logged.visible_clicks[rows][visible])
            self._slots[0, :depth] += logged.visible_clicks[rows].sum(axis=0)
            self._slots[1, :depth] += (predicted * visible).sum(axis=0)
        self.learner.learn(Batch(replace(carousels, clicks=carousels.clicks & carousels.in_view)))
        self.trained = True
