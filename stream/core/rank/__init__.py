"""Turns a model and requests into carousels."""

from stream.core.rank.ranker import Ranked, Ranker, RequestBatch, warm_up
from stream.core.rank.responder import Answers, Responder

__all__ = ["Answers", "Ranked", "Ranker", "RequestBatch", "Responder", "warm_up"]
