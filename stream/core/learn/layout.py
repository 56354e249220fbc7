"""Keeps a policy's rows and columns in step with the items and attributes that are met."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

import numpy as np

from stream import limits
from stream.batch import Arrays, Bools, Floats, Ints
from stream.config.schema import LearnerSettings
from stream.core.catalogue import Catalogue
from stream.core.columns import Column, UserColumns
from stream.core.learn.dictionary import Dictionary
from stream.core.learn.ledger import Ledger
from stream.core.observation import Observation
from stream.core.user_context import UserContext, attributes_on
from stream.policies.arrays import grown
from stream.policies.gaussian import Gaussian
from stream.policies.protocol import Narrowable, Policy, Retirable, SharesEvidence, Widenable

# Budgets in cells, of which an item has (columns + 1)² if it has a covariance. A cell is 8 bytes.
_MODEL_CELLS = 10**8  # past this, attributes and ids outside the catalogue get no more room
_INACTIVE_CELLS = 2 * 10**7
_NEW_ROWS = 2_000  # under which a model is new
_FEW_FEATURES = 128  # as many as one carousel may give a new model


class Layout:
    """The numbering of items and the dictionary of columns, and the limits on both."""

    def __init__(self, settings: LearnerSettings, policy: Policy) -> None:
        self.catalogue = Catalogue()
        self.ledger = Ledger()
        self.dictionary = Dictionary.of_features(settings.policy.features)
        self._settings = settings
        self.policy = policy
        self._widens = isinstance(policy, Widenable)
        self._narrows = self._widens and isinstance(policy, Narrowable)
        self._retires = isinstance(policy, Retirable)
        # These two are as the policy has them.
        self.item_columns: Floats = np.zeros((0, 0), np.float32)  # (items, columns)
        self._policy_columns: list[Column] = []
        self._set_capacity()

    @property
    def width(self) -> int:
        return len(self.dictionary.users)

    def stock(self, items: Catalogue) -> None:
        """Start with a copy of these items, all active, so that they keep their numbers."""
        self.catalogue = Catalogue(items.ids, items.ids, items.attributes)
        self._set_capacity()

    def restore(self, catalogue: Catalogue, dictionary: Dictionary, state: Arrays) -> None:
        self.ledger.restore(state)
        self.item_columns = np.zeros((len(self.ledger), 0), np.float32)
        self._policy_columns = list(dictionary.users)
        if not dictionary.lengths and (pinned := self._settings.policy.features):
            dictionary.accept_length(pinned)
        self.catalogue, self.dictionary, catalogue.changed = catalogue, dictionary, True
        self._set_capacity()

    def start_again(self, policy: Policy, now: float) -> None:
        """Replace the policy with one that knows nothing, and give that every item and column."""
        self.policy, self._policy_columns, self.catalogue.changed = policy, [], True
        self.sync(now)

    def active(self) -> Bools:
        active = self.catalogue.active
        return np.array([item_id in active for item_id in self.catalogue.ids], bool)

    def user_columns(self) -> UserColumns:
        dictionary = self.dictionary
        places = [
            dictionary.items.index(Column("item", column.name, column.value))
            for column in dictionary.users
            if column.source == "context"
        ]
        columns, lengths = tuple(dictionary.users), tuple(dictionary.lengths)
        if pinned := self._settings.policy.features:
            lengths = (pinned,)
        return UserColumns(columns, lengths, self._is_fixed(), self.item_columns[:, places])

    def sync(self, now: float) -> None:
        """Give the policy and the ledger a row for each item that the catalogue has numbered."""
        catalogue = self.catalogue
        self.ledger.grow(len(catalogue))
        if self._retires and (excess := len(catalogue) - catalogue.capacity) > 0:
            self._retire(self.ledger.weakest(~self.active(), now)[0][:excess], now)
        self._match_columns()
        self.policy.grow(len(catalogue), self.width)
        if catalogue.changed:
            attributes = [catalogue.attributes.get(item_id) for item_id in catalogue.ids]
            columns = self.dictionary.describe_items(attributes, self._settings.attributes)
        else:
            columns = grown(self.item_columns, len(catalogue))
        differs = columns is not self.item_columns and columns.size
        if differs and isinstance(self.policy, SharesEvidence):
            self.policy.describe_items(columns)
        self.item_columns, catalogue.changed = columns, False

    def add_columns(
        self, users: Sequence[UserContext], surfaces: Sequence[str | None], now: float
    ) -> None:
        """Give a column to whatever a batch of users has made frequent."""
        self.sync(now)
        dictionary, described, before = (
            self.dictionary,
            self.catalogue.attributes,
            self._policy_columns,
        )
        staying = len(self.catalogue.active if self._retires else self.catalogue)
        if not self._is_fixed():
            self._add_features([user.features for user in users], staying)
        attributes = [*map(attributes_on, surfaces, users)]
        context_items = [user.context_items for user in users if user.context_items]
        if any(attributes) or context_items:
            context = [[described[i] for i in ids if i in described] for ids in context_items]
            room = self._room(staying or len(self.catalogue), _MODEL_CELLS)
            dictionary.add_user_values(
                attributes, context, self._settings.attributes, room * self._widens, self._narrows
            )
        if dictionary.users == before:
            return
        self._set_capacity()
        if self._retires and (excess := self._inactive() - self._inactive_budget()) > 0:
            self._retire(self.ledger.weakest(~self.active(), now)[0][:excess], now)
        self.sync(now)

    def add_items(self, observations: Sequence[Observation], now: float) -> None:
        """Retire what is overdue, and number the new ids of a batch as far as there is room."""
        shown = dict.fromkeys(item_id for seen in observations for item_id in seen.items)
        if self._retires and self._inactive():
            excess = self._inactive() - self._inactive_budget()
            after = self._settings.items.retire_after
            self._retire(self.ledger.overdue(self._spare(shown), now, after, excess), now)
        new = [item_id for item_id in shown if item_id not in self.catalogue.numbers]
        if len(new) > self._free():
            rows = Counter(item for seen in observations for item in seen.items[: seen.prefix])
            spare = self._spare(shown) & self._retires
            new, losers = self.ledger.contest(new, rows, self._free(), spare, now)
            self._retire(losers, now)
        self.number(new)

    def number(self, item_ids: Iterable[str]) -> None:
        """Number ids outside the catalogue, while there is room."""
        new = [item_id for item_id in item_ids if item_id not in self.catalogue.numbers]
        for item_id in list(dict.fromkeys(new))[: self._free()]:
            self.catalogue.number(item_id)

    def _add_features(self, features: Sequence[bytes | None], items: int) -> None:
        """Any page can send features, so only those that a site has from the start get all room."""
        if self._narrows:
            self.dictionary.drop_unused_lengths(features)
        if not any(features):
            return
        is_new = self.ledger.counts[:, 0].sum() < _NEW_ROWS
        usual = is_new and 2 * sum(map(bool, features)) >= len(features)
        room = self._room(items, _MODEL_CELLS)
        at_once = min(_FEW_FEATURES, room) if usual else 0
        if usual or room < 0:
            room = self._room(items, limits.COVARIANCE_CELLS)
        self.dictionary.add_features(features, room, at_once)

    def _match_columns(self) -> None:
        """Take from the policy the columns that the dictionary has lost, and add its new ones."""
        columns, had = self.dictionary.users, self._policy_columns
        if columns == had:
            return
        kept: list[int] = []
        for place, column in enumerate(had):  # one that was lost and won again is new
            if column in columns[len(kept) : len(kept) + 1]:
                kept.append(place)
        if len(kept) < len(had) and isinstance(self.policy, Narrowable):
            self.policy.keep_columns(np.array(kept, int))
        added = columns[len(kept) :]
        if not had:  # the first features come by `grow`, as in any policy
            features = len([*takewhile(lambda column: column.source == "feature", added)])
            self.policy.grow(len(self.catalogue), features)
            added = added[features:]
        if added and isinstance(self.policy, Widenable):
            self.policy.widen(np.array([column.value is not None for column in added]))
        self._policy_columns = list(columns)

    def _retire(self, leaving: Ints, now: float) -> None:
        if not len(leaving) or not isinstance(self.policy, Retirable):
            return
        kept = self.ledger.retire(leaving, now)
        self.catalogue.keep(kept.tolist())
        kept = kept[kept < len(self.item_columns)]  # later ones have not reached the policy yet
        self.policy.keep_items(kept)
        self.item_columns = self.item_columns[kept]

    def _spare(self, shown: Iterable[str]) -> Bools:
        """Return the items that are neither active nor among these."""
        numbers, spare = self.catalogue.numbers, ~self.active()
        spare[[numbers[item_id] for item_id in shown if item_id in numbers]] = False
        return spare

    def _inactive(self) -> int:
        return len(self.catalogue) - len(self.catalogue.active)

    def _inactive_budget(self) -> int:
        active, cells = len(self.catalogue.active), self._cells(self.width)
        if self._retires and not active:  # it learns from another recommender's traffic
            return min(limits.ITEMS, _MODEL_CELLS // cells)
        return min(self._settings.items.inactive, max(active, _INACTIVE_CELLS // cells))

    def _free(self) -> int:
        unused = self.catalogue.capacity - len(self.catalogue)
        return max(min(self._inactive_budget() - self._inactive(), unused), 0)

    def _cells(self, width: int) -> int:
        return (width + 1) ** 2 if isinstance(self.policy, Gaussian) else width + 1

    def _room(self, items: int, cells: int) -> int:
        """Return how many columns may be added if so many items are to fit in so many cells."""
        each = cells // max(items, 1)
        return int(each**0.5 if isinstance(self.policy, Gaussian) else each) - 1 - self.width

    def _set_capacity(self) -> None:
        self.catalogue.evicts = self._retires
        fitting = limits.COVARIANCE_CELLS // self._cells(self.width)
        self.catalogue.capacity = min(limits.ITEMS, fitting)

    def _is_fixed(self) -> bool:
        return bool(self._settings.policy.features or (self.width and not self._widens))
