"""Policies that count views and clicks for each group of users."""

from stream.policies.counting.policy import Counting, CountingScorer

__all__ = ["Counting", "CountingScorer"]
