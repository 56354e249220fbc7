"""Seeds the generators that the product leaves unseeded, so that a test takes one course.

Python runs this file at its start if the folder is on PYTHONPATH, so a command needs no change.
"""

from itertools import count

import numpy as np


def seeding(default_rng):
    """Return a `default_rng` that takes the seeds 0, 1, 2… where it is given none."""
    seeds = count()
    return lambda seed=None: default_rng(next(seeds) if seed is None else seed)


if __name__ == "sitecustomize":
    np.random.default_rng = seeding(np.random.default_rng)
