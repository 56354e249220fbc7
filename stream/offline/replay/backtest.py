"""Policies under test: each ranks a batch of logged carousels, and only then learns from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from stream.batch import EMPTY, Bools, Floats, Ints, Users
from stream.config import Settings
from stream.core.learn import Learner
from stream.core.learn.catalogue import Catalogue
from stream.core.rank import Ranker, RequestBatch, Responder
from stream.diversity import Budget, Exposure
from stream.offline.replay.estimators import Calibration, Estimators
from stream.offline.replay.intervals import Ratio
from stream.offline.replay.logged import Logged
from stream.offline.replay.results import ModelBased, PolicyResult
from stream.offline.replay.rewards import CELLS, RewardModel

_FIRST_BATCH = 100
_GROWTH = 0.1  # a batch is this share of all before it
_LARGEST_BATCH = 20_000


@dataclass(frozen=True, slots=True)
class Method:
    """How the off-policy estimates are made."""

    draws: int = 20  # lists drawn for each carousel, where a policy has no exact probabilities
    clip: float | None = None  # the largest weight
    seed: int = 0


def batch_sizes(settings: Settings, carousels: int) -> Iterator[int]:
    """Small at first, so that a short log shows learning; in the end as large as the updater's."""
    largest, done = min(max(settings.update.rows // settings.join.visible, 1), _LARGEST_BATCH), 0
    smallest = min(_FIRST_BATCH, max(int(carousels * _GROWTH), 1))
    while done < carousels:
        size = min(max(smallest, int(done * _GROWTH)), largest)
        done += size
        yield size


class PolicyUnderTest:
    """One policy, with all that is measured of it."""

    def __init__(self, name: str, settings: Settings, items: Catalogue, method: Method):
        self.settings = msgspec.structs.replace(
            settings,
            policy=msgspec.structs.replace(settings.policy, name=name),
            rank=msgspec.structs.replace(settings.rank, control_share=0),
        )
        self.learner = Learner(self.settings.learner, method.seed)
        self.learner.layout.stock(items)  # it may choose from them all from the start
        self.estimators = Estimators()
        self.calibration = Calibration()
        self.exposure = Exposure()
        self.model_based = Ratio()
        self._method = method
        self._budget = Budget(settings.xquad)
        self._rng = np.random.default_rng([method.seed, 1])
        self._uniform = name == "random" and settings.xquad.kind == "off"

    def score(self, logged: Logged, users: Users, rewards: RewardModel, judged: Users) -> Ints:
        """Measure the policy as it stands. Returns a list that it would show for each carousel.

        `users` has the policy's columns, and `judged` those of `rewards`.
        """
        model, profiles = self.learner.model(), self.learner.profiles
        responder = Responder(
            self.settings.ranker, model, None, profiles, self._rng, budget=self._budget
        )
        user_ids = [seen.user_id for seen in logged.observations]
        sizes = np.array([len(seen.items) for seen in logged.observations])
        ranker, requests = responder.ranker, responder.batch(users, user_ids, sizes)
        lists = ranker.rank(requests).items
        self.exposure.add(np.where(logged.items == EMPTY, EMPTY, lists))
        depth = logged.visible.shape[1]
        step = max(1, CELLS // max(len(ranker.item_ids), depth * self._method.draws))
        assert ranker.scorer is not None
        for start in range(0, len(logged), step):
            rows = np.arange(start, min(start + step, len(logged)))
            chances = rewards.chances(judged[rows])
            if rewards.trained:  # a guess made before any data would swamp a short log's loss
                items, visible = logged.visible_items[rows], logged.visible[rows]
                own = np.take_along_axis(ranker.scorer.expect(users[rows]), items, axis=1)
                self.calibration.add(own[visible], logged.visible_clicks[rows][visible])
                direct = rewards.at(chances, lists[rows, :depth])
                self.model_based.add((direct * visible).sum(axis=1), visible.sum(axis=1))
            weighable = logged.weighable[rows].any(axis=1)
            if weighable.any():
                rows = rows[weighable]
                batch = RequestBatch(users[rows], depth, requests.tail_preference[rows])
                self._estimate(logged, rows, ranker, batch, rewards, chances[weighable])
        return lists

    def result(self, popularity: Ints, tail: Bools) -> PolicyResult:
        found = self.estimators
        weighed = bool(found.slots)
        return PolicyResult(
            estimates=found.estimates(),
            ess=found.ess if weighed else None,
            mean_weight=found.mean_weight if weighed else None,
            reliable=weighed and not (found.is_sample_low() or found.is_mean_weight_off()),
            model_based=ModelBased(self.model_based.value, True)
            if self.model_based.total
            else None,
            log_loss=self.calibration.log_loss,
            calibration=self.calibration.bins(),
            exposure=self.exposure.metrics(popularity, tail),
        )

    def _estimate(
        self,
        logged: Logged,
        rows: Ints,
        ranker: Ranker,
        batch: RequestBatch,
        rewards: RewardModel,
        chances: Floats,
    ) -> None:
        items = logged.visible_items[rows]
        if self._uniform:
            taken = np.full(items.shape, 1 / chances.shape[1])
            direct = chances.mean(axis=1, keepdims=True) * rewards.factors(items.shape[1])
        else:
            taken, direct = np.zeros(items.shape), np.zeros(items.shape)
            for _ in range(self._method.draws):
                drawn = ranker.rank(batch).items
                taken += (drawn == items) / self._method.draws
                direct += rewards.at(chances, drawn) / self._method.draws
        weights = np.minimum(taken / logged.propensities[rows], self._method.clip or np.inf)
        clicks, predicted = logged.visible_clicks[rows], rewards.at(chances, items)
        self.estimators.add(logged.weighable[rows], weights, clicks, predicted, direct)


class Backtest:
    """Runs several policies, and one model of clicks, through a log."""

    def __init__(
        self, names: Sequence[str], settings: Settings, items: Catalogue, method: Method
    ) -> None:
        self.policies = {name: PolicyUnderTest(name, settings, items, method) for name in names}
        self._rewards = RewardModel(settings, items, method.seed)

    def add(self, logged: Logged) -> dict[str, Ints]:
        """Score the next batch, then learn from it. Returns what each policy would have shown."""
        if not self.policies:
            return {}
        observations = logged.for_learning()
        carousels = self._rewards.learner.batch(observations)
        self._rewards.refresh()
        lists = {}
        for name, policy in self.policies.items():
            own = policy.learner.batch(observations)
            lists[name] = policy.score(logged, own.users, self._rewards, carousels.users)
            policy.learner.learn(own)
        self._rewards.learn(logged, carousels)
        return lists
