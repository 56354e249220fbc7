"""Matches impressions with their clicks and responses."""

from stream.core.join.held import Events, Held, hold
from stream.core.join.matching import Matched, MatchSettings, Reject, match

__all__ = ["Events", "Held", "MatchSettings", "Matched", "Reject", "hold", "match"]
