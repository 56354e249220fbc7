from collections import Counter

from stream import limits
from stream.core import tally
from stream.core.learn.tallies import Tallies
from stream.core.observation import Correction, Observation
from stream.core.profiles import Profile, Profiles
from stream.rules import Rules


def test_a_tally_keeps_the_items_seen_last():
    packed = b""
    for items in (
        ["old", "again"],
        [f"i{n}" for n in range(limits.TALLY_ITEMS - 2)],
        ["again", "new"],
    ):
        packed = tally.changed(packed, Counter((tally.VIEWS, i) for i in items), [tally.VIEWS])

    assert tally.hidden(packed, [Rules(max_views=2)]) == ["again"]
    assert tally.hidden(packed, [Rules(max_views=1)])[0] == "i0"


def test_past_their_memory_the_tallies_that_changed_longest_ago_go():
    profiles = Profiles(100, history_mb=0.003)  # room for two of 1,000 + 300 bytes
    profiles.put("clicker", Profile(0, 1))
    for user in "abac":
        profiles.put(user, Profile(tally=bytes(1000)))

    assert list(profiles.by_user) == ["clicker", "a", "c"]


def test_what_a_request_asked_to_have_kept_is_no_longer_added_a_week_after_the_last():
    tallies, profiles, kept = Tallies([]), Profiles(10), []
    for day, remember in ((0, ["click"]), (6, None), (8, None)):
        seen = Observation("r", 0, [f"day-{day}"], [0], 1, user_id="u", remember=remember)
        tallies.add([Correction(None, seen)], profiles, day * 86400)
        kept.append(tally.hidden(profiles.get("u").tally, [Rules(hide_after=["click"])]))

    assert kept == [["day-0"], ["day-0", "day-6"], ["day-0", "day-6"]]
