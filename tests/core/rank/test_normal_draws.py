import numpy as np
from scipy import stats

from stream.core.rank.normal_draws import fill_normal, random_bits


def normal(count, seed):
    noise = np.empty(count, np.float32)
    fill_normal(noise, np.uint64(seed))
    return noise


def splitmix64(state):
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield bits ^ bits >> 31


def test_the_bits_are_the_published_splitmix64_sequence():
    bits = [random_bits(np.uint64(1234567), counter) for counter in range(2)]
    assert bits == [6457827717110365317, 3203168211198807973]


def test_the_series_agree_with_box_muller_in_double_precision():
    pairs = 50_000
    bits = np.fromiter(splitmix64(7), np.uint64, pairs)
    radius = np.sqrt(-2 * np.log(((bits >> 32) + 0.5) / 2**32))
    angle = 2 * np.pi * bits.astype(np.int32) / 2**32
    expected = np.concatenate([radius * np.sin(angle), radius * np.cos(angle)])
    np.testing.assert_allclose(normal(2 * pairs, 7), expected, atol=2e-5)


def test_the_numbers_are_normal_far_into_the_tails():
    noise = normal(4_000_000, 1)
    edges = np.array([-np.inf, *np.linspace(-4.25, 4.25, 35), np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * len(noise)
    assert stats.chisquare(np.histogram(noise, edges)[0], expected).pvalue > 0.001
