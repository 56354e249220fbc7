"""The ranker's HTTP API: its routes, who may call them, and the server that carries them."""

from stream.services.ranker.http.access import Access
from stream.services.ranker.http.service import HttpRanker

__all__ = ["Access", "HttpRanker"]
