"""Turns observed carousels into a model."""

from stream.core.learn.learner import Batch, Learner
from stream.core.learn.models import Models

__all__ = ["Batch", "Learner", "Models"]
