"""From observed carousels to a model: what the updater, `simulate` and `replay` all drive."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy

import numpy as np
from msgspec.structs import replace

from stream import policies
from stream.batch import EMPTY, Arrays, Bools, Carousels, Floats, Ints, Users
from stream.config.schema import LearnerSettings
from stream.core.catalogue import Catalogue
from stream.core.columns import UserColumns
from stream.core.learn import clock
from stream.core.learn.dictionary import Dictionary
from stream.core.learn.feedback import Feedback
from stream.core.learn.guard import NUMERICAL_ERRORS, Guard
from stream.core.learn.histories import Histories
from stream.core.learn.layout import Layout
from stream.core.learn.visitors import Visitors
from stream.core.learn.worth import Worth
from stream.core.model import Model
from stream.core.observation import Correction, Observation, slot_arrays
from stream.core.profiles import Profiles
from stream.core.user_context import UserContext
from stream.diversity import long_tail
from stream.events import Attributes
from stream.feedback import observed_prefix
from stream.policies.arrays import grown, nested, part
from stream.policies.protocol import Correctable, Policy

log = logging.getLogger(__name__)

Catching = Callable[[], AbstractContextManager[None]]


class Learner:
    """Holds all that has been learned: the policy, the counts, the catalogue and the profiles.

    `batch`, `with_attributes` and a change of the catalogue may add columns and renumber items.
    So learn from each batch of arrays before making the next.
    """

    def __init__(self, settings: LearnerSettings, seed: int | None = None) -> None:
        self.settings = settings
        self.profiles = Profiles(settings.xquad.profiles, settings.users.history_mb)
        self.feedback = Feedback(settings.policy)
        self.refusal: str | None = None  # why the policy did not learn the last batch
        self._rng = np.random.default_rng(seed)
        self.layout = Layout(settings, self._new_policy())
        self._visitors = Visitors()
        self._ledger = self.layout.ledger
        self._worth, self._histories = Worth(settings.rewards), Histories(settings.rules)
        self._time = -np.inf  # the event time up to which evidence has been decayed

    @property
    def policy(self) -> Policy:
        return self.layout.policy

    @property
    def catalogue(self) -> Catalogue:
        return self.layout.catalogue

    @property
    def width(self) -> int:
        """How many columns stand for a user: features, attributes and context."""
        return self.layout.width

    @property
    def columns(self) -> UserColumns:
        self._grow()
        return self.layout.user_columns()

    @property
    def rows(self) -> Ints:
        """Each item's rows of observed prefixes, over all time."""
        self._grow()
        return self._ledger.counts[:, 0]

    @property
    def clicks(self) -> Ints:
        """Each item's clicks, over all time."""
        self._grow()
        return self._ledger.counts[:, 1]

    @property
    def totals(self) -> tuple[int, int]:
        """The rows and the clicks that were learned, those of retired items included."""
        rows, clicks = (self._ledger.counts.sum(axis=0) + self._ledger.retired[1:]).tolist()
        return rows, clicks

    def batch(self, observations: Sequence[Observation]) -> Carousels:
        """Return observations as arrays, having made room for their items and attributes."""
        self.layout.add_columns(observations, [seen.surface for seen in observations], self._time)
        self.layout.add_items(observations, self._time)
        return self._as_carousels(observations)

    def with_attributes(self, users: Users, attributes: Sequence[Attributes | None]) -> Users:
        """Return users who are arrays already with every column, as `batch` would make them.

        Their features must be as many as `policy.features`. Call `model` after this.
        """
        described = [UserContext(attributes=each) for each in attributes]
        self.layout.add_columns(described, [None] * len(described), self._time)
        return self.columns.extend(users, described, {})

    def correction_batch(self, corrections: Sequence[Correction]) -> tuple[Carousels, Carousels]:
        """Return the carousels before and after these corrections, as arrays of one shape."""
        befores = [each.before for each in corrections if each.before]
        afters = [each.after or _withdrawn(each.before) for each in corrections if each.before]
        for before, after in zip(befores, afters, strict=True):
            if after.time > self._ledger.retired_at:  # or an unknown id may be one that retired
                self.layout.number(after.items[len(before.items) :])
        both = self._as_carousels([*befores, *afters])
        return both[: len(befores)], both[len(befores) :]

    def learn(self, carousels: Carousels, catching: Catching = nullcontext) -> list[str]:
        """Learn from a batch. Returns the users whose profile changed."""
        self._grow()
        if not (carousels.items != EMPTY).any():
            return []
        active = self.layout.active()
        if not any(self.totals):
            self._ledger.initial = active
        keep = self._advance(carousels, active)
        self._visitors.observe(carousels)
        items, trust = carousels.items, self._visitors.trust(carousels)
        with catching():
            if keep < 1:
                self.policy.forget(keep)
            rows = self.feedback.observe(carousels, trust, self.policy)
            self.policy.update(carousels.users, items, *rows)
        prefix = observed_prefix(carousels)
        clicks = (carousels.clicks & prefix).astype(int)
        return self._count(carousels, items, prefix.astype(int), clicks, trust[:, None] * clicks)

    def correct(
        self, before: Carousels, after: Carousels, catching: Catching = nullcontext
    ) -> list[str]:
        """Revise carousels that were learned. Return the users whose profile changed."""
        self._grow()
        items = np.where(after.items == EMPTY, before.items, after.items)
        if not (items != EMPTY).any():
            return []
        self._visitors.correct(before, after)
        trust = [self._visitors.trust(each) for each in (before, after)]
        kept = self._kept_since(after.times)[:, None]
        with catching():
            both = self.feedback.correct(before, after, trust, self.policy)
            if isinstance(self.policy, Correctable):
                decayed = (rows._replace(weights=kept * rows.weights) for rows in both)
                self.policy.correct(after.users, items, *decayed)
        old, new = (observed_prefix(each).astype(int) for each in (before, after))
        gained, lost = new * after.clicks, old * before.clicks
        popularity = kept * (trust[1][:, None] * gained - trust[0][:, None] * lost)
        return self._count(after, items, new - old, gained - lost, popularity)

    def take(
        self,
        new: Sequence[Observation],
        corrections: Sequence[Correction] = (),
        inspect: Callable[[Carousels], None] = lambda carousels: None,
    ) -> list[str]:
        """Learn all that a batch holds. Return the users whose profile changed.

        `inspect` sees the new carousels before they are learned. A batch that would ruin the policy
        is counted all the same, but the policy stays as it was, and `refusal` says why.
        """
        inspect(carousels := self.batch(new))
        if not new and not corrections:
            return []
        before, after = self.correction_batch(corrections)
        guard, feedback = Guard(self.policy, [carousels, after]), deepcopy(self.feedback)
        changed = self.learn(carousels, guard.catching)
        changed += self.correct(before, after, guard.catching)
        rows, clicks = self.totals
        self.refusal = guard.fault((clicks + 0.5) / (rows + 1))
        if self.refusal:
            log.error("Keeping the model as it was before a batch, as %s.", self.refusal)
            self.layout.policy, self.feedback = self._new_policy(), feedback
            self.policy.restore(guard.saved)
        return list(dict.fromkeys(changed + self.learn_outcomes(new, corrections)))

    def learn_outcomes(
        self, new: Sequence[Observation], corrections: Sequence[Correction] = ()
    ) -> list[str]:
        """After `learn` and `correct`, take what their arrays lack: rewards, and users' histories.

        Return the users whose profile changed.
        """
        changes = [*(Correction(None, seen) for seen in new), *corrections]
        if self.settings.rewards:
            shown = [seen for each in changes if (seen := each.after or each.before)]
            trust = self._visitors.trust_by_load([seen.user_id for seen in shown])
            self._worth.add(changes, trust * self._kept_since(np.array([s.time for s in shown])))
        return (
            self._histories.add(changes, self.profiles, self._time)
            if self.profiles.capacity
            else []
        )

    def model(self) -> Model:
        self._grow()
        attention, hope = self.feedback.attention(), self.settings.policy.exploration
        dictionary, active = self.layout.dictionary, self.layout.active()
        return Model(
            policy=self.settings.policy.name,
            width=self.width,
            item_ids=tuple(self.catalogue.ids),
            tail=self._tail(active),
            trial=self._trial(active),
            exported=self.policy.export(),
            columns=self.columns,
            item_columns=tuple(dictionary.items),
            capped=tuple(dictionary.capped),
            active=active,
            listed=self._ledger.listed | active,
            attention=attention.get(None),
            attention_by_surface={name: own for name, own in attention.items() if name},
            worth=self._worth.by_item(self.catalogue.numbers, self._likeness, hope),
            totals=self.totals,
            refusal=self.refusal,
        )

    def state(self) -> Arrays:
        """All that was learned, but for the catalogue, the dictionary and the profiles."""
        self._grow()
        return {
            "width": np.array(self.width),
            "time": np.array(self._time),
            **self._ledger.state(),
            **nested("policy", self.policy.state()),
            **self.feedback.state(),
            **nested("visitors", self._visitors.state()),
            **nested("worth", self._worth.state(self.catalogue.numbers)),
            **nested("remembered", self._histories.state()),
        }

    def restore(
        self, state: Arrays, catalogue: Catalogue, dictionary: Dictionary | None = None
    ) -> None:
        """Go on from a `state`. With no dictionary, all of its columns are features."""
        dictionary = deepcopy(dictionary) or Dictionary.of_features(int(state["width"]))
        self.layout.restore(catalogue, dictionary, state)
        self._time = float(state["time"])
        try:
            self.policy.restore(part("policy", state))
            self.feedback.restore(state)
        except NUMERICAL_ERRORS as error:
            log.warning("Rebuilding the saved model from its items' counts, as %s.", error)
            self._rebuild()
        self._visitors.restore(part("visitors", state))
        self._worth.restore(part("worth", state), catalogue.ids)
        self._histories.restore(part("remembered", state))

    def _new_policy(self) -> Policy:
        return policies.create(self.settings.policy, self._rng)

    def _rebuild(self) -> None:
        """Start a new policy on each item's clicks and skips, as if all were the average user's."""
        self.layout.start_again(self._new_policy(), self._time)
        rows, clicks = self._ledger.counts.T
        items = np.tile(np.arange(len(rows)), (2, 1))
        clicked = np.repeat([[True], [False]], len(rows), axis=1)
        weights = np.array([clicks, np.maximum(rows - clicks, 0)], float)
        users = Users.unpack([None] * 2, [None] * 2, self.width)
        self.policy.update(users, items, clicked, weights, np.zeros_like(clicked))

    def _grow(self) -> None:
        self.layout.sync(self._time)

    def _as_carousels(self, observations: Sequence[Observation]) -> Carousels:
        columns, surfaces = self.columns, [seen.surface for seen in observations]
        items, clicks = slot_arrays(observations, self.catalogue.numbers)
        return Carousels(
            users=columns.encode(observations, self.catalogue.numbers, surfaces),
            user_ids=[seen.user_id for seen in observations],
            items=items,
            clicks=clicks,
            visible=np.array([seen.in_view for seen in observations], int),
            times=np.array([seen.time for seen in observations], float),
            surfaces=surfaces if any(surfaces) else (),
        )

    def _likeness(self) -> Floats:
        """Return what makes items' rewards alike: their attributes, and their click chance."""
        items = np.arange(len(self.catalogue))[None]
        chances = self.policy.expect(Users.unpack([None], [None], self.width), items)[0]
        logs = np.log(np.clip(np.nan_to_num(chances), 1e-4, 1))
        return np.column_stack([grown(self.layout.item_columns, len(logs)), logs])

    def _kept_since(self, times: Floats) -> Floats:
        """Return the share that forgetting has left of evidence from each of these times."""
        if not (half_life := self.settings.policy.half_life):
            return np.ones(len(times))
        kept: Floats = 0.5 ** (np.maximum(self._time - times, 0) / half_life)
        return kept

    def _advance(self, carousels: Carousels, active: Bools) -> float:
        """Move the clock to a batch, and note the items in use. Return the share to keep."""
        before, (self._time, elapsed) = self._time, clock.advance(self._time, carousels.times)
        keep = 1.0
        if elapsed and (half_life := self.settings.policy.half_life):
            keep = 0.5 ** (elapsed / half_life)
            self._worth.forget(keep)
            self._ledger.popularity *= keep
        shift = self._time - before - elapsed if before > -np.inf else 0
        shown = carousels.items[carousels.items != EMPTY]
        self._ledger.note_use(active, shown, self._time, shift)
        return keep

    def _tail(self, active: Bools) -> Bools:
        """The head of the active items is chosen among them, or items that left would fill it."""
        tail = long_tail(self._ledger.popularity, self.settings.xquad)
        if not active.all():
            tail[active] = long_tail(self._ledger.popularity[active], self.settings.xquad)
        return tail

    def _trial(self, active: Bools) -> Floats:
        """Items added since learning began split a fixed share of carousels until each is known."""
        policy = self.settings.policy
        new = active & ~self._ledger.initial & (self.rows < policy.trial_rows) & any(self.totals)
        trial: Floats = new * np.float32(policy.trial_share / max(new.sum(), 1))
        return trial

    def _count(
        self, carousels: Carousels, items: Ints, rows: Ints, clicks: Ints, popularity: Floats
    ) -> list[str]:
        """Add each slot's change in these three. Return the users whose profile changed."""

        def by_item(changes: Ints | Floats) -> Ints | Floats:
            return np.bincount(items[changes != 0], changes[changes != 0], len(self.catalogue))

        ledger, counts = self._ledger, np.column_stack([by_item(rows), by_item(clicks)])
        # A correction may take back rows from before its item retired and was numbered again.
        ledger.counts = np.maximum(ledger.counts + counts.astype(np.int64), 0)
        ledger.popularity = np.maximum(ledger.popularity + by_item(popularity), 0)
        lists = np.flatnonzero(clicks.any(axis=1))
        clicks = clicks[lists]
        in_tail = clicks * self._tail(self.layout.active())[items[lists]]
        changed = {}
        sums = zip(lists.tolist(), in_tail.sum(1).tolist(), clicks.sum(1).tolist(), strict=True)
        for row, tail_clicks, all_clicks in sums:
            if user_id := carousels.user_ids[row]:
                self.profiles.count(user_id, tail_clicks, all_clicks)
                changed[user_id] = True
        return list(changed)


def _withdrawn(seen: Observation) -> Observation:
    return replace(seen, items=(), clicked=(), visible=0, outcomes=())
