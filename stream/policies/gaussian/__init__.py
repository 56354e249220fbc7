"""Contextual policies, which keep a Gaussian posterior over each item's weights."""

from stream.policies.gaussian.policy import Gaussian, Logistic, selection_offsets

__all__ = ["Gaussian", "Logistic", "selection_offsets"]
