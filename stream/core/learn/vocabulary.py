"""Decides which features, attributes and values get a column, and which lose theirs."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from msgspec import Struct, field

from stream import limits
from stream.batch import Floats, sound_features
from stream.config.attributes import AttributeSettings
from stream.core.catalogue import ADDRESSES
from stream.core.columns import Column, Encoder, Source, UserColumns, categories
from stream.events import Attributes
from stream.policies import sentinels

# What it takes to earn a column: so many recent carousels, and this share of them.
_VALUE_CAROUSELS, _VALUE_SHARE = 10, 0.002
_LENGTH_CAROUSELS, _LENGTH_SHARE = 20, 0.2
_LENGTH_TRIAL = 10_000  # carousels, after which a length with under `_VALUE_SHARE` is given up
_TAKEOVER, _TAKEOVER_MARGIN = 4, 20  # a value takes a column that is this much rarer
_VALUE_ITEMS = 2  # what one item alone has, no other can learn from
# The share of values, and the number, that mark an id or a name.
_DISTINCT, _LEAST_DISTINCT = 0.9, 100
_RECENT_VALUES, _RECENT_LENGTHS = 50_000, 500  # carousels that are remembered
_WAITING = 2_000  # values that are counted while they have no column
_REPORTED = 100  # attributes that are named as capped
_REACH = 3  # spreads from the median, at which an item's number is clipped


class Recent(Struct):
    """How often each thing came in recent carousels."""

    carousels: float = 0
    counts: dict[Column, float] = field(default_factory=dict)

    def frequent(
        self,
        found: Counter[Column],
        carousels: int,
        least: int,
        share: float,
        memory: int,
        held: Collection[Column] = (),
    ) -> list[Column]:
        """Count a batch, and return what is frequent and not `held`, the most frequent first."""
        keep = memory / max(self.carousels, memory)
        found.update({column: keep * count for column, count in self.counts.items()})
        self.carousels = keep * self.carousels + carousels
        self.counts = {column: found.pop(column, 0) for column in held}
        waiting = found.most_common(_WAITING)
        self.counts.update(waiting)
        enough = max(least, share * self.carousels)
        return [column for column, count in waiting if count >= enough]


class Vocabulary(Struct):
    """The columns of users and of items, and the counts from which further ones are chosen."""

    users: list[Column] = field(default_factory=list)
    items: list[Column] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)  # of the `features` that are accepted
    scales: dict[str, tuple[float, float]] = field(default_factory=dict)  # median and spread
    capped: list[tuple[Source, str]] = field(default_factory=list)  # what wants more columns
    usage: Recent = field(default_factory=Recent)  # of users' values, with a column or without
    recent_lengths: Recent = field(default_factory=Recent)
    # Since each length was accepted: the carousels that had it, and all carousels.
    length_usage: dict[int, tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def of_features(cls, count: int) -> "Vocabulary":
        given = UserColumns.of_features(count)
        return cls(users=list(given.columns), lengths=list(given.lengths))

    def add_features(self, features: Sequence[bytes | None], room: int, at_once: int) -> None:
        """Accept a length that is frequent. A first one of up to `at_once` needs one carousel."""
        sound = sound_features(features, 0).tolist()
        lengths = Counter(
            len(row or b"") // 4 for row, ok in zip(features, sound, strict=True) if ok
        )
        found = Counter(
            {
                Column("feature", str(length)): count
                for length, count in lengths.items()
                if length not in self.lengths and length <= limits.FEATURES
            }
        )
        small = not self.lengths and all(int(column.name) <= at_once for column in found)
        least = 1 if small and found else _LENGTH_CAROUSELS
        frequent = self.recent_lengths.frequent(
            found, lengths.total(), least, _LENGTH_SHARE, _RECENT_LENGTHS
        )
        for column in frequent[:1]:
            length, before = int(column.name), max(self.lengths, default=0)
            if length - before > room:
                self._cap("feature", "features")
            else:
                self.accept_length(length)
                del self.recent_lengths.counts[column]

    def accept_length(self, length: int) -> None:
        self.users += UserColumns.of_features(length).columns[max(self.lengths, default=0) :]
        self.lengths.append(length)

    def drop_unused_lengths(self, features: Sequence[bytes | None]) -> None:
        """Count a batch, and give up each length that has hardly come since it was accepted."""
        sizes = Counter(len(row) // 4 for row in features if row)
        for length in list(self.lengths):
            had, carousels = self.length_usage.pop(length, (0, 0))
            had += sum(count for size, count in sizes.items() if size >= length)
            carousels += len(features)
            if carousels < _LENGTH_TRIAL or had >= _VALUE_SHARE * carousels:
                self.length_usage[length] = had, carousels
                continue
            self.lengths.remove(length)
            most = max(self.lengths, default=0)
            self.users = [c for c in self.users if c.source != "feature" or int(c.name) < most]

    def add_user_values(
        self,
        attributes: Sequence[Attributes | None],
        context: Sequence[Sequence[Attributes]],
        settings: AttributeSettings,
        room: int,
        evict: bool,
    ) -> None:
        """Count a batch's attributes and those of its context items, and add what is frequent.

        With `evict`, a value that finds no room may take that of a much rarer one.
        """
        found = _count("user", attributes)
        of_items = {Column("context", *column[1:]) for column in self.items}
        seen = _count("context", (each for items in context for each in items))
        found.update({column: seen[column] for column in seen if column in of_items})
        if not found:
            return
        held = [column for column in self.users if column.source != "feature"]
        frequent = self.usage.frequent(
            found, len(attributes), _VALUE_CAROUSELS, _VALUE_SHARE, _RECENT_VALUES, held
        )
        room = min(room, settings.user_columns - len(held))
        refused = self._add(self.users, frequent, settings.user_values, room)
        for column in refused:
            if not (evict and self._take_over(column, settings.user_values)):
                self._cap(column.source, column.name)
        self._report_many(self.users, self.usage.counts.keys() - self.users, settings.user_values)

    def describe_items(
        self,
        attributes: Sequence[Attributes | None],
        settings: AttributeSettings,
        text: Collection[str],
    ) -> Floats:
        """Add the values that several items share, and return (items, columns).

        `text`, addresses and attributes whose values are nearly all distinct get no column.
        A number is centred and scaled by the items as they are now. What is missing is 0.
        """
        found = _count("item", attributes)
        unfit = {*map(str.casefold, (*text, *ADDRESSES, *_nearly_distinct(found)))}
        no_use = [c for c in found if c.name.casefold() in unfit and c.value is not None]
        for column in (*self.items, *no_use):
            del found[column]
        shared = [column for column, count in found.most_common() if count >= _VALUE_ITEMS]
        room = settings.item_columns - len(self.items)
        for column in self._add(self.items, shared, settings.item_values, room):
            self._cap(column.source, column.name)
        self._report_many(self.items, found.keys() - self.items, settings.item_values)
        matrix = Encoder(self.items).encode(attributes)
        for place, column in enumerate(self.items):
            if column.value is None:
                given = matrix[:, place, None]
                values = sentinels.as_missing(given, sentinels.find(given))[:, 0]
                median, spread = self._scale(column.name, values)
                standard = (values.astype(float) - median) / spread
                matrix[:, place] = np.clip(standard, -_REACH, _REACH) / 2  # as wide as a 0 or 1
        return np.nan_to_num(matrix, copy=False)

    def _add(
        self, columns: list[Column], wanted: Iterable[Column], most: int, room: int
    ) -> list[Column]:
        """Append as many as fit, with at most `most` for one attribute. Return the rest."""
        sizes, before = Counter(column[:2] for column in columns), len(columns)
        # Each attribute gets a column in turn, so that one with many values cannot take them all.
        turns: list[tuple[int, int, Column]] = []
        for column in wanted:
            sizes[column[:2]] += 1
            turns.append((sizes[column[:2]], len(turns), column))
        refused = []
        for turn, _, column in sorted(turns):
            if turn <= most and len(columns) - before < room:
                columns.append(column)
            else:
                refused.append(column)
        return refused

    def _take_over(self, column: Column, most: int) -> bool:
        """Replace the rarest column, which is of the same attribute if that has `most` already."""
        counts, rivals = self.usage.counts, [c for c in self.users if c.source != "feature"]
        if len(own := [rival for rival in rivals if rival[:2] == column[:2]]) >= most:
            rivals = own
        rarest = min(rivals, key=counts.__getitem__, default=None)
        if rarest is None or counts[column] < _TAKEOVER * counts[rarest] + _TAKEOVER_MARGIN:
            return False
        self.users.remove(rarest)
        self.users.append(column)
        self.capped = [each for each in self.capped if each != column[:2]]
        return True

    def _report_many(self, columns: list[Column], others: Collection[Column], most: int) -> None:
        """Note the attributes with more values than could ever get a column."""
        sizes = Counter(column[:2] for column in (*columns, *others))
        for (source, name), size in sorted(sizes.items()):
            if size > most:
                self._cap(source, name)

    def _cap(self, source: Source, name: str) -> None:
        if (source, name) not in self.capped and len(self.capped) < _REPORTED:
            self.capped.append((source, name))

    def _scale(self, name: str, values: Floats) -> tuple[float, float]:
        """Return a number's median and spread, renewed only when the old ones no longer fit."""
        given = values[~np.isnan(values)].astype(float)
        median, spread = self.scales.get(name, (0.0, 0.0))
        if len(given):
            centre = float(np.median(given))
            distances = np.abs(given - centre)
            typical = distances[distances > 0]
            # 1.48 median distances are a standard deviation of a normal distribution.
            width = 1.48 * float(np.quantile(typical, 0.5, method="lower")) if len(typical) else 0
            if abs(centre - median) > spread / 2 or not spread / 2 <= width <= 2 * spread:
                median, spread = self.scales[name] = centre, width
        return median, spread or 1


def _nearly_distinct(found: Counter[Column]) -> list[str]:
    values, uses = Counter[str](), Counter[str]()
    for column, count in found.items():
        values[column.name] += 1
        uses[column.name] += count
    return [name for name in values if values[name] >= max(_DISTINCT * uses[name], _LEAST_DISTINCT)]


def _count(source: Source, described: Iterable[Attributes | None]) -> Counter[Column]:
    pairs = Counter(
        (name, category)
        for attributes in described
        if attributes
        for name, value in attributes.items()
        for category in categories(value)
    )
    return Counter({Column(source, *pair): count for pair, count in pairs.items()})
