"""What `explain` says of scores and attributes."""

import pytest

from stream import Recommender


def test_scores_and_influences_are_those_of_the_clicks():
    """Half of the users are Danish. They click the hat 60% of the time, and the others 20%."""
    recommender = Recommender({"xquad.kind": "off"}, seed=1)
    recommender.update_items([{"item_id": "hat", "active": True}])
    for batch in range(4):
        shown, clicks = [], []
        for n in range(1000):
            danish, odd, lot = n % 2, bool(n // 2 % 2), n // 4 % 5
            attributes = {"country": "DK" if danish else "NO", "odd": odd}
            shown.append({"request_id": f"{batch}-{n}", "items": ["hat"], "attributes": attributes})
            if lot < (3 if danish else 1):
                clicks.append({"request_id": f"{batch}-{n}", "item_id": "hat"})
        recommender.learn(shown, clicks)

    dane, other, plain = recommender.rank(
        [
            {"request_id": 1, "attributes": {"odd": True, "country": "DK"}, "explain": True},
            {"request_id": 2, "attributes": {"country": "NO", "new": 1}, "explain": True},
            {"request_id": 3, "attributes": {"country": "NO"}},
        ]
    )

    assert dane.scores + other.scores == pytest.approx([0.6, 0.2], abs=0.03)
    # With no country, the logit is halfway between those of 0.6 and 0.2, which gives 0.38.
    assert next(iter(dane.influences[0].items())) == ("country", pytest.approx(0.22, abs=0.03))
    assert dane.influences[0].get("odd", 0) == pytest.approx(0, abs=0.01)
    assert other.influences == [{"country": pytest.approx(-0.18, abs=0.03)}]
    assert (plain.scores, plain.reasons, plain.influences) == (None, None, None)


@pytest.mark.parametrize(
    "policy", ["logistic-ts", "lin-ucb", "cluster-ts", "ts-seg-naive", "random"]
)
def test_any_policy_explains_a_list_of_any_length(policy):
    recommender = Recommender({"policy.name": policy, "policy.features": 1}, seed=1)
    recommender.update_items({"item_id": n, "active": True} for n in range(60))
    user = {"features": [1], "segment": "s", "explain": True}
    recommender.learn([{"request_id": 0, "items": [1, 2], "features": [2], "segment": "s"}])

    sizes = 0, 1, 60
    responses = recommender.rank({"request_id": size, "size": size, **user} for size in sizes)

    for size, response in zip(sizes, responses, strict=True):
        assert len(response.scores) == len(response.reasons) == len(response.influences) == size
        assert all(0 <= score <= 1 for score in response.scores)
        assert not any(response.influences[50:])
