"""Chooses what describes a user: their own message, else the users file, else nothing."""

from collections.abc import Callable, Sequence

from stream import limits
from stream.batch import sound_features
from stream.core.columns import UserColumns
from stream.core.user_context import UserContext

LookUp = Callable[[str | None], UserContext | None]  # by user id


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

    def complete(self, users: Sequence[UserContext], columns: UserColumns) -> None:
        """Set each user's fields to those to use.

        Features of a length that the model may yet accept are kept, to be counted.
        """
        width, short = columns.features, set()
        sound = sound_features([user.features for user in users], width)
        for row in (~sound).nonzero()[0].tolist():
            if not (packed := users[row].features):
                continue
            if not sound_features([packed], 0)[0]:
                self._on_bad(flaw(packed, 0))
                users[row].features = None
            elif len(packed) // 4 not in columns.lengths:
                self._on_bad(flaw(packed, width))
                if columns.fixed:
                    users[row].features = None
                elif len(packed) < 4 * width:
                    short.add(row)
        if self._look_up is None:
            return
        for row, user in enumerate(users):
            if filed := self._look_up(user.user_id):
                if row in short and filed.features:
                    user.features = None
                user.merge(filed)
                user.merge_attributes(filed)


def flaw(features: bytes, width: int) -> str:
    """Say why `sound_features` refused these features."""
    if width and len(features) != 4 * width:
        return f"there are {len(features) // 4} features, and the model has {width}"
    return f"a feature is not finite, or is larger than {limits.FEATURE_MAGNITUDE:g}"
