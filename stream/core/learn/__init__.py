"""Turns observed carousels into a model."""

from stream.core.learn.learner import Learner

__all__ = ["Learner"]
