import pytest

from stream.batch import EMPTY
from stream.feedback import CUTS
from tests.policies.lists import carousels


@pytest.mark.parametrize(
    ("clicked", "prefix", "first_click"),
    [((), 3, 3), ((2,), 3, 2), ((2, 6), 6, 2), ((12,), 12, 12)],
)
def test_each_rule_cuts_the_list_where_it_says(clicked, prefix, first_click):
    batch = carousels([range(12)], [[slot in clicked for slot in range(1, 13)]])
    for rule, length in {"prefix": prefix, "first-click": first_click, "all": 12}.items():
        assert CUTS[rule](batch)[0].tolist() == [True] * length + [False] * (12 - length)


@pytest.mark.parametrize("rule", CUTS)
def test_padding_is_never_seen(rule):
    assert CUTS[rule](carousels([[4, 2, EMPTY]], [[0, 0, 0]])).tolist() == [[True, True, False]]
