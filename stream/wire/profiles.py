"""A user's profile as a record; its key is the user's id."""

from stream.core import tally
from stream.core.profiles import Profile
from stream.wire.frame import Format, corrupt

FORMAT = Format(b"CSpr", 2, "profile")
_WITHOUT_TALLY = FORMAT._replace(version=1)  # which older rankers still read


def encode(profile: Profile) -> bytes:
    return FORMAT.seal(profile) if profile.tally else _WITHOUT_TALLY.seal(profile[:2])


def decode(record: bytes) -> Profile:
    profile = FORMAT.unseal(record, Profile)
    if not 0 <= profile.tail_clicks <= profile.clicks:
        raise corrupt("profile", "its tail clicks are not a part of its clicks")
    try:
        tally.unpack(profile.tally)
    except (ValueError, RecursionError) as error:
        raise corrupt("profile", str(error)) from None
    return profile
