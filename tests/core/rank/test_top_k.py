import numpy as np
import pytest
from scipy import stats

from stream.batch import EMPTY
from stream.core.rank.tiles import _bound, _deviate, top_k_of_tiles
from stream.core.rank.top_k import top_k
from stream.policies.protocol import Scores


def best_of_all(scores, depth, seed=0, choose=top_k):
    requests, count = scores.mean.shape
    zeros = np.zeros(requests, np.int64)
    rng = np.random.default_rng(seed)
    return choose(scores, np.ones((1, count), bool), zeros, zeros + depth, rng)


def in_tiles(scores, allowed, masks, depths, rng):
    variance = np.zeros_like(scores.mean) if scores.variance is None else scores.variance
    runs = [slice(at, at + 100) for at in range(0, scores.mean.shape[1], 100)]
    tiles = (Scores(scores.mean[:, run], variance[:, run]) for run in runs)
    return top_k_of_tiles(tiles, allowed, masks, depths, rng)


def repeated(row, times):
    return np.tile(np.array(row, np.float32), (times, 1))


SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 9,
    "few values": lambda rng, shape: rng.integers(-1, 2, shape),
    "all equal": lambda rng, shape: np.zeros(shape),
    "a hair apart": lambda rng, shape: 1 + rng.integers(0, 50, shape) * 2.0**-23,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-42,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [1, 5, 63, 64, 65, 862])
@pytest.mark.parametrize("choose", [top_k, in_tiles])
def test_the_shortlist_is_the_top_of_a_plain_sort(shape, count, choose):
    rng = np.random.default_rng(count)
    mean = np.clip(SHAPES[shape](rng, (40, count)), -1e38, 1e38).astype(np.float32)
    allowed = rng.random((4, count)) < np.array([[1], [0.5], [0.05], [0]])
    rules, depths = rng.integers(0, 4, 40), rng.choice([0, 1, 12, 100], 40)
    items, scores = choose(Scores(mean), allowed, rules, depths, rng)
    for row in range(40):
        expected = sorted(mean[row, allowed[rules[row]]], reverse=True)[: depths[row]]
        chosen = items[row, : len(expected)]
        assert mean[row, chosen].tolist() == scores[row, : len(expected)].tolist() == expected
        assert len(set(chosen)) == len(chosen)
        assert allowed[rules[row], chosen].all()
        assert (items[row, len(expected) :] == EMPTY).all()


@pytest.mark.parametrize("tied", [4, 300])
@pytest.mark.parametrize("choose", [top_k, in_tiles])
def test_tied_items_are_equally_likely_in_every_place(tied, choose):
    items, _ = best_of_all(Scores(repeated([0] * tied + [1, -1], 9_000)), 3, choose=choose)
    assert (items[:, 0] == tied).all()
    for place in (1, 2):
        assert stats.chisquare(np.bincount(items[:, place], minlength=tied)).pvalue > 0.001


def test_draws_in_tiles_are_independent_with_the_given_variance():
    scores = Scores(np.zeros((2_000, 300), np.float32), np.full((2_000, 300), 4, np.float32))
    items, drawn = best_of_all(scores, 2, choose=in_tiles)
    assert stats.kstest(drawn[:, 0], lambda x: stats.norm.cdf(x / 2) ** 300).pvalue > 0.001
    assert stats.chisquare(np.bincount(items[:, 0] // 100)).pvalue > 0.001
    assert (drawn[:, 0] > drawn[:, 1]).all()


def test_the_table_gives_normal_quantiles_and_the_bound_holds():
    spread = np.geomspace(1, 2**31, 300).astype(np.uint32)
    for bits in [np.uint32(0), *spread, *~spread, np.uint32(2**32 - 1)]:
        z = stats.norm.isf((int(bits) + 0.5) / 2**32)
        assert _deviate(bits) == pytest.approx(z, abs=1e-5)
        assert _bound(np.uint16(bits >> 16)) >= max(z, 0) ** 2


def test_zeros_of_either_sign_tie():
    items, _ = best_of_all(Scores(repeated([0.0, -0.0], 100)), 1)
    assert set(items[:, 0]) == {0, 1}


def test_scores_that_are_not_finite_still_give_a_whole_list():
    items, scores = best_of_all(Scores(repeated([np.nan, 1, np.inf, 0], 1)), 4)
    assert items.tolist() == [[2, 1, 3, 0]]
    assert np.isfinite(scores).all()


def test_lists_are_distributed_as_those_of_explicit_draws_of_theta():
    rng = np.random.default_rng(3)
    count, width, draws, depth = 150, 5, 20_000, 40
    user = rng.normal(size=width)
    mu, sigma = rng.normal(size=(count, width)), rng.uniform(0.05, 1.5, (count, width))
    explicit = rng.normal(mu, sigma, (draws, count, width)) @ user
    order = np.argsort(-explicit)
    scores = Scores(repeated(mu @ user, draws), repeated(sigma**2 @ user**2, draws))
    items, drawn = best_of_all(scores, depth)
    for place in (0, 11, depth - 1):
        theirs = explicit[np.arange(draws), order[:, place]]
        assert stats.ks_2samp(drawn[:, place], theirs).pvalue > 0.001
        table = np.array(
            [np.bincount(ranks[:, place], minlength=count) for ranks in (items, order)]
        )
        assert stats.chi2_contingency(table[:, table.sum(axis=0) >= 20]).pvalue > 0.001


def test_draws_are_independent_between_items_and_between_requests():
    draws, count = 10_000, 64
    items, drawn = best_of_all(
        Scores(repeated([0] * count, draws), repeated([1] * count, draws)), 64
    )
    noise = np.take_along_axis(drawn, np.argsort(items), axis=1)
    beside_the_next = np.hstack([noise[:-1], noise[1:]])
    for values in (beside_the_next, beside_the_next**2):
        correlations = np.corrcoef(values.T) - np.eye(2 * count)
        assert np.abs(correlations).max() < 5 / np.sqrt(draws)
