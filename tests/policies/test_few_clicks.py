"""The Gaussian policy's exact level, its shared prior, and its exploration."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from stream.policies.gaussian import levels
from stream.policies.gaussian.effects import Effects
from stream.policies.gaussian.evidence import add_rows
from stream.policies.gaussian.measurements import Measurements
from stream.policies.gaussian.posterior import Posteriors
from stream.policies.gaussian.rows import merged_skips
from stream.policies.protocol import Rows
from tests.policies.lists import expected, nobody, policy, scores, teach, users

LOGITS = np.linspace(-14, 4, 4001)


def taught_alone(batches):
    """One item under the prior N(−5, 1), after batches of (views, clicks)."""
    taught = policy("logistic-ts", 1)
    taught.refit = taught._end_silence = lambda *_: None
    taught.prior.mean[:], taught.prior.covariance[:], taught.rows = -5, 1, 1
    taught.forget(1)
    for views, clicks in batches:
        teach(taught, nobody(views), [[0]] * views, np.arange(views)[:, None] < clicks)
    return taught


def mean_rate(prior, batches):
    views, clicks = np.sum(batches, axis=0)
    return np.average(expit(LOGITS), weights=prior * stats.binom.pmf(clicks, views, expit(LOGITS)))


@pytest.mark.parametrize(
    "batches",
    [
        [(20, 0)],
        [(20, 1)],
        [(2000, 0), (300, 30)],
        [(300, 30), (2000, 0)],
        [(50, 5), *[(500, 0)] * 9],
    ],
)
def test_an_items_rate_is_the_exact_posterior_mean_in_any_order(batches):
    wanted = mean_rate(stats.norm.pdf(LOGITS, -5), batches)
    assert expected(taught_alone(batches), nobody(1))[0, 0] == pytest.approx(wanted, rel=0.05)


@pytest.mark.parametrize("batch", [(20, 0), (20, 2), (100, 6)])
def test_allowing_for_hits_gives_the_spread_of_the_rate_under_the_mixture(batch):
    known = taught_alone([batch]).posteriors
    (added,) = levels.hit_variances(
        known.evidence, known.mean, known.root, known.lift, np.ones(1), 0.2, 2.0
    )
    prior = 0.8 * stats.norm.pdf(LOGITS, -5) + 0.2 * stats.norm.pdf(LOGITS, -5, 3**0.5)
    mean = mean_rate(prior, [batch])
    square = mean * mean_rate(prior * expit(LOGITS), [batch])
    wanted = np.log(square / mean**2) / (1 - mean) ** 2  # of a log-normal rate, in logits
    assert known.root[0, 0, 0] ** 2 + added == pytest.approx(wanted, rel=0.1)


def test_clicks_that_all_come_late_teach_what_punctual_ones_do():
    rng, count = np.random.default_rng(0), 4000
    who, items = users(rng.normal(size=(count, 1))), np.tile(np.arange(10), (count, 1))
    clicks = rng.random(items.shape) < expit(np.linspace(-4, -2, 10) + 0.5 * who.features)
    punctual, late = policy("logistic-ts", 10, 1), policy("logistic-ts", 10, 1)
    for part in np.split(np.arange(count), 4):
        teach(punctual, who[part], items[part], clicks[part])
        teach(late, who[part], items[part], np.zeros_like(clicks[part]))
    nothing, ones = np.zeros_like(clicks), np.ones(items.shape)
    late.correct(who, items, Rows(nothing, ones, nothing), Rows(clicks, ones, nothing))
    probes = users([[-1], [0], [1]])
    wanted, got = scores(punctual, probes), scores(late, probes)
    np.testing.assert_allclose(got.mean, wanted.mean, atol=0.35)
    np.testing.assert_allclose(got.variance[1], wanted.variance[1], rtol=0.3)


def test_merging_skips_keeps_each_items_weight_and_every_click():
    rng = np.random.default_rng(0)
    items, clicks = rng.integers(5, size=(200, 4)), rng.random((200, 4)) < 0.1
    weights = np.tile([1, 0.5, 0.1, 0.02], (200, 1))
    merged = merged_skips(items, clicks, weights)
    totals = (np.bincount(items.ravel(), each.ravel()) for each in (merged, weights))
    np.testing.assert_allclose(*totals)
    assert (merged[clicks] == weights[clicks]).all() and np.count_nonzero(merged[:, 2:]) < 110


def test_the_effects_are_those_of_generalised_least_squares():
    rng, count, covariance = np.random.default_rng(0), 30, np.array([[0.2, 0.05], [0.05, 0.5]])
    x, z = rng.normal(size=(count, 4, 2)).astype("f4"), rng.random((count, 2))
    y = 0.3 * (rng.normal(size=(count, 4)) + z[:, :1] * x[..., 0])
    posteriors, effects, items = Posteriors(2, count), Effects(2), np.arange(count)
    for item in items:
        add_rows(posteriors.evidence, item, x[item], np.ones(4), y[item])
    posteriors.solve(items, np.zeros(2), np.linalg.inv(covariance))
    effects.describe(z)
    variances = effects.variances(1, 1)
    measured = Measurements(posteriors, items, np.eye(2), np.zeros(2), covariance)
    mean, *_ = effects.refit(measured, np.zeros(2), 1, 1, 1)

    precision, pull = np.diag(1 / variances.ravel()), np.zeros(6)
    for item in items:
        design = np.kron(np.append(1, z[item]), x[item])
        noise = np.linalg.inv(x[item] @ covariance @ x[item].T + np.eye(4))
        precision += design.T @ noise @ design
        pull += design.T @ noise @ y[item]
    wanted = np.linalg.solve(precision, pull).reshape(3, 2)
    np.testing.assert_allclose(np.vstack([mean, effects.weights]), wanted, atol=0.015)


@pytest.mark.parametrize("tastes", [0, 0.7])
def test_the_prior_finds_how_much_items_differ(tastes):
    rng, taught = np.random.default_rng(0), policy("logistic-ts", 200, 2)
    weights, bias = rng.normal(0, [[tastes], [0]], (2, 200)), rng.normal(-3, 0.5, 200)
    for _ in range(8):
        who = users(rng.normal(size=(200, 2)))
        clicks = rng.random((200, 200)) < expit(who.features @ weights + bias)
        teach(taught, who, [range(200)] * 200, clicks)
    spreads = np.sqrt(taught.prior.covariance.diagonal())
    np.testing.assert_allclose(spreads, [tastes, 0, 0.5], atol=0.13)


def test_what_retired_items_taught_of_their_kind_stays():
    rng, taught, kinds = np.random.default_rng(0), policy("logistic-ts", 60), np.arange(60) % 2
    taught.describe_items(np.eye(2)[kinds])
    for _ in range(4):
        clicks = rng.random((200, 60)) < np.array([0.2, 0.02])[kinds]
        teach(taught, nobody(200), [range(60)] * 200, clicks)
    taught.keep_items(np.array([1, 3]))  # none of the first kind is left
    for _ in range(10):
        teach(taught, nobody(2000), [[0, 1]] * 2000, rng.random((2000, 2)) < 0.02)
    taught.grow(3, 0)
    taught.describe_items(np.eye(2)[[1, 1, 0]])
    assert expected(taught, nobody(1))[0, 2] == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("name", ["logistic-ts", "lin-ts"])
def test_one_hot_features_are_not_explored_for_good(name):
    """They sum to 1, so one direction of the weights is never measured, and never matters."""
    rng, taught, spreads = np.random.default_rng(0), policy(name, 3, 3), []
    for count in (300, 30_000):
        who = users(np.eye(3)[rng.integers(3, size=count)])
        teach(taught, who, [range(3)] * count, rng.random((count, 3)) < 0.1 + 0.4 * who.features)
        spreads.append(np.sqrt(scores(taught, users(np.eye(3))).variance.mean()))
    assert spreads[1] / spreads[0] == pytest.approx(0.1, abs=0.04)  # as 1 / √rows


@pytest.mark.parametrize("name", ["logistic-ts", "lin-ts", "ts-lin-naive"])
@pytest.mark.parametrize("wild", ["the first user", "1% for a while", "1% for good"])
def test_wild_values_do_not_end_personalisation(name, wild):
    rng, taught = np.random.default_rng(0), policy(name, 2, 1)
    if wild == "the first user":
        teach(taught, users([[1.8e9]]), [[0, 1]], [[0, 0]])
    for number in range(8):
        who = users(rng.normal(size=(500, 1)))
        clicks = rng.random((500, 2)) < expit(who.features * [1.5, -1.5] - 1)
        if wild == "1% for good" or (wild == "1% for a while" and number < 3):
            who.features[:5] = 1.8e9
        teach(taught, who, [[0, 1]] * 500, clicks)
    gaps = logit(expected(taught, users([[-0.5], [0.5]]))) @ [1, -1]
    assert gaps[0] < -0.8 and gaps[1] > 0.8  # the truth is ∓1.5


def test_an_item_left_behind_is_explored_more_as_the_others_gather_clicks():
    rng, taught, variances = np.random.default_rng(0), policy("logistic-ts", 2), []
    teach(taught, nobody(300), [[0, 1]] * 300, rng.random((300, 2)) < 0.02)
    taught.refit = lambda: None
    for _ in range(2):
        variances.append(scores(taught, nobody(1)).variance[0, 1])
        teach(taught, nobody(50_000), [[0]] * 50_000, rng.random((50_000, 1)) < 0.05)
    assert variances[1] > 1.5 * variances[0]
