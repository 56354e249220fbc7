from collections import Counter, defaultdict
from random import Random

import numpy as np
import pytest
from scipy.special import expit, logit

from stream import config, policies, rules
from stream.batch import EMPTY, Users
from stream.core.model import Model
from stream.core.rank import Ranker, RequestBatch
from stream.core.rank.tiles import top_k_of_tiles
from stream.core.rank.top_k import Factors, top_k
from stream.policies.protocol import Scores
from tests.core.rank.fixed import Fixed
from tests.core.rank.twin import Twin


class FixedLogits(Fixed):
    """Scores every user alike, as logits."""

    def score(self, users, rng):
        return Scores(logit(self.expect(users)).astype(np.float32), logits=True)


@pytest.fixture(autouse=True)
def fixed_scores(monkeypatch):
    monkeypatch.setattr(policies, "scorer", FixedLogits)


def ranker(chances, items, own, settings=None, tail=(), trial=(), click_values=None):
    """The model knows the items that have a chance."""
    model = Model(
        "fixed",
        0,
        list(chances),
        np.array([item in tail for item in chances], bool),
        np.array([0.9 / len(trial) if item in trial else 0.0 for item in chances]),
        {"chances": np.array(list(chances.values()))},
        click_values=click_values
        and np.array([click_values[item] for item in chances], np.float32),
    )
    given = {"xquad.kind": "off", "surfaces.s.rules": own, **(settings or {})}
    return Ranker(
        model, config.load(given).ranker_of("s"), np.random.default_rng(0), items, None, items
    )


def rank(ranker, asks):
    """Each of `asks` has a size, and may have rules, candidates and exclusions."""

    def given(name, read=lambda value: value):
        return {row: read(ask[name]) for row, ask in enumerate(asks) if name in ask}

    count = len(asks)
    ranked = ranker.rank(
        RequestBatch(
            Users.unpack([None] * count, [None] * count, 0),
            np.array([ask["size"] for ask in asks]),
            np.full(count, 0.5),
            given("candidates"),
            given("exclude"),
            explain=given("explain"),
            rules=given("rules", rules.read),
        )
    )
    return [[ranker.item_ids[i] for i in row if i != EMPTY] for row in ranked.items], ranked


def random_items(random, count):
    def attributes():
        found = {
            "category": random.choice("abcd"),
            "brand": random.randrange(6),
            "tags": random.sample("xyz", random.randrange(3)),
            "price": random.randrange(100),
            "sale": random.random() < 0.5,
        }
        return {name: value for name, value in found.items() if random.random() < 0.9}

    return {f"i{n}": attributes() for n in range(count)}


def random_rules(random, items):
    def where():
        conditions = {
            "category": random.choice(["a", ["a", "b", "c"], {"not": "d"}]),
            "brand": random.choice([["1", 2, 3.0], {"not": [0]}]),
            "tags": random.choice(["x", {"not": ["y"]}]),
            "price": random.choice([{"max": 70}, {"min": 10, "max": 90}]),
            "sale": True,
            "item_id": {"not": random.sample(list(items), 2)},
        }
        return dict(random.sample(list(conditions.items()), random.choice([1, 1, 2])))

    capped = random.sample(["category", "brand", "tags", "unknown"], random.choice([1, 2]))
    found = {
        "filter": where(),
        "pin": dict(
            zip(random.sample(range(1, 9), 3), random.sample([*items, "gone"], 3), strict=True)
        ),
        "boost": [{"where": where(), "by": random.choice([0.3, 1.7])} for _ in range(2)],
        "max_per": {name: random.randint(1, 3) for name in capped},
    }
    return {name: rule for name, rule in found.items() if random.random() < 0.5}


def random_case(seed):
    random = Random(seed)
    items = random_items(random, random.choice([6, 30, 150]))
    own, asks = random_rules(random, items), []
    for _ in range(8):
        options = {
            "rules": random_rules(random, items),
            "candidates": random.sample(list(items), len(items) // 2),
            "exclude": random.sample(list(items), 3),
        }
        asks.append({k: v for k, v in options.items() if random.random() < 0.4})
        asks[-1]["size"] = random.choice([0, 2, 5, 12])
    twins = [
        Twin(
            items,
            [own, ask.get("rules", {})],
            ask["size"],
            ask.get("candidates"),
            ask.get("exclude", ()),
        )
        for ask in asks
    ]
    # The best items are of one category, so that a cap has to look far down.
    chances = {
        i: random.uniform(0.01, 0.3) + 0.5 * (a.get("category") == "a") for i, a in items.items()
    }
    return random, items, own, asks, twins, chances


@pytest.mark.parametrize(
    "xquad", [{}, {"xquad.kind": "smooth", "xquad.lambda": 1e-9, "xquad.candidates": 5}]
)
def test_lists_equal_those_of_the_plain_twin(xquad):
    for seed in range(60):
        random, items, own, asks, twins, chances = random_case(seed)
        click_values = {item: random.uniform(0.5, 2) for item in items}

        lists, _ = rank(
            ranker(chances, items, own, xquad, list(items)[::2], click_values=click_values), asks
        )

        scores = {item: chances[item] * click_values[item] for item in items}
        assert lists == [twin.best(scores) for twin in twins], seed


def test_no_rule_is_broken_by_xquad_trials_unknown_items_or_random_lists():
    reasons = Counter()
    for seed in range(100, 200):
        random, items, own, asks, twins, chances = random_case(seed)
        known = dict(list(chances.items())[: len(items) * random.choice([0, 2, 3]) // 3])
        settings = {
            "xquad.kind": random.choice(["off", "binary", "smooth"]),
            "xquad.lambda": random.choice(["auto", 0.9]),
            "xquad.candidates": random.choice([3, 100]),
            "rank.control_share": 0.25,
        }
        made = ranker(known, items, own, settings, list(items)[::2], list(known)[-3:])

        lists, ranked = rank(made, [ask | {"explain": True} for ask in asks])

        reasons.update(reason for row in ranked.reasons.values() for reason in row)
        for row, (served, twin) in enumerate(zip(lists, twins, strict=True)):
            assert len(set(served)) == len(served) <= twin.size, seed
            assert set(served) <= set(twin.allowed) and twin.within_caps(served), seed
            assert len(served) == twin.size or not twin.fitting(served), seed
            for earlier, (slot, item) in enumerate(sorted(twin.pinned.items())):
                others = len(served) - len(twin.pinned)
                assert served.index(item) == min(slot - 1, others + earlier), seed
            assert len(ranked.propensities.get(row, served)) == len(served)
    assert set(reasons) == {"model", "long_tail", "trial", "pinned", "boosted", "random"}


@pytest.mark.parametrize("seed", range(8))
def test_propensities_under_rules_match_the_frequencies_and_the_exact_chances(seed):
    random, count = Random(seed), 1500
    items = random_items(random, 9)
    own = random_rules(random, items) | {"max_per": {"category": 1 + seed % 2, "tags": 2}}
    own["filter"], own["pin"] = {"price": {"not": 5}}, {random.randint(1, 5): "i0"}
    exact = Twin(items, [own], 5, exclude=["i1"]).random_chances()
    made = ranker(dict.fromkeys(items, 0.1), items, own, {"rank.control_share": 1})

    lists, ranked = rank(made, [{"size": 5, "exclude": ["i1"]}] * count)

    stated = defaultdict(list)
    for row, served in enumerate(lists):
        for cell, propensity in zip(enumerate(served), ranked.propensities[row], strict=True):
            stated[cell].append(propensity)
    assert stated.keys() <= exact.keys()
    for cell, chance in exact.items():
        assert len(stated[cell]) / count == pytest.approx(chance, abs=4.5 * (chance / count) ** 0.5)
        if chance > 0.04:
            assert np.mean(stated[cell]) == pytest.approx(chance, rel=0.1)


def test_a_pin_and_a_filter_leave_the_other_slots_exactly_uniform():
    items = {name: {"price": price} for price, name in enumerate("abcdef")}
    own = {"pin": {2: "a"}, "filter": {"price": {"max": 4}}}

    _, ranked = rank(ranker({}, items, own, {"rank.control_share": 1}), [{"size": 3}])

    assert ranked.propensities[0] == pytest.approx([1 / 4, 1, 1 / 4])


def test_a_boost_makes_an_item_that_loses_value_lose_less():
    items, click_values = {"a": {}, "b": {"sale": True}}, {"a": -1, "b": -1.5}
    own = {"boost": [{"where": {"sale": True}, "by": 2}]}

    lists, _ = rank(
        ranker({"a": 0.1, "b": 0.1}, items, own, click_values=click_values), [{"size": 2}]
    )

    assert lists == [["b", "a"]]


@pytest.mark.parametrize("logits", [False, True])
def test_tiles_and_whole_scores_earn_alike(logits):
    rng, requests, count = np.random.default_rng(0), 3000, 200
    mean, values = rng.normal(-2 * logits, 1, count), rng.uniform(-0.5, 3, (1, count))
    scores = [
        np.tile(each, (requests, 1)).astype(np.float32) for each in (mean, np.full(count, 0.5))
    ]
    zeros = np.zeros(requests, np.int64)
    rest = (
        np.ones((1, count), bool),
        zeros,
        zeros + 3,
        rng,
        Factors(values.astype(np.float32), zeros),
    )
    tiles = [Scores(*(a[:, at : at + 50] for a in scores), logits) for at in range(0, count, 50)]

    draws = rng.normal(mean, 0.5**0.5, (requests, count))
    plain = np.sort((expit(draws) if logits else draws) * values)[:, :-4:-1].mean(axis=0)

    for _, drawn in (top_k(Scores(*scores, logits), *rest), top_k_of_tiles(tiles, *rest)):
        assert drawn.mean(axis=0) == pytest.approx(plain, rel=0.02)
