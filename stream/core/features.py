"""Chooses the features that stand for a user: their own, else the users file's, else none."""

from collections.abc import Callable, Sequence

from stream import limits
from stream.batch import sound_features
from stream.core.observation import Observation

LookUp = Callable[[str | None], tuple[bytes | None, str | None]]  # a user's features and segment


class FeatureSource:
    """Drops features that cannot be used, and fills gaps from a table of users.

    `on_bad` is told what was wrong with each that is dropped. It may raise.
    """

    def __init__(
        self, look_up: LookUp | None = None, on_bad: Callable[[str], None] = lambda flaw: None
    ) -> None:
        self._look_up = look_up
        self._on_bad = on_bad

    def complete(
        self,
        user_ids: Sequence[str | None],
        features: Sequence[bytes | None],
        segments: Sequence[str | None],
        width: int,
    ) -> tuple[list[bytes | None], list[str | None]]:
        """Return the packed features and the segments to use. A width of 0 is not known yet."""
        features, segments = list(features), list(segments)
        for row in (~sound_features(features, width)).nonzero()[0].tolist():
            if packed := features[row]:
                self._on_bad(flaw(packed, width))
                features[row] = None
        if self._look_up:
            for row, (filed, segment) in enumerate(map(self._look_up, user_ids)):
                features[row] = features[row] or filed
                segments[row] = segment if segments[row] is None else segments[row]
        return features, segments

    def complete_observations(self, observations: Sequence[Observation], width: int) -> None:
        """Set each observation's features and segment to those to use."""
        columns = self.complete(
            [seen.user_id for seen in observations],
            [seen.features for seen in observations],
            [seen.segment for seen in observations],
            width,
        )
        for seen, features, segment in zip(observations, *columns, strict=True):
            seen.features, seen.segment = features, segment


def flaw(features: bytes, width: int) -> str:
    """Say why `sound_features` refused these features."""
    if width and len(features) != 4 * width:
        return f"there are {len(features) // 4} features, and the model has {width}"
    return f"a feature is not finite, or is larger than {limits.FEATURE_MAGNITUDE:g}"
