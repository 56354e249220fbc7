"""Which events make which carousels. The window is 10, and three slots are visible."""

from itertools import permutations

import pytest

from stream.core.join import Events, MatchSettings, hold, match
from stream.core.join.settling import settle
from stream.core.observation import Observation
from stream.events import Click, Impression, Response
from stream.services.joiner.upgrade import as_events

RULES = MatchSettings(window=10, visible=3, horizon=1000)


def shown(items, stamp=100, arrival=None, **fields):
    return hold(Impression("r", list(items), **fields), stamp, arrival or stamp, "origin")


def click(item, stamp=100, arrival=None):
    return hold(Click("r", item), stamp, arrival or stamp, "origin")


def events(*held):
    found = Events()
    for each in held:
        found.add(each)
    return found


def rewards(observation):
    return "".join(str(int(slot in observation.clicked)) for slot in range(observation.prefix))


@pytest.mark.parametrize(
    ("held", "carousels", "reasons"),
    [
        ([shown("abcde"), click("d", 110), click("a", 90)], ["1001"], []),
        ([shown("abc"), click("a", 110.1)], ["000"], ["late_click"]),
        ([shown("abc"), click("z")], ["000"], ["item_not_shown"]),
        ([click("a")], [], ["no_impression"]),
        ([click("a", 100, arrival=1101)], [], ["late_click"]),
        # However late they arrive, true stamps decide.
        ([shown("abc", 100, arrival=900), click("a", 105)], ["100"], []),
        ([shown("abc", 100, arrival=900), click("a", 120, arrival=900)], ["000"], ["late_click"]),
        # A clock that is wrong for both events, for the impression, or for the click.
        ([shown("abc", 5000, arrival=100), click("a", 5005, arrival=300)], ["100"], []),
        ([shown("abc", 5000, arrival=100), click("a", 105, arrival=300)], ["100"], []),
        ([shown("abc", -6e10, arrival=100), click("a", 105)], ["100"], []),
        ([shown("abc"), click("a", 7, arrival=105)], ["100"], []),
        ([shown("abc"), click("a", 7, arrival=120)], ["000"], ["late_click"]),
        # Copies: a swipe opens a window of its own, and a plain repeat does not.
        ([shown("abc"), shown("abcde", 500), click("e", 505)], ["00001"], []),
        ([shown("abcde"), shown("abcde", 500, visible=4)], ["0000"], []),
        ([shown("abc"), shown("de", 105), click("d", 106)], ["0001"], []),
        ([shown("abc"), shown("abc", 120), click("a", 121)], ["000"], ["late_click"]),
        ([shown("abc"), shown("abc", 121), click("a", 122)], ["000", "100"], []),
        ([shown("abc"), shown("abc", 115), shown("abc", 130)], ["000"], []),
        ([shown("abc"), shown("abc", 200, single_use=True), shown("abc", 300)], ["000"], []),
    ],
)
def test_events_match_alike_in_any_order_and_corrections_lead_there(held, carousels, reasons):
    for order in permutations(held):
        observations, rejects = match(events(*order), RULES)
        assert ([*map(rewards, observations)], [r.reason for r in rejects]) == (carousels, reasons)

        entry, told = None, []
        for each in (*order, *order):
            entry, corrections, _ = settle(entry, events(each), RULES)
            for correction in corrections:
                if correction.before:
                    told.remove(rewards(correction.before))
                told += [rewards(correction.after)] if correction.after else []
        assert sorted(told) == sorted(carousels)


ASKED = {"attributes": {"country": "DE"}, "context_items": ["x"], "visible": 1}
OWN = {"attributes": {"age": 3.0, "tags": ["t"]}, "context_items": [], "visible": 3}


@pytest.mark.parametrize(("given", "expected"), [({}, ASKED), (OWN, OWN)])
def test_observation_has_the_impressions_fields_or_else_its_responses(given, expected):
    response = hold(Response("r", items=list("abc"), **ASKED), 1, 1, None)

    (seen,), _ = match(events(response, shown("abc", **given)), RULES)

    assert {name: getattr(seen, name) for name in expected} == expected


def test_of_two_answers_the_one_that_was_shown_is_meant():
    first = hold(Response("r", items=list("cba"), policy="first"), 99, 99, None)
    second = hold(Response("r", items=list("abc"), policy="second"), 50, 50, None)

    (seen,), _ = match(events(first, second, shown("ab")), RULES)

    assert seen.policy == "second"


def test_an_inherited_observation_is_not_told_again_but_is_corrected():
    old = Observation("r", 100, list("abcd"), [1], 2, "policy", "B", [0.5] * 4)
    old.user_id, old.features, old.segment = "u", b"1234", "s"
    entry, _, _ = settle(None, events(click("b")), RULES)
    for _ in range(2):
        entry, corrections, _ = settle(entry, as_events([old]), RULES, emitted=[old])
        assert corrections == []

    _, (correction,), _ = settle(entry, events(click("d", 105, arrival=800)), RULES)

    assert (correction.before, rewards(correction.after)) == (old, "0101")


def test_a_carousel_that_both_releases_emitted_is_withdrawn_once():
    old = Observation("r", 100, list("abc"), [], 3)
    entry, _, _ = settle(None, events(shown("abc")), RULES)

    _, corrections, _ = settle(entry, as_events([old]), RULES, emitted=[old])

    assert [(each.before, each.after) for each in corrections] == [(old, None)]


def test_a_correction_is_from_what_was_told_under_the_settings_of_that_time():
    entry, _, _ = settle(None, events(shown("abcde")), RULES)

    _, (correction,), _ = settle(entry, events(click("a")), RULES._replace(visible=4))

    assert (rewards(correction.before), rewards(correction.after)) == ("000", "1000")
