"""Exponentials and logarithms as series, good to float32.

A call into the C library would stop a compiled loop from being vectorised.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from stream.compiling import inlined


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
def logarithm(x: Any) -> Any:
    """Return ln x = e·ln 2 + 2·artanh((m − 1) / (m + 1)), where x = m·2^e and √½ ≤ m < √2."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # the constant is √½ as a float32
    mantissa = np.int32(bits - (exponent << 23)).view(f32)
    t = (mantissa - f32(1)) / (mantissa + f32(1))
    s = t * t
    series = f32(2) + s * (f32(2 / 3) + s * (f32(2 / 5) + s * (f32(2 / 7) + s * f32(2 / 9))))
    return f32(np.int32(exponent)) * f32(math.log(2)) + t * series
