"""Matches impressions with their clicks and responses."""

from stream.core.join.held import Events, Held, hold
from stream.core.join.matching import Matched, Reject, Rules, match

__all__ = ["Events", "Held", "Matched", "Reject", "Rules", "hold", "match"]
