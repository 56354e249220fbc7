"""The API and the Python client while a real broker does not answer."""

import signal
from concurrent.futures import ThreadPoolExecutor

from stream.client import Client
from tests.broker.deployment import QUICK, Deployment
from tests.http.api import KEYS, SECRET, Api, click, impression, stored
from tests.waiting import freeze, wait_for


def test_ranking_goes_on_events_get_503_and_nothing_that_was_accepted_is_lost(jvm_broker, tmp_path):
    settings = QUICK | KEYS | {"http.kafka_timeout": 1, "http.max_connections": 16}
    with Deployment(jvm_broker.address, tmp_path, settings) as deployment:
        api = Api.start(deployment.init())
        api.process.ready()
        client = Client(api.url, key=SECRET)
        freeze(jvm_broker.process)
        try:
            response = api.rank()
            carousel = client.rank("u", timeout=60)
            client.impression(carousel)
            with ThreadPoolExecutor(12) as pool:
                refused = [*pool.map(api.report, [impression(response)] * 12)]
            refused.append(api.call("PUT", "/v1/items", [{"item_id": "new"}]))

            assert {answer.refusal for answer in refused} == {(503, "kafka_unavailable")}
            assert {answer.headers["retry-after"] for answer in refused} == {"1"}
            assert api.call("GET", "/readyz").status == 200
            assert api.rank()["items"] and not carousel.fallback_reason
            assert not client.flush(0)
        finally:
            jvm_broker.process.send_signal(signal.SIGCONT)

        wait_for(lambda: api.report(click(response)).status == 202, "Kafka to be back")
        assert client.flush(60) and client.counts() == {"ranked": 1}
        client.close()
        last = api.rank()
        api.process.stop()
        assert stored(deployment, "clicks", response["request_id"])
        assert stored(deployment, "impressions", carousel.request_id)
        for each in (response, last):
            assert stored(deployment, "responses", each["request_id"]) == [each]
