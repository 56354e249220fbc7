"""Matches impressions with their clicks and responses."""

from stream.core.join.matching import Held, Join, Reject, hold

__all__ = ["Held", "Join", "Reject", "hold"]
