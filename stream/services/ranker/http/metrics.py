"""What the HTTP API tells Prometheus, beside the ranker's other metrics."""

from functools import cache

from prometheus_client import Counter

from stream.services.metrics import Metrics

NO_ROUTE = "none"  # the label of a request that was refused before it had one
_LATENCIES_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)
_BATCHES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class HttpMetrics:
    """The `carousel_http_*` metrics. A route's label is its pattern, which names no one."""

    def __init__(self, metrics: Metrics) -> None:
        requests = metrics.counter("http_requests", "HTTP requests answered.", "route", "status")

        @cache
        def answered(route: str, status: int) -> Counter:
            return requests.labels(route, str(status))

        self.answered = answered
        self.latency = metrics.histogram(
            "http_rank_latency_seconds", "From a request's headers to its carousel.", _LATENCIES_S
        )
        self.batch = metrics.histogram("http_batch_size", "Requests ranked together.", _BATCHES)
        self.connections = metrics.gauge("http_connections", "Open HTTP connections.")
        self.lost = metrics.counter(
            "http_lost_responses", "Responses that were served but did not reach their topic."
        )
        # A series that is born at 500 shows Prometheus no increase, and a first burst no alert.
        for route in (NO_ROUTE, "/v1/rank", "/v1/events"):
            for status in (429, 500, 503):
                answered(route, status)
