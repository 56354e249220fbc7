"""A carousel recommender for Kafka that learns from clicks as they happen."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream.recommender import Recommender

__all__ = ["Recommender"]


def __getattr__(name: str) -> object:
    """Import `Recommender` on first use, so that the client loads neither numpy nor numba."""
    if name != "Recommender":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stream.recommender import Recommender

    return Recommender
