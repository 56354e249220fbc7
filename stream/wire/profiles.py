"""A user's profile as a record; its key is the user's id."""

from typing import Annotated

from msgspec import Meta

from stream.core.profiles import Profile
from stream.wire.frame import Format, corrupt

FORMAT = Format(b"CSpr", 1, "profile")
_Count = Annotated[int, Meta(ge=0)]


def encode(profile: Profile) -> bytes:
    return FORMAT.seal(profile)


def decode(record: bytes) -> Profile:
    profile = Profile(*FORMAT.unseal(record, tuple[_Count, _Count]))
    if profile.tail_clicks > profile.clicks:
        raise corrupt("profile", "it has more tail clicks than clicks")
    return profile
