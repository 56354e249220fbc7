"""What a ranker reports of its lists, against figures worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from stream import policies
from stream.core.rank import Answers, Ranked
from stream.core.rank.router import Route
from stream.kafka.transport import Record
from stream.services.metrics import FewLabels, RankerMetrics
from stream.services.ranker.monitoring import Monitor
from tests.core.rank.fixed import Fixed, ranker, requests


@pytest.fixture
def metrics(monkeypatch):
    monkeypatch.setattr(policies, "scorer", Fixed)
    return RankerMetrics()


def value(metrics, name, **labels):
    return metrics.registry.get_sample_value(f"carousel_{name}", labels)


def serve(served, serving, *lists, now):
    items = np.array([[serving.item_ids.index(item) for item in row] for row in lists])
    route, responder = Route(None, "default"), SimpleNamespace(ranker=serving)
    router = SimpleNamespace(responders={route: responder}, default=responder)
    answers = Answers(lists, requests(len(lists), items.shape[1]), Ranked(items, {}), 0)
    served.count(router, {route: answers}, now)
    served.report(now)


def test_tail_share_counts_slots_and_coverage_counts_recent_active_items(metrics):
    served, serving = Monitor(metrics), ranker(tail="bcde", active=set("abcd"))

    serve(served, serving, "ab", "bc", now=0)
    assert value(metrics, "slots_served_total", **{"class": "head"}) == 1
    assert value(metrics, "slots_served_total", **{"class": "tail"}) == 3
    assert value(metrics, "tail_coverage_ratio") == pytest.approx(2 / 3)

    serve(served, serving, "ad", now=301)
    assert value(metrics, "tail_coverage_ratio") == pytest.approx(1 / 3)


def test_regret_is_estimated_only_once_there_is_a_model(metrics):
    served = Monitor(metrics)

    serve(served, ranker(None, active=set("abcde")), "de", now=0)
    assert value(metrics, "estimated_regret_samples_total") == 0

    serve(served, ranker(), "ab", "ae", now=1)
    assert value(metrics, "estimated_regret_samples_total") == 2
    assert value(metrics, "estimated_regret_total") == pytest.approx(0.5 * 0.9 - 0.5 * 0.6)


def test_one_request_in_sixteen_is_timed_however_they_are_batched(metrics):
    served = Monitor(metrics)

    for _ in range(32):
        served.time([Record("requests", 0, 0, 10.0, None, None)] * 5, now=10.5)

    assert value(metrics, "request_latency_seconds_count") == 10
    assert value(metrics, "request_latency_seconds_sum") == 5


def test_labels_that_apps_choose_make_a_bounded_number_of_series():
    label = FewLabels()

    assert len({label(f"user-{n}") for n in range(1000)}) == 21
    assert [label(name) for name in ("user-3", "user-999", None)] == ["user-3", "other", "none"]


def test_long_lists_are_counted_early_when_no_report_comes(metrics):
    served, route = Monitor(metrics), Route(None, "default")
    responder = SimpleNamespace(ranker=ranker(tail=""))
    router = SimpleNamespace(responders={route: responder}, default=responder)
    lists = Ranked(np.zeros((1, 1_000_000), np.int32), {})

    for _ in range(3):
        served.count(router, {route: Answers([None], requests(1, 1), lists, 0)}, now=0)

    assert value(metrics, "slots_served_total", **{"class": "head"}) == 2_000_000
