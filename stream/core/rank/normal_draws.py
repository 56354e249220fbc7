"""Standard normal numbers, made so that the compiler can produce many at once.

numpy's generator makes them one after another, which took most of the time of ranking. Here each
pair comes from its own counter, by SplitMix64 (Steele, Lea and Flood, 2014) and the Box–Muller
transform. The logarithm, sine, cosine and exponential are series, good to float32, since a call
into the C library would stop the loop from being vectorised.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from stream.batch import Floats
from stream.compiling import compiled, inlined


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
        radius = math.sqrt(f32(-2) * _log((f32(high) + f32(0.5)) * f32(2.0**-32)))
        sine, cosine = _sine_cosine(f32(low) * f32(math.pi * 2.0**-32))  # of half the angle
        first[pair] = radius * (f32(2) * sine * cosine)
        second[pair] = radius * ((cosine - sine) * (cosine + sine))


@inlined
def exponential(x: Any) -> Any:
    """Return eˣ = 2ⁿ·eʳ, where |r| ≤ ½ ln 2. x is held within ±80, and NaN counts as 80."""
    x = max(x, f32(-80)) if x < f32(80) else f32(80)
    n = np.int32(x * f32(1 / math.log(2)) + f32(127.5))  # with a float32's bias
    r = x - f32(np.int32(n - 127)) * f32(math.log(2))
    series = f32(1)
    for k in range(6, 0, -1):
        series = f32(1) + r * f32(1 / k) * series
    return series * np.int32(n << 23).view(f32)


@inlined
def _log(x: Any) -> Any:
    """Return ln x = e·ln 2 + 2·artanh((m − 1) / (m + 1)), where x = m·2^e and √½ ≤ m < √2."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # the constant is √½ as a float32
    mantissa = np.int32(bits - (exponent << 23)).view(f32)
    t = (mantissa - f32(1)) / (mantissa + f32(1))
    s = t * t
    series = f32(2) + s * (f32(2 / 3) + s * (f32(2 / 5) + s * (f32(2 / 7) + s * f32(2 / 9))))
    return f32(np.int32(exponent)) * f32(math.log(2)) + t * series


@inlined
def _sine_cosine(x: Any) -> tuple[Any, Any]:
    """Return both for |x| ≤ π/2, by their Taylor series in Horner's form."""
    square = x * x
    sine = cosine = f32(1)
    for k in range(12, 0, -2):
        sine = f32(1) - square * f32(1 / (k * (k + 1))) * sine
        cosine = f32(1) - square * f32(1 / (k * (k - 1))) * cosine
    return x * sine, cosine
