"""What each user has done with items, anywhere on the site."""

from stream.core.histories.histories import Histories
from stream.core.histories.history import Entry, History

__all__ = ["Entry", "Histories", "History"]
