import numpy as np
import pytest
from pytest import approx
from scipy.stats import chi2

from benchmarks.replay.coverage import SCENARIOS, coverage, trial
from stream.offline.replay.estimators import Calibration, Estimators
from stream.offline.replay.intervals import Ratio, rate_interval


def test_the_estimators_equal_a_hand_calculation():
    estimators = Estimators()
    estimators.add(
        counted=np.array([[True, True], [True, False]]),
        weights=np.array([[2, 0.5], [1, np.nan]]),
        clicks=np.array([[True, False], [False, True]]),
        predicted=np.array([[0.5, 0.2], [0.1, 0.9]]),
        direct=np.array([[0.3, 0.3], [0.2, 0.9]]),
    )
    values = {name: each.value for name, each in estimators.estimates().items()}
    robust = (0.3 + 2 * 0.5) + (0.3 - 0.5 * 0.2) + (0.2 - 0.1)
    assert values == approx({"ips": 2 / 3, "snips": 2 / 3.5, "dr": robust / 3})
    assert estimators.ess == approx(3.5**2 / (4 + 0.25 + 1))


def test_a_ratio_of_equal_units_has_the_variance_of_a_mean():
    values, ratio = np.array([0, 3, 3, 0, 1.0]), Ratio()
    ratio.add(values[:2], np.full(2, 3))
    ratio.add(values[2:], np.full(3, 3))
    assert ratio.variance == approx(np.var(values / 3, ddof=1) / 5)


@pytest.mark.parametrize("clicks", [0, 1, 7])
def test_with_few_clicks_the_upper_end_is_the_exact_poisson_limit(clicks):
    interval = rate_interval(clicks / 1000, clicks / 1000**2, 1000)
    assert interval.high == approx(chi2.ppf(0.975, 2 * clicks + 2) / 2 / 1000)


def test_uneven_weights_never_narrow_an_interval():
    highs = [rate_interval(0, 0, 1000, spread).high for spread in (1, 5, 5000)]
    assert highs[1] > highs[0] and highs[2] >= highs[0]


def test_with_many_clicks_the_interval_is_the_normal_one():
    interval = rate_interval(0.1, 0.001**2, 90_000)
    assert (interval.low, interval.high) == approx((0.09804, 0.10196), abs=3e-5)


def test_log_loss_and_bins_equal_a_hand_calculation():
    calibration = Calibration()
    calibration.add(np.array([0.25, 0.25, 0.9]), np.array([True, False, True]))
    assert calibration.log_loss == approx(-np.log(0.25 * 0.75 * 0.9) / 3)
    bins = [(each.slots, each.predicted, each.observed.value) for each in calibration.bins()]
    assert bins == [(2, 0.25, 0.5), (1, 0.9, 1)]


def test_the_intervals_hold_the_truth():
    """The quick form of benchmarks/replay/coverage.py. At 95%, under 11 of 15 is 1 in 1,600."""
    covered = coverage(SCENARIOS["skewed logger"], carousels=300, trials=15)
    assert len(covered) == 6 and min(covered.values()) >= 11


def test_a_large_log_tells_a_better_policy_from_random():
    found = trial(SCENARIOS["skewed logger"], 10_000, seed=0)
    (truth, learned), (_, blind) = found["logistic-ts"], found["random"]
    for kind, estimate in learned.items():
        assert estimate.low > blind[kind].high
        assert estimate.value == approx(truth, rel=0.15)
