"""Surfaces, rules, rewards and arms in `Recommender`."""

import pytest

from stream import Recommender
from stream.errors import CarouselError

SHOP = {
    "xquad.kind": "off",
    "surfaces": {"home": {"size": 1}, "basket": {"size": 1}},
    "rewards.purchase": {"weight": 50, "window": "1d"},
}


def shop(**settings):
    made = Recommender(SHOP | settings, seed=0)
    made.update_items([{"item_id": item, "active": True} for item in "ab"])
    return made


def favourite(model, **fields):
    firsts = [r.items[0] for r in model.rank([{"request_id": n, **fields} for n in range(51)])]
    return max("ab", key=firsts.count)


def shown(count, **fields):
    """Carousels of one item each: a for even ids, and b for odd ones."""
    return [{"request_id": n, "items": ["ab"[n % 2]], **fields} for n in range(count)]


def clicks(numbers, **fields):
    return [{"request_id": n, "item_id": "ab"[n % 2], **fields} for n in numbers]


def test_one_model_learns_what_suits_each_surface():
    model = shop()
    for surface, first in (("home", 0), ("basket", 1)) * 2:
        model.learn(shown(400, surface=surface), clicks(range(first, 200, 2)))

    assert [favourite(model, surface=name) for name in ("home", "basket")] == ["a", "b"]


def test_purchases_in_a_later_batch_turn_the_ranking_and_are_saved(tmp_path):
    model = shop()
    model.learn(shown(1000), clicks([*range(0, 400, 2), *range(1, 200, 2)]))
    assert favourite(model) == "a"

    learned = model.learn([], clicks(range(1, 100, 2), kind="purchase", event_id="order"))
    model.save(tmp_path / "model")

    assert learned == (0, 0, 0)
    assert favourite(model) == favourite(Recommender.load(tmp_path / "model")) == "b"


def test_a_request_may_ask_for_a_cap_on_views():
    model, request = shop(), {"user_id": "u", "size": 1, "rules": {"max_views": 1}}
    seen = []
    for n in range(3):
        (response,) = model.rank([{"request_id": n, **request}])
        seen += response.items
        model.learn([{"request_id": n, "items": response.items}] * bool(response.items))

    assert sorted(seen) == ["a", "b"]


def test_a_model_added_to_a_checkpoint_gets_its_arm_once_it_has_learned(tmp_path):
    (first := shop()).learn(shown(400), clicks(range(150)))
    first.save(tmp_path / "model")
    more = {"models.b.name": "bernoulli-ts", "surfaces.home.arms": {"b": 1, "random": 1}}
    model = Recommender.load(tmp_path / "model", more)
    requests = [{"request_id": n, "user_id": n, "surface": "home"} for n in range(30)]

    def arms(model):
        return {(r.variant, r.policy, bool(r.propensities)) for r in model.rank(requests)}

    holdout = ("random", "random", True)
    assert arms(model) == {("default", "logistic-ts", False), holdout}
    model.learn(shown(400), clicks(range(150)))
    model.save(tmp_path / "model")
    assert arms(Recommender.load(tmp_path / "model")) == {("b", "bernoulli-ts", False), holdout}


def test_an_unknown_surface_or_a_wrong_rule_names_its_place():
    with pytest.raises(CarouselError, match=r"requests\[0\].*the surfaces are home, basket"):
        shop().rank([{"request_id": 1, "surface": "hom"}])
    with pytest.raises(CarouselError, match=r"impressions\[0\].*the surfaces are home, basket"):
        shop().learn(shown(1, surface="hom"))
    with pytest.raises(CarouselError, match=r"requests\[0\]: rules: .*max_views"):
        shop().rank([{"request_id": 1, "rules": {"max_views": 0}}])
