"""From observed carousels to a model: what the updater, `simulate` and `replay` all drive."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream import limits, policies
from stream.batch import EMPTY, Arrays, Bools, Carousels, Floats, Ints, Users
from stream.config.schema import LearnerSettings
from stream.core.learn.catalogue import Catalogue
from stream.core.learn.feedback import Feedback
from stream.core.model import Model
from stream.core.observation import Observation, slot_arrays
from stream.core.profiles import Profiles
from stream.diversity import long_tail
from stream.feedback import observed_prefix
from stream.policies.arrays import grown, nested, part


class Learner:
    """Holds all that has been learned: the policy, the counts, the catalogue and the profiles."""

    def __init__(self, settings: LearnerSettings, seed: int | None = None) -> None:
        self.settings = settings
        self.catalogue = Catalogue()
        self.profiles = Profiles(settings.xquad.profiles)
        self.width = settings.policy.features
        self.policy = policies.create(settings.policy, np.random.default_rng(seed))
        self.feedback = Feedback(settings.policy)
        self._counts = np.zeros((0, 2), np.int64)  # (items, 2): rows and clicks
        self._popularity = np.zeros(0)  # (items,): clicks, forgotten as the policy forgets
        self._initial_items = np.zeros(0, bool)  # (items,): active from the start; no trial
        self._time = -np.inf  # the event time up to which evidence has been decayed

    @property
    def rows(self) -> Ints:
        """Each item's rows of observed prefixes, over all time."""
        self._grow()
        return self._counts[:, 0]

    @property
    def clicks(self) -> Ints:
        """Each item's clicks, over all time."""
        self._grow()
        return self._counts[:, 1]

    def batch(self, observations: Sequence[Observation]) -> Carousels:
        """Observations as arrays. New items are numbered, and the first features set the width."""
        features = [seen.features for seen in observations]
        if not self.width:
            widths = Counter(len(row) // 4 for row in features if row)
            self.width = next((w for w, _ in widths.most_common() if w <= limits.FEATURES), 0)
        for item_id in dict.fromkeys(item for seen in observations for item in seen.items):
            if len(self.catalogue) < limits.ITEMS:
                self.catalogue.number(item_id)
        items, clicks = slot_arrays(observations, self.catalogue.numbers)
        return Carousels(
            users=Users.unpack(features, [seen.segment for seen in observations], self.width),
            user_ids=[seen.user_id for seen in observations],
            items=items,
            clicks=clicks,
            visible=np.array([seen.visible for seen in observations], int),
            times=np.array([seen.time for seen in observations], float),
        )

    def learn(self, carousels: Carousels) -> list[str]:
        """Learn from a batch. Returns the users whose profile changed."""
        self._grow()
        if not (carousels.items != EMPTY).any():
            return []
        if not self._counts.any():
            self._initial_items = self._active()
        items, prefix = carousels.items, observed_prefix(carousels)
        clicked = carousels.clicks & prefix
        self._forget(float(np.median(carousels.times)))
        self.policy.update(carousels.users, items, *self.feedback.observe(carousels, self.policy))
        clicks = np.bincount(items[clicked], minlength=len(self.catalogue))
        self._counts[:, 0] += np.bincount(items[prefix], minlength=len(self.catalogue))
        self._counts[:, 1] += clicks
        self._popularity += clicks
        return self._count_profiles(carousels, clicked)

    def model(self) -> Model:
        self._grow()
        return Model(
            policy=self.settings.policy.name,
            width=self.width,
            item_ids=tuple(self.catalogue.ids),
            tail=self._tail(),
            trial=self._trial(),
            exported=self.policy.export(),
        )

    def state(self) -> Arrays:
        """All that was learned, but for the catalogue and the profiles."""
        self._grow()
        return {
            "width": np.array(self.width),
            "counts": self._counts.copy(),
            "popularity": self._popularity.copy(),
            "founders": self._initial_items,
            "time": np.array(self._time),
            **nested("policy", self.policy.state()),
            **self.feedback.state(),
        }

    def restore(self, state: Arrays, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.width = int(state["width"]) or self.width
        self._counts, self._popularity = state["counts"].copy(), state["popularity"].copy()
        self._initial_items, self._time = state["founders"], float(state["time"])
        self.policy.restore(part("policy", state))
        self.feedback.restore(state)

    def _grow(self) -> None:
        items = len(self.catalogue)
        self._counts, self._popularity = grown(self._counts, items), grown(self._popularity, items)
        self._initial_items = grown(self._initial_items, items)
        self.policy.grow(items, self.width)

    def _forget(self, now: float) -> None:
        half_life, elapsed = self.settings.policy.half_life, now - self._time
        if half_life and 0 < elapsed < np.inf:
            keep = 0.5 ** (elapsed / half_life)
            self.policy.forget(keep)
            self._popularity *= keep
        self._time = max(now, self._time)

    def _tail(self) -> Bools:
        return long_tail(self._popularity, self.settings.xquad)

    def _trial(self) -> Floats:
        """Items added since learning began split a fixed share of carousels until each is known."""
        policy = self.settings.policy
        new = (
            self._active()
            & ~self._initial_items
            & (self.rows < policy.trial_rows)
            & self.rows.any()
        )
        trial: Floats = new * np.float32(policy.trial_share / max(new.sum(), 1))
        return trial

    def _active(self) -> Bools:
        return np.array([item_id in self.catalogue.active for item_id in self.catalogue.ids], bool)

    def _count_profiles(self, carousels: Carousels, clicked: Bools) -> list[str]:
        lists = np.flatnonzero(clicked.any(axis=1))
        clicked = clicked[lists]
        in_tail = clicked & self._tail()[carousels.items[lists]]
        changed = {}
        counts = zip(lists.tolist(), in_tail.sum(1).tolist(), clicked.sum(1).tolist(), strict=True)
        for row, tail_clicks, clicks in counts:
            if user_id := carousels.user_ids[row]:
                self.profiles.count(user_id, tail_clicks, clicks)
                changed[user_id] = True
        return list(changed)
