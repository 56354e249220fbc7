"""Turns a model and requests into carousels."""

from stream.core.rank.batches import Ranked, RequestBatch
from stream.core.rank.ranker import Ranker
from stream.core.rank.responder import Answers, Responder
from stream.core.rank.router import Router
from stream.core.rank.warming import warm_up

__all__ = ["Answers", "Ranked", "Ranker", "RequestBatch", "Responder", "Router", "warm_up"]
