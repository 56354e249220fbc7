"""From observed carousels to a model: what the updater, `simulate` and `replay` all drive."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields

import numpy as np
from msgspec.structs import replace

from stream import limits, policies
from stream.batch import EMPTY, Arrays, Bools, Carousels, Floats, Ints, Users
from stream.config.schema import LearnerSettings
from stream.core.learn.catalogue import Catalogue
from stream.core.learn.feedback import Feedback
from stream.core.model import Model
from stream.core.observation import Correction, Observation, slot_arrays
from stream.core.profiles import Profiles
from stream.diversity import long_tail
from stream.feedback import observed_prefix
from stream.policies.arrays import grown, nested, part
from stream.policies.protocol import Correctable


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
        self._number(item for seen in observations for item in seen.items)
        return self._as_carousels(observations)

    def correction_batch(self, corrections: Sequence[Correction]) -> tuple[Carousels, Carousels]:
        """Return the carousels before and after these corrections, as arrays of one shape."""
        befores = [each.before for each in corrections if each.before]
        afters = [each.after or _withdrawn(each.before) for each in corrections if each.before]
        for before, after in zip(befores, afters, strict=True):
            self._number(after.items[len(before.items) :])
        both = self._as_carousels([*befores, *afters])
        return _part(both, slice(len(befores))), _part(both, slice(len(befores), None))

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
        return self._count(carousels, items, prefix.astype(int), clicked.astype(int), np.ones(1))

    def correct(self, before: Carousels, after: Carousels) -> list[str]:
        """Revise carousels that were learned. Return the users whose profile changed."""
        self._grow()
        items = np.where(after.items == EMPTY, before.items, after.items)
        if not (items != EMPTY).any():
            return []
        old, new = (self.feedback.rows(each, self.policy) for each in (before, after))
        kept = self._kept_since(after.times)[:, None]
        if isinstance(self.policy, Correctable):
            decayed = (rows._replace(weights=kept * rows.weights) for rows in (old, new))
            self.policy.correct(after.users, items, *decayed)
        rows = observed_prefix(after).astype(int) - observed_prefix(before)
        return self._count(after, items, rows, new.clicks.astype(int) - old.clicks, kept)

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

    def _number(self, item_ids: Iterable[str]) -> None:
        for item_id in dict.fromkeys(item_ids):
            if len(self.catalogue) < limits.ITEMS:
                self.catalogue.number(item_id)

    def _as_carousels(self, observations: Sequence[Observation]) -> Carousels:
        items, clicks = slot_arrays(observations, self.catalogue.numbers)
        features = [seen.features for seen in observations]
        return Carousels(
            users=Users.unpack(features, [seen.segment for seen in observations], self.width),
            user_ids=[seen.user_id for seen in observations],
            items=items,
            clicks=clicks,
            visible=np.array([seen.visible for seen in observations], int),
            times=np.array([seen.time for seen in observations], float),
        )

    def _kept_since(self, times: Floats) -> Floats:
        """Return the share that forgetting has left of evidence from each of these times."""
        if not (half_life := self.settings.policy.half_life):
            return np.ones(len(times))
        kept: Floats = 0.5 ** (np.maximum(self._time - times, 0) / half_life)
        return kept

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

    def _count(
        self, carousels: Carousels, items: Ints, rows: Ints, clicks: Ints, kept: Floats
    ) -> list[str]:
        """Add each slot's change in rows and clicks. Return the users whose profile changed."""

        def by_item(changes: Ints | Floats) -> Ints | Floats:
            return np.bincount(items[changes != 0], changes[changes != 0], len(self.catalogue))

        self._counts += np.column_stack([by_item(rows), by_item(clicks)]).astype(np.int64)
        self._popularity = np.maximum(self._popularity + by_item(kept * clicks), 0)
        lists = np.flatnonzero(clicks.any(axis=1))
        clicks = clicks[lists]
        in_tail = clicks * self._tail()[items[lists]]
        changed = {}
        counts = zip(lists.tolist(), in_tail.sum(1).tolist(), clicks.sum(1).tolist(), strict=True)
        for row, tail_clicks, all_clicks in counts:
            if user_id := carousels.user_ids[row]:
                self.profiles.count(user_id, tail_clicks, all_clicks)
                changed[user_id] = True
        return list(changed)


def _withdrawn(seen: Observation) -> Observation:
    return replace(seen, items=(), clicked=(), visible=0, outcomes=())


def _part(carousels: Carousels, rows: slice) -> Carousels:
    return Carousels(*(getattr(carousels, field.name)[rows] for field in fields(carousels)))
