"""From observed carousels to a model: what the updater, `simulate` and `replay` all drive."""

from collections.abc import Callable, Sequence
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
from stream.core.learn.histories import Histories
from stream.core.learn.layout import Layout
from stream.core.learn.worth import Worth
from stream.core.model import Model
from stream.core.observation import Correction, Observation, on_surface, slot_arrays
from stream.core.profiles import Profiles
from stream.diversity import long_tail
from stream.events import Attributes
from stream.feedback import observed_prefix
from stream.policies.arrays import grown, nested, part
from stream.policies.protocol import Correctable


class Learner:
    """Holds all that has been learned: the policy, the counts, the catalogue and the profiles.

    `batch`, `with_attributes` and a change of the catalogue may add columns and renumber items.
    So learn from each batch of arrays before making the next.
    """

    def __init__(self, settings: LearnerSettings, seed: int | None = None) -> None:
        self.settings = settings
        self.profiles = Profiles(settings.xquad.profiles, settings.users.history_mb)
        self.policy = policies.create(settings.policy, np.random.default_rng(seed))
        self.feedback = Feedback(settings.policy)
        self.layout = Layout(settings, self.policy)
        self._ledger = self.layout.ledger
        self._worth, self._histories = Worth(settings.rewards), Histories(settings.rules)
        self._time = -np.inf  # the event time up to which evidence has been decayed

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
        self.layout.add_columns(
            [seen.features for seen in observations],
            [on_surface(seen.attributes, seen.surface) for seen in observations],
            [seen.context_items for seen in observations],
            self._time,
        )
        self.layout.add_items(observations, self._time)
        return self._as_carousels(observations)

    def with_attributes(self, users: Users, attributes: Sequence[Attributes | None]) -> Users:
        """Return users who are arrays already with every column, as `batch` would make them.

        Their features must be as many as `policy.features`. Call `model` after this.
        """
        self.layout.add_columns((), attributes, (), self._time)
        return self.columns.extend(users, attributes)

    def correction_batch(self, corrections: Sequence[Correction]) -> tuple[Carousels, Carousels]:
        """Return the carousels before and after these corrections, as arrays of one shape."""
        befores = [each.before for each in corrections if each.before]
        afters = [each.after or _withdrawn(each.before) for each in corrections if each.before]
        for before, after in zip(befores, afters, strict=True):
            if after.time > self._ledger.retired_at:  # or an unknown id may be one that retired
                self.layout.number(after.items[len(before.items) :])
        both = self._as_carousels([*befores, *afters])
        return both[: len(befores)], both[len(befores) :]

    def learn(self, carousels: Carousels) -> list[str]:
        """Learn from a batch. Returns the users whose profile changed."""
        self._grow()
        if not (carousels.items != EMPTY).any():
            return []
        active = self.layout.active()
        if not any(self.totals):
            self._ledger.initial = active
        items, prefix = carousels.items, observed_prefix(carousels)
        clicked = carousels.clicks & prefix
        self._advance(carousels, active)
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

    def take(
        self,
        new: Sequence[Observation],
        corrections: Sequence[Correction] = (),
        inspect: Callable[[Carousels], None] = lambda carousels: None,
    ) -> list[str]:
        """Learn all that a batch holds. Return the users whose profile changed.

        `inspect` sees the new carousels before they are learned.
        """
        inspect(carousels := self.batch(new))
        changed = self.learn(carousels)
        if corrections:
            changed += self.correct(*self.correction_batch(corrections))
        return list(dict.fromkeys(changed + self.learn_outcomes(new, corrections)))

    def learn_outcomes(
        self, new: Sequence[Observation], corrections: Sequence[Correction] = ()
    ) -> list[str]:
        """After `learn` and `correct`, take what their arrays lack: rewards, and users' histories.

        Return the users whose profile changed.
        """
        changes = [*(Correction(None, seen) for seen in new), *corrections]
        if self.settings.rewards:
            times = [seen.time for each in changes if (seen := each.after or each.before)]
            self._worth.add(changes, self._kept_since(np.array(times)))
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
        self.policy.restore(part("policy", state))
        self.feedback.restore(state)
        self._worth.restore(part("worth", state), catalogue.ids)
        self._histories.restore(part("remembered", state))

    def _grow(self) -> None:
        self.layout.sync(self._time)

    def _as_carousels(self, observations: Sequence[Observation]) -> Carousels:
        columns, surfaces = self.columns, [seen.surface for seen in observations]
        items, clicks = slot_arrays(observations, self.catalogue.numbers)
        users = columns.extend(
            columns.unpack(
                [seen.features for seen in observations], [seen.segment for seen in observations]
            ),
            [on_surface(seen.attributes, seen.surface) for seen in observations],
            [seen.context_items for seen in observations],
            self.catalogue.numbers,
        )
        return Carousels(
            users=users,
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

    def _advance(self, carousels: Carousels, active: Bools) -> None:
        """Move the clock to a batch: decay the evidence, and note which items are in use."""
        before, (self._time, elapsed) = self._time, clock.advance(self._time, carousels.times)
        if elapsed and (half_life := self.settings.policy.half_life):
            keep = 0.5 ** (elapsed / half_life)
            self.policy.forget(keep)
            self._worth.forget(keep)
            self._ledger.popularity *= keep
        shift = self._time - before - elapsed if before > -np.inf else 0
        shown = carousels.items[carousels.items != EMPTY]
        self._ledger.note_use(active, shown, self._time, shift)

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
        self, carousels: Carousels, items: Ints, rows: Ints, clicks: Ints, kept: Floats
    ) -> list[str]:
        """Add each slot's change in rows and clicks. Return the users whose profile changed."""

        def by_item(changes: Ints | Floats) -> Ints | Floats:
            return np.bincount(items[changes != 0], changes[changes != 0], len(self.catalogue))

        ledger, counts = self._ledger, np.column_stack([by_item(rows), by_item(clicks)])
        # A correction may take back rows from before its item retired and was numbered again.
        ledger.counts = np.maximum(ledger.counts + counts.astype(np.int64), 0)
        ledger.popularity = np.maximum(ledger.popularity + by_item(kept * clicks), 0)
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
