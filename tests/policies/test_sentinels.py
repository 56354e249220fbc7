import numpy as np
import pytest
from scipy.special import expit

from stream.policies import sentinels
from tests.policies.lists import expected, policy, teach, users

AGES = [*range(18, 80)] * 3


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (AGES + [-999] * 13, [-999]),
        (AGES + [-999] * 900, [-999]),
        (AGES + [-999, 9999] * 2 + [np.nan, 1e12], [-999, 9999]),
        ([1, 2, 3, 4, 5] * 20 + [99] * 5, [99]),
        ([0, 1] * 50 + [-999] * 5, [-999]),
        ([*AGES, -999], []),  # an outlier, which is clipped
        (AGES + [120] * 20, []),
        ([0] * 95 + [1000] * 5, []),
        ([0, 9.99, 199] * 30, []),
        ([7] * 9, []),
        ([np.nan] * 3, []),
    ],
)
def test_only_a_repeated_value_far_from_all_others_is_one(values, wanted):
    found = sentinels.find(np.column_stack([np.arange(len(values)), values]))

    assert found.tolist() == [[1, value] for value in wanted]


def test_a_sentinel_is_the_average_user_in_learning_and_in_serving():
    rng, coded, missing = np.random.default_rng(0), *(policy("logistic-ts", 1, 1) for _ in "ab")
    for _ in range(3):
        ages, unknown = rng.normal(40, 10, (1000, 1)), rng.random((1000, 1)) < 0.07
        clicks = rng.random((1000, 1)) < expit((ages - 50) / 10)
        for taught, code in ((coded, -999), (missing, np.nan)):
            teach(taught, users(np.where(unknown, code, ages)), [[0]] * 1000, clicks)

    found = expected(coded, users([[30], [50], [-999]]))
    np.testing.assert_allclose(found, expected(missing, users([[30], [50], [np.nan]])), rtol=1e-3)
    np.testing.assert_allclose(found[:, 0], expit([-2, 0, -1]), atol=0.04)
