"""The draw and the top k for a large catalogue, whose scores come a tile of items at a time.

Each request keeps its best items so far, and few later ones reach the lowest of those. So an item's
draw is mean + σ·z with P(Z > z) = u for a uniform u, and z is worked out only where a cheap bound
on it says that the item might be among the best. `benchmarks/speed/kernels.py` times it beside
`top_k`.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy import float32 as f32
from scipy.special import ndtri

from stream.batch import Bools, Floats, Ints
from stream.compiling import compiled, inlined
from stream.core.rank.normal_draws import random_bits
from stream.core.rank.top_k import (
    NO_ENTRY,
    NO_FACTORS,
    Factors,
    as_float32,
    best_first,
    earned,
    gather,
    key_of,
    score_of,
)
from stream.policies.protocol import Scores

_LOW_BITS = 16  # of a float32, between two points of the table
_LEAST = int(f32(2.0**-33).view(np.int32))
_POINTS = _LEAST + (np.arange((32 << 23 - _LOW_BITS) + 2, dtype=np.int32) << _LOW_BITS)  # up to ½
_DEVIATES = -ndtri(_POINTS.view(f32).astype(float))  # z, by the leading bits of u
_RANGE = int(f32(2**16).view(np.int32))
_SPARE = 16  # entries


def top_k_of_tiles(
    tiles: Iterable[Scores],
    allowed: Bools,
    masks: Ints,
    depths: Ints,
    rng: np.random.Generator,
    factors: Factors = NO_FACTORS,
) -> tuple[Ints, Floats]:
    """Do as `top_k`. The tiles are the scores of runs of items, in order, with variances."""
    deepest, item_mask = max(depths.tolist()), 2 ** allowed.shape[1].bit_length() - 1
    entries = np.full((len(depths), 2 * deepest + _SPARE), NO_ENTRY, np.int64)
    sizes, floors = np.zeros(len(depths), np.int64), np.full(len(depths), NO_ENTRY, np.int64)
    first, allowed = 0, np.ascontiguousarray(allowed)
    for scores in tiles:
        assert scores.variance is not None
        seed = np.uint64(rng.bit_generator.random_raw())
        mean, variance = as_float32(scores.mean), as_float32(scores.variance)
        _add(
            entries,
            sizes,
            floors,
            mean,
            variance,
            allowed,
            masks,
            depths,
            first,
            item_mask,
            seed,
            *factors,
            scores.logits,
        )
        first += mean.shape[1]
    entries[np.arange(entries.shape[1]) >= sizes[:, None]] = NO_ENTRY
    return best_first(entries, depths, item_mask)


@compiled
def _add(
    entries: Ints,
    sizes: Ints,
    floors: Ints,
    mean: Floats,
    variance: Floats,
    allowed: Bools,
    masks: Ints,
    depths: Ints,
    first: int,
    item_mask: int,
    seed: np.uint64,
    factors: Floats,
    factor_rows: Ints,
    logits: bool,
) -> None:
    """Draw a tile's scores, and append those above each request's floor to its entries."""
    count, room = mean.shape[1], entries.shape[1]
    padded = (count + 63) // 64 * 64
    words, in_reach = np.empty(padded // 4, np.uint64), np.zeros(padded, np.int32)
    leading, pool = words.view(np.uint16), np.empty(padded, np.int32)  # the first 16 bits of each u
    for request in range(len(mean)):
        size, floor, depth = sizes[request], floors[request], max(depths[request], 1)
        first_seed, second_seed = random_bits(seed, 2 * request), random_bits(seed, 2 * request + 1)
        for word in range(len(words)):
            words[word] = random_bits(first_seed, word)
        lowest = f32(-np.inf) if floor == NO_ENTRY else score_of(floor >> 32)
        own = factor_rows[request] if len(factors) else 0
        if len(factors):
            factor = factors[own, first : first + count]
            _mark_earning(
                in_reach, mean[request], variance[request], leading, lowest, factor, logits
            )
        else:
            _mark(in_reach, mean[request], variance[request], leading, lowest)
        for place in range(gather(pool, in_reach, 1)):
            item, more = np.uint32(pool[place]), random_bits(second_seed, place)
            z = _deviate(
                np.uint32(np.uint64(leading[item]) << np.uint64(16) | more >> np.uint64(48))
            )
            spread = math.sqrt(max(variance[request, item], f32(0)))
            score = f32(mean[request, item] + spread * z)
            key = key_of(
                earned(score, factors[own, first + item], logits) if len(factors) else score
            )
            entry = np.int64(key) << 32 | np.int64(np.uint32(more)) & ~item_mask | (first + item)
            entries[request, size] = entry
            size += (entry > floor) & allowed[masks[request], first + item]
            if size == room:
                size, floor = depth, _keep_best(entries[request], depth)
        sizes[request], floors[request] = size, floor


@compiled
def _mark(in_reach: Ints, means: Floats, variances: Floats, leading: Ints, lowest: Any) -> None:
    for item in range(len(means)):
        gap = lowest - means[item]
        in_reach[item] = not gap * abs(gap) > variances[item] * _bound(leading[item])


@compiled
def _mark_earning(
    in_reach: Ints,
    means: Floats,
    variances: Floats,
    leading: Ints,
    lowest: Any,
    factors: Floats,
    logits: bool,
) -> None:
    for item in range(len(means)):
        highest = means[item] + math.sqrt(variances[item] * _bound(leading[item]))
        # Under a negative factor it is the lowest draw that earns most.
        in_reach[item] = (factors[item] < 0) | (not earned(highest, factors[item], logits) < lowest)


@inlined
def _deviate(bits: Any) -> Any:
    """Return the z that N(0, 1) exceeds with the chance (bits + ½) / 2³², to within 1e-5."""
    upper = bits < 2**31
    chance = (f32(np.uint32(bits if upper else ~bits)) + f32(0.5)) * f32(2.0**-32)
    at = f32(chance).view(np.int32) - _LEAST
    point, part = np.uint32(at >> _LOW_BITS), (at & (2**_LOW_BITS - 1)) * 2.0**-_LOW_BITS
    z = _DEVIATES[point] + part * (_DEVIATES[point + np.uint32(1)] - _DEVIATES[point])
    return z if upper else -z


@inlined
def _bound(leading: Any) -> Any:
    """Return at least z·|z| for each `_deviate` whose first 16 bits these are.

    A float's bits give t ≥ −2 ln u. As a function of t, z·|z| has a slope under 1 past t = 8,
    where it is 4.37, and lies below 0.55·t before.
    """
    bits = f32(np.int32(leading)).view(np.int32)
    t = f32(np.int32(_RANGE - bits)) * f32(2 * math.log(2) / 2**23)
    return max(f32(0.55) * t, t - f32(3.6))


@compiled
def _keep_best(entries: Ints, count: int) -> np.int64:
    """Move the largest `count` entries to the front, and return the least of those."""
    low, high = 0, len(entries) - 1
    while low < high:  # Hoare's selection, with a partition that has no branch
        pivot, split = entries[high], low
        for at in range(low, high + 1):
            entry = entries[at]
            entries[at], entries[split] = entries[split], entry
            split += entry >= pivot
        if split == count:
            break
        low, high = (split, high) if split < count else (low, split - 2)
    return np.int64(entries[:count].min())
