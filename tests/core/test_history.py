from collections import Counter

from stream import limits
from stream.core import history
from stream.core.learn.histories import Histories
from stream.core.observation import Correction, Observation
from stream.core.profiles import Profile, Profiles
from stream.rules import Rules


def test_a_history_keeps_the_items_seen_last():
    packed = b""
    for items in (
        ["old", "again"],
        [f"i{n}" for n in range(limits.HISTORY_ITEMS - 2)],
        ["again", "new"],
    ):
        packed = history.changed(
            packed, Counter((history.VIEWS, i) for i in items), [history.VIEWS]
        )

    assert history.hidden(packed, [Rules(max_views=2)]) == ["again"]
    assert history.hidden(packed, [Rules(max_views=1)])[0] == "i0"


def test_past_their_memory_the_histories_that_changed_longest_ago_go():
    profiles = Profiles(100, history_mb=0.003)  # room for two of 1,000 + 300 bytes
    profiles.put("clicker", Profile(0, 1))
    for user in "abac":
        profiles.put(user, Profile(history=bytes(1000)))

    assert list(profiles.by_user) == ["clicker", "a", "c"]


def test_what_a_request_asked_to_have_kept_is_no_longer_added_a_week_after_the_last():
    histories, profiles, kept = Histories([]), Profiles(10), []
    for day, remember in ((0, ["click"]), (6, None), (8, None)):
        seen = Observation("r", 0, [f"day-{day}"], [0], 1, user_id="u", remember=remember)
        histories.add([Correction(None, seen)], profiles, day * 86400)
        kept.append(history.hidden(profiles.get("u").history, [Rules(hide_after=["click"])]))

    assert kept == [["day-0"], ["day-0", "day-6"], ["day-0", "day-6"]]
