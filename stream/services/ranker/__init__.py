"""The ranker service: requests in, responses out."""

from stream.services.ranker.service import RankerService

__all__ = ["RankerService"]
