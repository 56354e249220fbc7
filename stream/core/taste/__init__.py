"""Taste: the log of the chance that an item is a user's next, learned from all histories."""

from stream.core.taste.learner import TasteLearner
from stream.core.taste.taste import Taste

__all__ = ["Taste", "TasteLearner"]
