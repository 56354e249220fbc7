"""On real Kafka, a page with the public key can neither steer others' lists nor fill a ranker."""

import json
import time

import pytest

from stream.kafka.topics import home_partition
from tests.broker.deployment import QUICK, Deployment
from tests.http.api import ITEMS, KEYS, PUBLIC, Api, click, impression
from tests.waiting import wait_for

GREEDY = {"xquad.kind": "off", "policy.exploration": 0, "policy.trial_share": 0}
HIT, SECOND, DUD = LISTED = ITEMS[:3]


class Site:
    """Three services, which have learned from 200 carousels that `HIT` is best and `DUD` worst."""

    def __init__(self, deployment):
        self.deployment, self.api = deployment, Api.start(deployment)
        self.joiner, self.updater = deployment.start("joiner"), deployment.start("updater")
        names, stamp = [str(number) for number in range(200)], {"timestamp": time.time()}
        for item, every in ((HIT, 2), (SECOND, 5)):
            clicks = ({"request_id": name, "item_id": item, **stamp} for name in names[::every])
            deployment.send("clicks", *clicks)
        deployment.send(
            "impressions", *({"request_id": n, "items": LISTED, **stamp} for n in names)
        )
        self.wait_for_clicks(140)

    def wait_for_clicks(self, clicks):
        """Wait until the ranker serves a model of at least so many clicks, and return that."""

        def model():
            done = self.deployment.run("model", "show", "--json")
            shown = done.returncode == 0 and json.loads(done.stdout)
            return shown and shown["clicks"] >= clicks and shown

        served = wait_for(model, f"{clicks} clicks")
        wait_for(lambda: self.api.rank()["model_version"] >= served["model_version"], "the swap")
        return served

    def list_of_another(self):
        assert all(each.is_ready() for each in (self.joiner, self.updater, self.api.process))
        return self.api.rank(PUBLIC, user_id="another", candidates=LISTED)["items"]


@pytest.fixture(scope="module")
def site(kafka, tmp_path_factory):
    settings = QUICK | KEYS | GREEDY | {"http.kafka_timeout": 60}
    with Deployment(kafka, tmp_path_factory.mktemp("site"), settings) as deployment:
        yield Site(deployment.init())


def test_a_list_that_is_reported_990_times_with_old_stamps_is_learned_once(site):
    assert site.list_of_another() == LISTED
    alone = site.api.rank(PUBLIC, candidates=[DUD])
    stamps = [time.time() - 1300 * copy for copy in range(495)]

    for _ in range(2):
        sent = [make(alone, timestamp=stamp) for make in (impression, click) for stamp in stamps]
        assert site.api.report(*sent, key=PUBLIC).status == 202
        stamps = [stamp - 1300 * len(stamps) for stamp in stamps]
    # A later click on the same partitions, so that all before it has been learned once it is.
    last = {"request_id": name_beside(alone["request_id"]), "timestamp": time.time()}
    site.deployment.send("clicks", last | {"item_id": HIT})
    site.deployment.send("impressions", last | {"items": [HIT]})

    model = site.wait_for_clicks(142)
    assert (model["rows"], model["clicks"]) == (602, 142)
    assert site.list_of_another() == LISTED


def test_many_large_filters_do_not_stay_in_the_ranker_s_memory(site):
    values = [f"{number:0245}" for number in range(1000)]

    def memory_after(numbers):
        for number in numbers:  # 490 kB each
            where = {"item_id": [*values[1:], DUD], f"made up {number}": {"not": values}}
            assert site.api.rank(PUBLIC, rules={"filter": where})["items"] == [DUD]
        return site.api.process.metric("process_resident_memory_bytes")

    before, after = memory_after(range(20)), memory_after(range(20, 320))

    assert after - before < 30e6  # the filters are 147 MB
    assert site.list_of_another() == LISTED


def name_beside(request_id):
    """Another request id of the same partition."""
    home = home_partition(request_id, 2)
    return next(name for n in range(99) if home_partition(name := f"last-{n}", 2) == home)
