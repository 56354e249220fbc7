"""The joiner service: events in, observations out."""

from stream.services.joiner.service import Joiner

__all__ = ["Joiner"]
