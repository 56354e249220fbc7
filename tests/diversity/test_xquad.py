import numpy as np
import pytest
from scipy.special import expit

from stream.batch import EMPTY
from stream.config.ranking import XquadSettings
from stream.diversity import xquad


def plain_xquad(chances, tail, preference, size, settings):
    """The formula as it is printed, over candidates that are given best first."""
    if settings.scale and len(chances):
        spread = max(chances) - min(chances)
        chances = [(chance - min(chances)) / spread if spread else 0 for chance in chances]
    chosen = []

    def value(v):
        alike = sum(tail[other] == tail[v] for other in chosen)
        if not chosen:
            shortage = 1
        elif settings.kind == "binary":
            shortage = alike == 0
        elif settings.kind == "smooth":
            shortage = (1 - alike / len(chosen)) ** len(chosen)
        else:
            shortage = (1 - 1 / len(chosen)) ** alike
        liking = preference if tail[v] else 1 - preference
        return (1 - settings.weight) * chances[v] + settings.weight * liking * shortage

    while len(chosen) < min(size, len(chances)):
        chosen.append(max((v for v in range(len(chances)) if v not in chosen), key=value))
    return chosen


def one_list(scores, tail, preference, size, **settings):
    arrays = [[range(len(scores))], [scores], np.array(tail, bool), [preference], [size]]
    return xquad(*map(np.array, arrays), XquadSettings(**settings))[0].tolist()


@pytest.mark.parametrize("kind", ["binary", "smooth", "smooth-count"])
@pytest.mark.parametrize("weight", [0, 0.1, 0.6, 1])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("logits", [True, False])
def test_fast_xquad_equals_the_formula_written_plainly(kind, weight, scale, logits):
    rng = np.random.default_rng(0)
    settings = XquadSettings(kind=kind, weight=weight, scale=scale)
    users, width = 60, 25
    tail = rng.random(100) < 0.7
    items = np.array([rng.permutation(100)[:width] for _ in range(users)])
    scores = -np.sort(rng.normal(size=(users, width)))
    scores[::3] = scores[::3].round()
    scores[::10] = 0.5
    counts, sizes = rng.integers(0, width + 1, users), rng.integers(0, 18, users)
    items[np.arange(width) >= counts[:, None]] = EMPTY
    preference = rng.random(users)
    preference[:15] = [0, 0.5, 1] * 5
    lists = xquad(items, scores, tail, preference, sizes, settings, logits)
    for user, count in enumerate(counts):
        chances = expit(scores[user, :count]) if logits else scores[user, :count]
        order = plain_xquad(chances, tail[items[user]], preference[user], sizes[user], settings)
        padding = [EMPTY] * (sizes.max() - len(order))
        assert lists[user].tolist() == items[user, order].tolist() + padding


def test_binary_lifts_one_tail_item_and_smooth_goes_on():
    scores, tail = [1, 0.99, 0.98, 0.97, 0.95, 0.94], [0, 0, 0, 0, 1, 1]
    settings = {"weight": 0.5, "scale": False}
    # Slot 2: 0.95 + 0.5·1 beats 0.99. Slot 4, smooth: 0.94 + 0.5·(2/3)³ beats 0.98 + 0.5·(1/3)³.
    assert one_list(scores, tail, 0.5, 4, kind="binary", **settings) == [0, 4, 1, 2]
    assert one_list(scores, tail, 0.5, 4, kind="smooth", **settings) == [0, 4, 1, 5]


@pytest.mark.parametrize("in_tail", [0, 1])
def test_candidates_of_one_class_keep_their_order(in_tail):
    assert one_list([3, 2, 1], [in_tail] * 3, 0.9, 4, weight=1) == [0, 1, 2, EMPTY]


def test_a_tie_that_rounding_would_break_keeps_the_base_order():
    for head, tail, preference in [(0.9, 0.7, 0.6), (0.3, 0.1, 0.6), (0.7, 0.3, 0.7)]:
        assert one_list([head, tail], [0, 1], preference, 1, weight=0.5, scale=False) == [0]


def test_off_keeps_the_base_order():
    assert one_list([3, 2, 1], [0, 0, 1], 1, 3, kind="off", weight=1) == [0, 1, 2]


@pytest.mark.parametrize(("attention", "expected"), [([1, 1], [0, 1]), ([1, 0.1], [0, 2])])
def test_under_a_budget_the_tail_goes_where_it_costs_least(attention, expected):
    # Item 2 is 0.3 behind item 1, and its bonus is 0.1. At a tenth of the attention it wins.
    arrays = [[0, 1, 2]], [[0.5, 0.4, 0.1]], [False, False, True], [0.1], [2]
    settings = XquadSettings(scale=False)

    lists = xquad(*map(np.array, arrays), settings, weights=0.5, attention=np.array(attention))

    assert lists.tolist() == [expected]
