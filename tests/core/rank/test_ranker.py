import numpy as np
import pytest
from scipy import stats

from stream import policies
from stream.batch import EMPTY
from stream.core.profiles import Profiles
from stream.policies.protocol import Scores
from tests.core.rank.fixed import CHANCES, Fixed, ranker, requests


@pytest.fixture(autouse=True)
def fixed_scores(monkeypatch):
    monkeypatch.setattr(policies, "scorer", Fixed)


def served(ranker, requests):
    lists = ranker.rank(requests).items
    return ["".join(ranker.item_ids[item] for item in row if item != EMPTY) for row in lists]


def assert_uniform(lists, items):
    for slot in zip(*lists, strict=True):
        assert set(slot) == set(items)
        assert stats.chisquare([slot.count(item) for item in items]).pvalue > 0.001


def test_each_request_gets_its_own_size():
    assert served(ranker(), requests(4, [2, 0, 500, 1])) == ["ab", "", "abcde", "a"]


@pytest.mark.parametrize("chances", [None, {}])
def test_with_no_items_every_list_is_empty(chances):
    assert served(ranker(chances), requests(2, 3)) == ["", ""]


def test_no_requests_and_no_slots_are_served():
    assert served(ranker(), requests(0, 3)) == []
    assert served(ranker(), requests(2, 0)) == ["", ""]


def test_candidates_and_exclusions_hold_for_their_own_request_only():
    batch = requests(
        5,
        3,
        candidates={0: ["e", "unknown", "c", "e"], 1: [], 3: ["a", "b"]},
        exclude={2: ["a", "c", "unknown"], 3: ["a"]},
    )
    assert served(ranker(), batch) == ["ce", "", "bde", "b", "abc"]


def test_rows_keep_their_fields_across_the_chunks_of_a_large_batch():
    chances = CHANCES | {f"x{number}": 0.0 for number in range(20_000)}
    sizes = [200 if row % 7 == 0 else 1 for row in range(100)]
    batch = requests(100, sizes, candidates={row: ["abcde"[row % 5]] for row in range(100)})
    assert served(ranker(chances), batch) == list("abcde" * 20)


def test_an_inactive_item_is_never_served_even_as_a_candidate_or_on_trial():
    serving = ranker(active=set("bcd"), trial={"e": 1})
    assert served(serving, requests(2, 5, candidates={1: ["a", "c"]})) == ["bcd", "c"]


def test_items_that_the_model_does_not_know_only_fill_slots_left_over():
    lists = served(ranker(active=set("abxyz")), requests(600, 4))
    assert {items[:2] for items in lists} == {"ab"}
    assert_uniform([items[2:] for items in lists], "xyz")
    assert set(served(ranker(active=set("abxyz")), requests(20, 2))) == {"ab"}


def test_with_no_model_lists_are_uniformly_random():
    lists = served(ranker(None, active=set("uvwxyz")), requests(3_000, 3))
    assert all(len(set(items)) == 3 for items in lists)
    assert_uniform(lists, "uvwxyz")


def test_the_control_share_is_uniform_over_what_is_allowed_and_says_so():
    count = 8_000
    settings = {"rank.control_share": 0.25, "xquad.lambda": 1}
    serving = ranker(settings=settings, active=set("abcdex"), tail="e", trial={"d": 1})
    ranked = serving.rank(requests(count, 2, exclude={row: ["b"] for row in range(count)}))
    assert stats.binomtest(len(ranked.propensities), count, 0.25).pvalue > 0.001
    assert all(chances == [1 / 5, 1 / 5] for chances in ranked.propensities.values())
    control = ranked.items[list(ranked.propensities)]
    assert_uniform([[serving.item_ids[item] for item in row] for row in control], "acdex")


def test_a_short_control_list_has_a_propensity_for_each_item():
    serving = ranker(settings={"rank.control_share": 1})
    ranked = serving.rank(requests(2, 3, candidates={0: ["a", "b"], 1: []}))
    assert ranked.propensities == {0: [0.5, 0.5], 1: []}


def test_an_item_on_trial_gets_a_visible_slot_with_its_chance():
    lists = served(ranker(trial={"e": 0.3, "d": 0.1}), requests(5_000, 4))
    counts = [lists.count(items) for items in ("abec", "abdc", "abcd")]
    assert stats.chisquare(counts, [1_500, 500, 3_000]).pvalue > 0.001


def test_a_trial_respects_size_exclusions_and_an_item_already_in_view():
    batch = requests(5, [1, 0, 4, 3, 5], exclude={2: ["e"]}, candidates={3: ["e", "a"]})
    assert served(ranker(trial={"e": 1}), batch) == ["e", "", "abcd", "ae", "abecd"]
    assert served(ranker(trial={"a": 1}), requests(1, 4)) == ["abcd"]


def test_a_request_for_no_slots_is_served_beside_a_very_long_one():
    settings = {"rank.control_share": 0.5}
    serving = ranker(settings=settings, active=set("abcdex"), trial={"e": 1})
    assert [len(items) for items in served(serving, requests(20, [0, 500] * 10))] == [0, 6] * 10


def test_xquad_reaches_no_deeper_than_its_candidates():
    for candidates, expected in [(5, "ea"), (4, "ab")]:
        settings = {"xquad.lambda": 1, "xquad.candidates": candidates}
        assert served(ranker(settings=settings, tail="e"), requests(1, 2, 0.9)) == [expected]


@pytest.mark.parametrize("kind", ["binary", "smooth"])
def test_users_who_click_the_tail_get_more_of_it(kind, monkeypatch):
    def drawn(self, users, rng):
        return Scores(self.expect(users), np.full((len(users), 20), 0.02**2))

    monkeypatch.setattr(Fixed, "score", drawn)
    chances = dict(zip("abcdefghijklmnopqrst", np.linspace(0.3, 0.1, 20), strict=True))
    tail = "ghijklmnopqrst"
    serving = ranker(chances, {"xquad.kind": kind, "xquad.lambda": 0.3}, tail=tail)
    profiles = Profiles(10)
    profiles.count("head lover", tail_clicks=0, clicks=20)
    profiles.count("tail lover", tail_clicks=20, clicks=20)
    head_lover, new, tail_lover = (
        sum(item in tail for item in "".join(served(serving, requests(1_000, 4, preference))))
        for preference in profiles.tail_preferences(["head lover", "new", "tail lover"], 0.3)
    )
    assert 1.2 * head_lover < new < tail_lover / 1.2


def test_estimated_regret_is_the_best_allowed_list_less_the_served_one():
    serving = ranker(active=set("abcdex"), trial={"e": 1})
    batch = requests(4, [2, 2, 9, 0], exclude={1: ["a"]})
    regret = serving.estimated_regret(batch, serving.rank(batch), [1, 0, 2, 3])
    # "be" for "bc", "ae" for "ab", everything, and nothing.
    assert regret == pytest.approx([0.6 * 0.9 - 0.6 * 0.7, 0.5 * 0.9 - 0.5 * 0.6, 0, 0], abs=1e-6)


def test_a_trial_goes_to_the_last_slot_that_the_request_says_is_visible():
    batch = requests(3, 4, visible={0: 1, 2: 9})
    assert served(ranker(trial={"e": 1}), batch) == ["eabc", "abec", "abce"]


def test_requests_with_candidates_score_no_other_items(monkeypatch):
    scored = []

    class Selecting(Fixed):
        def subset(self, items):
            scored.append(len(items))
            return Selecting("", {"chances": self.chances[items]})

    monkeypatch.setattr(policies, "scorer", Selecting)
    chances = CHANCES | {f"x{number}": 0.9 for number in range(5_000)}
    serving = ranker(chances, {"xquad.kind": "off"}, {*chances, "n"} - {"b"}, trial={"e": 1})
    candidates = {0: ["d", "n", "b", "a"], 1: ["c", "d", "a", "e"], 2: [], 3: ["b", "?"]}
    batch = requests(4, 4, candidates=candidates, exclude={1: ["a", "x1"]})
    scored.clear()

    assert served(serving, batch) == ["adn", "cde", "", ""]
    assert serving.estimated_regret(batch, serving.rank(batch), [0, 1]) == pytest.approx([0, 0])
    assert set(scored) == {4}  # a, c, d and e


def test_a_large_catalogue_scored_in_tiles_gives_the_same_lists(monkeypatch):
    scored = []

    class Exact(Fixed):
        def score(self, users, rng):
            scored.append(len(self.chances))
            return Scores(self.expect(users), np.zeros((len(users), len(self.chances))))

        def subset(self, items):
            return Exact("", {"chances": self.chances[items]})

    monkeypatch.setattr(policies, "scorer", Exact)
    chances = {}
    for item in "cadbe":
        chances |= {f"{item}{number}": 0.01 for number in range(2_000)} | {item: CHANCES[item]}
    serving = ranker(chances, active={*chances, "new"} - {"d"})

    assert served(serving, requests(30, 3, exclude={29: ["b"]})) == ["abc"] * 29 + ["ace"]
    assert max(scored) < 2_000


OFF = {"xquad.kind": "off"}


@pytest.mark.parametrize(
    ("options", "items", "reasons"),
    [
        ({"settings": OFF, "tail": "bc"}, "abc", "model model model"),
        # Slot 1: e has 0.1 × 0.1 + 0.9 × 1 against a's 0.1 × 0.5. Then the tail is covered.
        (
            {"settings": {"xquad.kind": "binary", "xquad.lambda": 0.9}, "tail": "e"},
            "eab",
            "long_tail model model",
        ),
        ({"settings": OFF | {"join.visible": 2}, "trial": {"e": 1}}, "aeb", "model trial model"),
        ({"settings": OFF, "trial": {"a": 1}}, "abc", "model model model"),
        ({"settings": OFF, "active": "bz"}, "bz", "model random"),
        ({"settings": {"rank.control_share": 1}, "active": "b"}, "b", "random"),
        ({"chances": None, "active": "z"}, "z", "random"),
    ],
)
def test_each_slot_has_the_reason_that_put_it_there(options, items, reasons):
    batch = requests(2, 3, preference=1.0, explain={1})

    assert served(ranker(**options), batch)[1] == items
    assert ranker(**options).rank(batch).reasons == {1: reasons.split()}
