"""A ranker that answers over HTTP as well as on Kafka, from the same model."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from threading import Thread

from stream.errors import CarouselError
from stream.kafka import topics
from stream.kafka.transport import Record
from stream.services.loop import Context
from stream.services.ranker.http.access import Access
from stream.services.ranker.http.api import Api
from stream.services.ranker.http.app import App
from stream.services.ranker.http.metrics import HttpMetrics
from stream.services.ranker.http.recorder import Recorder
from stream.services.ranker.http.route import HttpRoute
from stream.services.ranker.http.server import serving
from stream.services.ranker.service import RankerService


class HttpRanker(RankerService):
    """A ranker with an HTTP server on a thread, which serves on while the loop awaits Kafka."""

    def __init__(
        self, context: Context, access: Access, more_routes: Sequence[HttpRoute] = ()
    ) -> None:
        topics.require(context.broker, context.settings.topics, ["impressions", "clicks"])
        super().__init__(context)
        self._access, self._more_routes = access, more_routes
        self._http = ExitStack()
        self._server: Thread | None = None

    def start(self, leaving: Callable[[], None]) -> None:
        super().start(leaving)
        context, metrics = self._context, HttpMetrics(self.metrics)
        recorder = self._http.enter_context(closing(Recorder(context.settings, metrics)))
        routes = [*Api(context, self, recorder, metrics).routes, *self._more_routes]
        app = App(routes, self._access, metrics)
        self._server = self._http.enter_context(serving(app, context.settings.http, metrics))

    def step(self, records: Sequence[Record], now: float) -> None:
        if self._server and not self._server.is_alive():
            raise CarouselError("The HTTP server has stopped. The lines above have the cause.")
        super().step(records, now)

    def close(self) -> None:
        self._http.close()
        super().close()
