"""Random lists under the rules, and the chance that each of their slots has its item.

Each free slot in turn is drawn uniformly from the items that still fit. Under caps, an item's
chance at a slot then has no closed form. It is the mean, over simulated lists, of its exact chance
given the slots before. The served list is one of those, which keeps 1 / chance unbiased.
"""

import numpy as np

from stream.batch import EMPTY, Floats, Ints
from stream.compiling import compiled
from stream.core.rank.chunks import Chunk
from stream.core.rank.exploring import fill_at_random
from stream.core.rank.normal_draws import random_bits
from stream.core.rank.top_k import NO_FACTORS
from stream.diversity.caps import Caps, close_up, count_list, has_room, take_room

_LEAST_RUNS, _MOST_RUNS = 8, 200
_STEPS = 1_000_000  # runs × slots × classes, for one list


def random_lists(
    chunk: Chunk, slots: int, rng: np.random.Generator
) -> tuple[Ints, list[list[float]]]:
    """Return a list of so many slots for each request, and its propensities."""
    constraints, allowed = chunk.constraints, chunk.allowed
    lists = chunk.pinned_lists(slots)
    fill_at_random(lists, chunk._replace(factors=NO_FACTORS), 0, rng)
    propensities = []
    for row, (mask, size) in enumerate(zip(chunk.masks, chunk.sizes.tolist(), strict=True)):
        if constraints:
            classes = constraints.caps.classes[allowed[mask]]
            pinned, served = constraints.pinned[row, :size], lists[row, :size]
            propensities.append(_under_rules(served, pinned, classes, constraints.caps, rng))
        else:
            choices = int(np.count_nonzero(allowed[mask]))
            propensities.append([1 / choices for _ in range(min(choices, size))])
    close_up(lists)
    return lists, propensities


def _under_rules(
    served: Ints, pinned: Ints, classes: Ints, caps: Caps, rng: np.random.Generator
) -> list[float]:
    """Return a list's propensities, before it is closed up. `classes` are the allowed items'."""
    is_pinned, is_drawn = pinned != EMPTY, (pinned == EMPTY) & (served != EMPTY)
    counts = np.bincount(classes, minlength=len(caps.groups))
    np.subtract.at(counts, caps.classes[pinned[is_pinned]], 1)
    room = caps.limits.copy()
    count_list(pinned[None], 0, caps.classes, caps.groups, room, 1)
    runs = min(max(_STEPS // (len(served) * len(counts)), _LEAST_RUNS), _MOST_RUNS)
    lengths = np.zeros(runs if len(counts) > 1 else 1, np.int64)
    drawn, seed = caps.classes[served[is_drawn]], np.uint64(rng.bit_generator.random_raw())
    chances = np.zeros(len(served))
    chances[is_drawn] = _simulate(
        drawn, np.sum(~is_pinned), counts, caps.groups, room, lengths, seed
    )
    # A list that runs out of items closes up, which moves its pinned ones.
    slots = np.flatnonzero(is_pinned)
    places = np.minimum(slots, lengths[:, None] + np.arange(len(slots)))
    chances[slots] = (places == places[0]).mean(axis=0)
    return [min(chance, 1.0) for chance in chances[served != EMPTY].tolist()]


@compiled
def _simulate(
    drawn: Ints, free: int, counts: Ints, groups: Ints, start: Ints, lengths: Ints, seed: np.uint64
) -> Floats:
    """Return each drawn item's chance, given its class. Count each run's items in `lengths`."""
    chances = np.zeros(len(drawn))
    for run in range(len(lengths)):
        left, room, total, filled = counts.copy(), start.copy(), 0, True
        for step in range(free):
            if filled:  # a group is full, and closes its classes
                total = 0
                for each in range(len(left)):
                    left[each] *= has_room(groups, each, room)
                    total += left[each]
            if not total:
                break
            if step < len(drawn):
                chances[step] += left[drawn[step]] / counts[drawn[step]] / total / len(lengths)
            if run:
                pick = np.int64(random_bits(seed, run * free + step) % np.uint64(total))
                chosen = 0
                while pick >= left[chosen]:
                    pick, chosen = pick - left[chosen], chosen + 1
            else:
                chosen = drawn[step]
            take_room(groups, chosen, room, 1)
            left[chosen] -= 1
            total, filled = total - 1, not has_room(groups, chosen, room)
            lengths[run] += 1
    return chances
