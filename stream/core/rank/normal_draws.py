"""Standard normal numbers, made so that the compiler can produce many at once.

numpy's generator makes them one after another, which took most of the time of ranking. Here each
pair comes from its own counter, by SplitMix64 (Steele, Lea and Flood, 2014) and the Box–Muller
transform. The sine and cosine are series, like those of `stream.core.series`.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from stream.batch import Floats
from stream.compiling import compiled, inlined
from stream.core.series import logarithm


@inlined
def random_bits(seed: np.uint64, counter: int) -> np.uint64:
    """Return the `counter`th number of the SplitMix64 stream that starts at `seed`."""
    bits = seed + u64(counter + 1) * u64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return bits ^ (bits >> u64(31))


@compiled
def fill_normal(noise: Floats, seed: np.uint64) -> None:
    """Fill a float32 array of even length with independent draws from N(0, 1)."""
    half = len(noise) // 2
    first, second = noise[:half], noise[half:]
    for pair in range(half):
        bits = random_bits(seed, pair)
        high, low = np.uint32(bits >> u64(32)), np.int32(bits)
        radius = math.sqrt(f32(-2) * logarithm((f32(high) + f32(0.5)) * f32(2.0**-32)))
        sine, cosine = _sine_cosine(f32(low) * f32(math.pi * 2.0**-32))  # of half the angle
        first[pair] = radius * (f32(2) * sine * cosine)
        second[pair] = radius * ((cosine - sine) * (cosine + sine))


@inlined
def _sine_cosine(x: Any) -> tuple[Any, Any]:
    """Return both for |x| ≤ π/2, by their Taylor series in Horner's form."""
    square = x * x
    sine = cosine = f32(1)
    for k in range(12, 0, -2):
        sine = f32(1) - square * f32(1 / (k * (k + 1))) * sine
        cosine = f32(1) - square * f32(1 / (k * (k - 1))) * cosine
    return x * sine, cosine
