"""The short head, the long tail, xQuAD, its budget, and exposure metrics."""

from stream.diversity.budget import Budget
from stream.diversity.exposure import Exposure
from stream.diversity.tail import long_tail
from stream.diversity.xquad import xquad

__all__ = ["Budget", "Exposure", "long_tail", "xquad"]
