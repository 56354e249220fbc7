from itertools import permutations

from stream import config
from stream.core.join import Events, MatchSettings, hold, match
from stream.core.observation import Outcome
from stream.core.rewards import worth
from stream.events import Click, Impression, Response

SETTINGS = config.load(
    {
        "rewards.purchase": {"weight": 2, "use_value": True, "window": "1h"},
        "rewards.dislike.weight": -5,
        "surfaces.home.visible": 1,
    }
)


def joined(*later, **fields):
    """Each of `later` is a delay and an event."""
    found = Events()
    for delay, event in ((0, Impression("r", [*"abcde"], **fields)), *later):
        found.add(hold(event, 1000 + delay, 1000 + delay, None))
    (seen,), rejects = match(found, MatchSettings.of(SETTINGS))
    return seen, [reject.reason for reject in rejects]


def purchase(item, value=None, event_id=None):
    return Click("r", item, kind="purchase", value=value, event_id=event_id)


def test_each_kind_has_its_own_window_and_an_undeclared_one_is_a_click():
    seen, rejects = joined(
        (3000, purchase("b", 10)),
        (4000, purchase("c", 10)),
        (5, Click("r", "a", kind="share", value=9)),
        (3000, Click("r", "d", kind="share")),
    )

    assert (seen.clicked, seen.outcomes) == ([0, 1], [Outcome(1, "purchase", 10)])
    assert rejects == ["late_click"] * 2
    assert worth(seen, SETTINGS.rewards) == 2 + 2 * 10


def test_an_event_id_counts_once_for_each_item_in_any_order():
    events = [(5, purchase("a", 7, "o")), (9, purchase("a", 8, "o")), (5, purchase("b", None, "o"))]

    for order in permutations([*events, (20, purchase("a", 7))]):
        seen, _ = joined(*order)

        assert [(each.slot, each.value) for each in seen.outcomes] == [(0, 7), (1, None), (0, 7)]


def test_a_negative_event_shows_that_its_slot_was_seen_and_is_no_click():
    seen, _ = joined((5, Click("r", "e", kind="dislike")))

    assert (seen.clicked, seen.visible, seen.prefix) == ([], 3, 5)
    assert worth(seen, SETTINGS.rewards) == -5


def test_the_surface_and_the_arm_come_from_the_response_unless_the_impression_has_its_own():
    def answer():
        return 0, Response("r", items=[*"abcde"], surface="home", variant="challenger")

    (plain, _), (own, _) = joined(answer()), joined(answer(), variant="mine")

    assert (plain.surface, plain.variant, plain.visible) == ("home", "challenger", 1)
    assert own.variant == "mine"
