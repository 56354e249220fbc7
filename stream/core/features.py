"""Chooses what describes a user: their own message, else the users file, else nothing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from stream import limits
from stream.batch import sound_features
from stream.core.columns import UserColumns
from stream.core.observation import Observation
from stream.events import Attributes

# A user's packed features, segment and attributes.
LookUp = Callable[[str | None], tuple[bytes | None, str | None, Attributes | None]]


class Described(NamedTuple):
    """What describes each user of a batch."""

    features: Sequence[bytes | None]
    segments: Sequence[str | None]
    attributes: Sequence[Attributes | None]


class FeatureSource:
    """Drops features that can never be used, and fills gaps from a table of users.

    `on_bad` is told what was wrong with each that the model cannot use whole. It may raise.
    """

    def __init__(
        self, look_up: LookUp | None = None, on_bad: Callable[[str], None] = lambda flaw: None
    ) -> None:
        self._look_up = look_up
        self._on_bad = on_bad

    def quiet(self) -> "FeatureSource":
        """Return the same source, for a second use of messages that have been checked."""
        return FeatureSource(self._look_up)

    def complete(
        self, user_ids: Sequence[str | None], given: Described, columns: UserColumns
    ) -> Described:
        """Return what to use. A length that the model may yet accept is kept, to be counted."""
        features, segments, attributes = [*given.features], [*given.segments], [*given.attributes]
        width, short = columns.features, set()
        for row in (~sound_features(features, width)).nonzero()[0].tolist():
            if not (packed := features[row]):
                continue
            if not sound_features([packed], 0)[0]:
                self._on_bad(flaw(packed, 0))
                features[row] = None
            elif len(packed) // 4 not in columns.lengths:
                self._on_bad(flaw(packed, width))
                if columns.fixed:
                    features[row] = None
                elif len(packed) < 4 * width:
                    short.add(row)
        if self._look_up:
            for row, (filed, segment, described) in enumerate(map(self._look_up, user_ids)):
                if filed and (not features[row] or row in short):
                    features[row] = filed
                segments[row] = segment if segments[row] is None else segments[row]
                if described:
                    own = (attributes[row] or {}).items()
                    attributes[row] = described | {k: v for k, v in own if v is not None}
        return Described(features, segments, attributes)

    def complete_observations(
        self, observations: Sequence[Observation], columns: UserColumns
    ) -> None:
        """Set each observation's features, segment and attributes to those to use."""
        given = Described(
            [seen.features for seen in observations],
            [seen.segment for seen in observations],
            [seen.attributes for seen in observations],
        )
        used = self.complete([seen.user_id for seen in observations], given, columns)
        for seen, *described in zip(observations, *used, strict=True):
            seen.features, seen.segment, seen.attributes = described  # type: ignore[assignment]


def flaw(features: bytes, width: int) -> str:
    """Say why `sound_features` refused these features."""
    if width and len(features) != 4 * width:
        return f"there are {len(features) // 4} features, and the model has {width}"
    return f"a feature is not finite, or is larger than {limits.FEATURE_MAGNITUDE:g}"
