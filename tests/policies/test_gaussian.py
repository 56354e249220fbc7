import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

from stream.config.learning import PolicySettings
from stream.core.learn import Batch
from stream.errors import CarouselError
from stream.policies import create
from stream.policies.gaussian import kernels, selection_offsets
from stream.policies.gaussian.evidence import add_rows
from stream.policies.gaussian.laplace import find_mode
from stream.policies.gaussian.posterior import Posteriors
from stream.world import browse
from tests.policies.lists import carousels, expected, learner, policy, scores, teach, users


def laplace(x, y, w, mean, precision):
    """The mode and its precision, by a general optimiser."""

    def loss(theta):
        misfit = w @ np.logaddexp(0, (1 - 2 * y) * (x @ theta))
        gradient = precision @ (theta - mean) + x.T @ (w * (expit(x @ theta) - y))
        return misfit + (theta - mean) @ precision @ (theta - mean) / 2, gradient

    mode = minimize(loss, mean, jac=True, method="BFGS", tol=1e-9).x
    p = expit(x @ mode)
    return mode, precision + (x.T * w * p * (1 - p)) @ x


def with_bias(who):
    return np.column_stack([who.features, np.ones(len(who))])


def batch(rng, count, weights):
    """Every item shown to every user. `weights` is (items, width + 1)."""
    who = users(rng.normal(size=(count, weights.shape[1] - 1)))
    clicks = rng.random((count, len(weights))) < expit(with_bias(who) @ weights.T)
    return who, np.tile(np.arange(len(weights)), (count, 1)), clicks


@pytest.mark.parametrize(
    ("count", "rate", "bias"), [(1, 1, -8), (5, 0.5, 0), (300, 0.02, 6), (300, 1, -12)]
)
def test_the_mode_is_scipys_even_from_far_away(count, rate, bias):
    rng = np.random.default_rng(count)
    x = np.column_stack([3 * rng.normal(size=(count, 9)), np.ones(count)]).astype(np.float32)
    y, w = (rng.random(count) < rate).astype(float), rng.random(count)
    mean, root = np.append(np.zeros(9), bias), np.tril(rng.normal(size=(10, 10))) / 4 + np.eye(10)
    move, logits = find_mode(x, y, w, x @ mean, root.astype(np.float32))
    mode, _ = laplace(x, y, w, mean, np.linalg.inv(root.T @ root))
    np.testing.assert_allclose(mean + move @ root, mode, atol=2e-3)
    np.testing.assert_allclose(logits, x @ (mean + move @ root), atol=1e-4)


def test_the_textbook_policy_is_a_chain_of_scipys_laplace_steps():
    rng, taught = np.random.default_rng(0), policy("logistic-ts-fixed", 1, 4, prior_variance=2)
    mean, precision = np.zeros(5), np.eye(5) / 2
    for count in (30, 1, 200):
        who = users(rng.normal(1, 2, size=(count, 4)))
        y, w = (rng.random(count) < expit(who.features[:, 0] - 2)).astype(float), rng.random(count)
        teach(taught, who, np.zeros((count, 1), int), y[:, None], w[:, None])
        mean, precision = laplace(with_bias(who), y, w, mean, precision)
    x, served = with_bias(who), scores(taught, who)
    np.testing.assert_allclose(served.mean[:, 0], x @ mean, atol=2e-3)
    variance = np.diag(x @ np.linalg.solve(precision, x.T))
    np.testing.assert_allclose(served.variance[:, 0], variance, rtol=2e-3)


def test_the_diagonal_policy_is_chapelle_and_lis():
    rng, taught = np.random.default_rng(0), policy("ts-lin-pessimistic", 1, 3)
    mean, precision = np.array([0, 0, 0, -5.0]), np.ones(4)
    for count in (40, 100):
        who, items, clicks = batch(rng, count, np.array([[1, -1, 0, -1.0]]))
        teach(taught, who, items, clicks)
        x, y = with_bias(who), clicks[:, 0].astype(float)
        mean, hessian = laplace(x, y, np.ones(count), mean, np.diag(precision))
        precision = np.diag(hessian)
    served = scores(taught, who)
    np.testing.assert_allclose(served.mean[:, 0], x @ mean, atol=2e-3)
    np.testing.assert_allclose(served.variance[:, 0], x**2 @ (1 / precision), rtol=2e-3)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 97, 200])
def test_the_posteriors_agree_with_numpy(size):
    rng, posteriors, items = np.random.default_rng(size), Posteriors(size), np.array([2, 0])
    x, w, y = rng.normal(size=(3, 300, size)).astype("f4"), rng.random(300), rng.normal(size=300)
    prior, centre = np.eye(size) + 0.1, rng.normal(size=size)
    posteriors.grow(3)
    for item in range(3):
        add_rows(posteriors.evidence, item, x[item], w, y)
    posteriors.solve(items, centre, prior)
    means, roots = posteriors.mean, posteriors.root
    curvature, pulls = x.mT * w @ x, y @ x[items] + prior @ centre
    covariances = np.linalg.inv(curvature[items] + prior)
    np.testing.assert_allclose((roots.mT @ roots)[items], covariances, atol=1e-6)
    np.testing.assert_allclose(means[items], (covariances @ pulls[..., None])[..., 0], atol=1e-7)
    along = rng.normal(size=size)
    wanted = covariances.diagonal(axis1=1, axis2=2).copy()
    wanted[:, -1] = covariances @ along @ along
    np.testing.assert_allclose(kernels.variances(roots, along)[items], wanted, rtol=1e-5)


def test_a_new_item_starts_from_what_the_others_have_in_common():
    rng, taught = np.random.default_rng(0), policy("logistic-ts", 60, 2)
    weights = rng.normal([1.5, 0, -2], 0.1, (60, 3))
    for _ in range(5):
        teach(taught, *batch(rng, 300, weights))
    taught.grow(61, 2)
    new = logit(expected(taught, users([[0, 0], [1, 0], [0, 1]]))[:, -1])
    np.testing.assert_allclose(new, [-2, -0.5, -2], atol=0.25)


@pytest.mark.parametrize("name", ["logistic-ts", "logistic-ucb", "lin-ts", "cluster-ts"])
def test_units_and_offsets_of_features_change_nothing(name):
    rng, scale, shift = np.random.default_rng(0), np.array([0.01, 1, 1000]), np.array([5, -80, 9])
    plain, scaled = (policy(name, 4, 3, clusters=2) for _ in range(2))
    weights = rng.normal(size=(4, 4))
    for count in (2, 20, 500):
        who, items, clicks = batch(rng, count, weights)
        other = users((who.features + shift) * scale)
        teach(plain, who, items, clicks)
        teach(scaled, other, items, clicks)
    wanted, got = scores(plain, who), scores(scaled, other)
    np.testing.assert_allclose(got.mean, wanted.mean, atol=2e-3)
    if wanted.variance is not None:
        np.testing.assert_allclose(got.variance, wanted.variance, rtol=2e-3)


def test_a_feature_counts_only_once_it_has_varied():
    rng, taught = np.random.default_rng(0), policy("logistic-ts", 1, 1)
    teach(taught, users(np.full((300, 1), 5)), [[0]] * 300, rng.random((300, 1)) < 0.1)
    before = scores(taught, users([[5], [5000]]))
    assert before.mean[0] == before.mean[1] and before.variance[0] == before.variance[1]
    teach(taught, users(np.full((300, 1), 5000)), [[0]] * 300, rng.random((300, 1)) < 0.8)
    np.testing.assert_allclose(expected(taught, users([[5], [5000]])), [[0.1], [0.8]], atol=0.07)


@pytest.mark.parametrize("when", [0, 1])
def test_one_absurd_user_does_not_spoil_a_feature(when):
    rng, taught = np.random.default_rng(0), policy("logistic-ts", 1, 1)
    for number in range(4):
        who, items, clicks = batch(rng, 1000, np.array([[2.0, -1]]))
        if number == when:
            who.features[0], clicks[0] = 9e14, True
        teach(taught, who, items, clicks)
    np.testing.assert_allclose(logit(expected(taught, users([[0], [1]]))), [[-1], [1]], atol=0.25)


@pytest.mark.parametrize("name", ["logistic-ts", "lin-ts", "ts-lin-naive"])
def test_an_unknown_user_is_the_average_user(name):
    rng, exports = np.random.default_rng(0), []
    features, clicks = rng.normal(3, 1, (200, 2)), rng.random((200, 1)) < 0.3
    average = np.tile(features.mean(axis=0), (10, 1))
    for known in (False, True):
        taught, who = policy(name, 1, 2), users(average, known=[known] * 10)
        teach(taught, users(features), [[0]] * 200, clicks)
        teach(taught, who, [[0]] * 10, [[1]] * 10)
        exports.append(expected(taught, who))
    np.testing.assert_allclose(*exports, atol=1e-3)


def test_the_linear_policy_tends_to_least_squares():
    rng, taught = np.random.default_rng(0), policy("lin-ts", 1, 2)
    who, items, clicks = batch(rng, 5000, np.array([[0.4, -0.2, 0]]))
    teach(taught, who, items, clicks)
    fitted = with_bias(who) @ np.linalg.lstsq(with_bias(who), clicks.astype(float))[0]
    served = scores(taught, who)
    np.testing.assert_allclose(served.mean, fitted, atol=2e-3)
    assert not served.logits


def test_exploration_scales_the_draw_and_the_bound():
    who, items, clicks = batch(np.random.default_rng(0), 50, np.array([[1.0, -1]]))
    served = []
    for name, exploration in (("logistic-ts", 1), ("logistic-ts", 0.5), ("logistic-ucb", 0.5)):
        taught = policy(name, 1, 1, exploration=exploration)
        teach(taught, who, items, clicks)
        served.append(scores(taught, who))
    full, half, bound = served
    np.testing.assert_allclose(half.variance, full.variance / 4, rtol=1e-5)
    np.testing.assert_allclose(bound.mean, full.mean + np.sqrt(full.variance), atol=1e-5)
    assert bound.variance is None


def test_selection_offsets_by_hand():
    offsets = selection_offsets(np.array([[0.9, 0.5, 0.2]]))
    np.testing.assert_allclose(np.exp(-offsets), [[1 - 0.5 * 0.8, 0.2, 0.02]])


@pytest.mark.parametrize(("debias", "wanted"), [(True, 0.1), (False, 0.1 / (0.1 + 0.9 * 0.3))])
def test_an_item_met_only_in_a_hidden_slot_is_not_flattered(debias, wanted):
    """Its skips give a row only when the item after it is clicked, which is 30% of the time."""
    rng, taught = np.random.default_rng(0), learner(3, debias=debias, feedback="prefix")
    for order, rounds in (([1, 0, 0], 1), ([0, 2, 1], 10)):
        items = np.tile(order[: 3 if rounds > 1 else 1], (20_000 // rounds, 1))
        for _ in range(rounds):
            clicks = browse("first-click", np.array([0.05, 0.3, 0.1])[items], 1, rng)
            taught.learn(Batch(batch := carousels(items, clicks, visible=1)))
    assert expected(taught.policy, batch.users[:1])[0, 2] == pytest.approx(wanted, abs=0.025)


def test_model_too_large_to_store_is_refused_before_any_memory_is_taken():
    with pytest.raises(CarouselError, match="1,000 items with 1,000 features are too many"):
        create(PolicySettings(), np.random.default_rng(0)).grow(1000, 1000)


@pytest.mark.parametrize("weight", [1e2, 1e4, 1e6])
@pytest.mark.parametrize("seed", range(6))
def test_three_kinds_of_user_are_fitted_after_any_number_of_rows(weight, seed):
    rng, posteriors = np.random.default_rng(seed), Posteriors(97)
    x = np.tile(np.column_stack([rng.normal(size=(3, 96)), np.ones(3)]), (7000, 1)).astype("f4")
    truth, curvatures = x @ rng.normal(0, 0.1, 97), np.full(len(x), 0.04 * weight)
    posteriors.grow(1)
    add_rows(posteriors.evidence, 0, x, curvatures, curvatures * truth)
    posteriors.solve(np.array([0]), np.zeros(97), 25 * np.eye(97))

    np.testing.assert_allclose(x @ posteriors.mean[0], truth, atol=0.01)
    assert np.abs(posteriors.root).max() < 0.21  # the prior's is 0.2
