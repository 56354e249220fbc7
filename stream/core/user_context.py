"""All that is known of the user whom a carousel is for.

Messages have the same fields, flat, and `events.OF_THE_USER` lists them. A new field goes in both
places, and in the stored columns of `wire/observations.py`.
"""

import struct
from collections.abc import Sequence

from msgspec import Struct

from stream.events import OF_THE_USER, Attributes, Impression, Request, Response

UserMessage = Request | Response | Impression


class UserContext(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The fields that name or describe a user. None stands for not known."""

    user_id: str | None = None
    features: bytes | None = None  # from `pack`
    segment: str | None = None
    attributes: Attributes | None = None
    context_items: list[str] | None = None

    @staticmethod
    def of(message: UserMessage) -> "UserContext":
        """Return the user of a message."""
        return UserContext(
            user_id=message.user_id,
            features=pack(message.features),
            segment=message.segment,
            attributes=message.attributes,
            context_items=message.context_items,
        )

    def merge(self, other: "UserContext | UserMessage") -> None:
        """Take from another source each field that is not known yet."""
        self.user_id = self.user_id or other.user_id or None
        if self.features is None and (features := other.features):
            self.features = features if isinstance(features, bytes) else pack(features)
        if self.segment is None:
            self.segment = other.segment
        if self.attributes is None:
            self.attributes = other.attributes
        if self.context_items is None:
            self.context_items = other.context_items

    def merge_attributes(self, other: "UserContext") -> None:
        """Take from another source each single attribute that is not known yet."""
        if other.attributes:
            own = (self.attributes or {}).items()
            self.attributes = other.attributes | {k: v for k, v in own if v is not None}


User = UserContext | UserMessage


def strip(user: User) -> None:
    """Take out all that names or describes the user."""
    for name in OF_THE_USER:
        setattr(user, name, None)
    if isinstance(user, Response):
        user.because = None
    if isinstance(user, Response) and (user.candidates or user.exclude or user.rules):
        # These may tell what the user bought, and the propensities mean nothing without them.
        user.candidates = user.exclude = user.rules = user.propensities = user.draws = None


def attributes_on(surface: str | None, user: User) -> Attributes | None:
    """Return a user's attributes as a model gets them: with the surface as one more."""
    return user.attributes if surface is None else (user.attributes or {}) | {"surface": surface}


def pack(features: Sequence[float] | None) -> bytes | None:
    """Return features as float32, which is a fifth of the memory of a list."""
    return struct.pack(f"{len(features)}f", *features) if features else None
