"""Items that leave, ids outside the catalogue, and the clock that both go by."""

import time

import numpy as np
import pytest

from stream import config, limits, policies
from stream.core.learn import Learner
from stream.core.observation import Correction, Observation
from stream.core.user_context import pack
from stream.errors import BadMessage
from tests.policies.lists import take

HOUR, DAY, T0 = 3600, 86400, 1_700_000_000
YEAR_2099 = 4_070_908_800


def learner(active="", **settings):
    made = Learner(config.load({k.replace("__", "."): v for k, v in settings.items()}).learner, 0)
    for item_id in active:
        made.items.set_active(item_id, True)
    return made


def seen(items, at=0, clicked=(), **fields):
    return Observation("r", T0 + at, list(items), list(clicked), len(items), **fields)


def teach(taught, *observations):
    take(taught, observations)


def counts(taught):
    return dict(zip(taught.items.ids, taught.items.rows.tolist(), strict=True))


@pytest.mark.parametrize("name", policies.POLICIES)
def test_a_removed_item_retires_and_the_others_keep_what_they_learned(name):
    taught = learner("abc", policy__name=name, items__retire_after="1d")
    teach(taught, *[seen("abc", 0, [2])] * 30)
    taught.items.set_active("a", False)
    for at in (DAY, 2 * DAY - 1, 2 * DAY + 1):
        teach(taught, seen("b", at))
    assert taught.items.ids == ["a", "b", "c"]
    users = taught.encode([seen("a", 2 * DAY + 1)]).new.users
    before = taught.policy.expect(users, np.array([[1, 2]]))

    taught.encode([])

    assert counts(taught) == {"b": 33, "c": 30} and taught.items.totals == (93, 30)
    assert taught.policy.expect(users, np.array([[0, 1]])).argmax() == before.argmax() == 1


def test_an_id_that_is_still_shown_does_not_retire():
    taught = learner(items__retire_after="1d")
    for day in range(5):
        teach(taught, seen("xy" if day == 0 else "x", day * DAY))

    assert counts(taught) == {"x": 5}


def test_a_correction_skips_a_retired_item_and_does_not_number_it_again():
    taught = learner("a", items__retire_after="1h")
    teach(taught, before := seen("xa"), seen("y"))
    for at in (2 * HOUR, 3 * HOUR):
        teach(taught, seen("a", at))

    take(taught, [], [Correction(before, seen("xay", 0, [0, 1, 2]))])

    assert (counts(taught), taught.items.clicks.tolist()) == ({"a": 3}, [1])


def test_junk_ids_stay_within_their_budget_and_give_way_to_what_is_seen_more():
    taught = learner("a", items__inactive=10)
    teach(taught, *[seen(["a", "often"])] * 5)
    for batch in range(5):
        teach(taught, seen([f"junk-{batch}-{n}" for n in range(500)], batch))
    teach(taught, *[seen(["later"], 9)] * 2)
    taught.items.set_active("real", True)
    teach(taught, seen(["real"], 10))

    found = counts(taught)
    assert len(found) == 12
    assert [found[name] for name in ("a", "often", "later", "real")] == [5, 5, 2, 1]


def test_junk_ids_with_many_features_do_not_stop_learning():
    taught, features = learner("a"), pack([1.0] * 128)
    junk = [seen([f"{n}/{slot}" for slot in range(500)], features=features) for n in range(125)]

    carousels = taught.encode([*junk, seen("a", 0, [0], features=features)]).new

    assert len(taught.items) == 1 + 20_000_000 // 129**2
    assert carousels.items[-1, 0] == 0


def test_a_real_item_takes_the_place_of_junk_in_a_full_model(monkeypatch):
    monkeypatch.setattr(limits, "ITEMS", 3)
    taught = learner()
    teach(taught, seen("xyz"), seen("xz"))

    taught.items.set_active("a", True)

    assert taught.model().item_ids == ("x", "z", "a")
    for item_id in "bc":
        taught.items.set_active(item_id, True)
    with pytest.raises(BadMessage, match="limit of 3 items"):
        taught.items.set_active("d", True)


def test_removed_items_past_the_budget_go_but_not_within_the_hour():
    taught = learner("abcd", items__inactive=1)
    teach(taught, seen("abcd"), seen("c"))
    for item_id in "bcd":
        taught.items.set_active(item_id, False)
    kept = []
    for at in (1, HOUR - 1, HOUR + 2, HOUR + 3):
        teach(taught, seen("a", at))
        kept.append("".join(taught.items.ids))

    assert kept == ["abcd", "abcd", "abcd", "ac"]


def test_items_that_left_do_not_fill_the_short_head():
    taught = learner("abcde")
    teach(taught, seen("abcde", 0, [0, 1]), seen("a", 0, [0]))
    taught.items.set_active("a", False)

    assert taught.model().tail.tolist() == [False, False, True, True, True]


def test_features_that_would_not_fit_are_left_out_and_reported(monkeypatch):
    monkeypatch.setattr(limits, "COVARIANCE_CELLS", 100)
    taught = learner("abcd")

    teach(taught, seen("a", features=pack([1.0] * 5)))

    assert (taught.layout.width, taught.model().capped) == (0, (("feature", "features"),))


@pytest.mark.parametrize(
    ("times", "kept"),
    [
        ([0, T0], 1),  # a log with no timestamps, and then live traffic
        ([T0, YEAR_2099, T0 + DAY], 0.5),
        ([YEAR_2099, T0, T0 + DAY], 0.5),
        ([T0, T0 + 30 * DAY], 0.5**30),
    ],
)
def test_evidence_decays_only_by_time_that_has_really_passed(times, kept):
    taught = learner("ab", policy__name="bernoulli-ts", policy__half_life="1d")
    for batch, at in enumerate(times):
        teach(taught, *[seen("b" if batch else "a", at - T0)] * 20)

    assert taught.policy.seen[0, 0] == pytest.approx(20 * kept)


@pytest.mark.parametrize(("carousels", "kept"), [(1, 1), (20, 0.25)])
def test_the_near_future_is_believed_only_of_several_carousels(carousels, kept):
    taught, now = learner("ab", policy__name="bernoulli-ts", policy__half_life="1d"), time.time()
    teach(taught, seen("a", now - T0))
    teach(taught, *[seen("b", now - T0 + 2 * DAY)] * carousels)

    assert taught.policy.seen[0, 0] == pytest.approx(kept)
