"""What each route does for a caller with the secret key."""

import json
import subprocess
import sys
from codecs import BOM_UTF8
from pathlib import Path
from urllib.parse import quote

import pytest

from stream import limits
from stream.kafka.topics import home_partition
from tests.broker.deployment import Deployment
from tests.deploy.compose import INHERITED
from tests.http.api import ITEMS, KEYS, SECRET, Api, click, impression, stored
from tests.waiting import wait_for


def test_carousel_is_served_and_queued_for_the_joiner(api, site):
    asked = {
        "user_id": 7,
        "features": [1.5, 2],
        "candidates": ITEMS[:4],
        "exclude": ["i0"],
        "size": 9.0,
    }

    response = api.rank(request_id="own-id", **asked)

    assert sorted(response["items"]) == ["i1", "i2", "i3"]
    assert (response["request_id"], response["user_id"]) == ("own-id", "7")
    assert response["features"] == [1.5, 2]
    assert wait_for(lambda: stored(site, "responses", "own-id"), "the response") == [response]


def test_events_are_in_kafka_on_their_home_partition_when_202_comes(api, site):
    response = api.rank()
    name, purchase = response["request_id"], click(response, kind="purchase", value=9.5)

    many = api.report(impression(response, variant="b", features=[1]), purchase)
    one = api.call("POST", "/v1/events", BOM_UTF8 + json.dumps(click(response, 1)).encode())

    assert [(many.status, many.json), one.json] == [(202, {"accepted": 2}), {"accepted": 1}]
    assert stored(site, "impressions", name) == [
        {"request_id": name, "items": response["items"], "variant": "b", "features": [1]}
    ]
    assert [each.get("kind") for each in stored(site, "clicks", name)] == ["purchase", None]
    records = [record for record in site.records("clicks") if record.key == name.encode()]
    assert {record.partition for record in records} == {home_partition(name, 2)}


def test_list_with_one_bad_event_names_it_and_stores_none(api, site):
    response = api.rank()

    answer = api.report(impression(response), {"type": "click", "request_id": "r"})
    api.report(click(response))

    assert answer.refusal == (400, "invalid")
    assert answer.json["error"]["message"] == "Event 1: Object missing required field `item_id`."
    assert stored(site, "impressions", response["request_id"]) == []


@pytest.mark.parametrize(
    "path, body, refusal",
    [
        ("/v1/rank", b"", (400, "malformed")),
        ("/v1/rank", b'{"user_id": "\xff"}', (400, "malformed")),
        ("/v1/rank", b"[]", (400, "invalid")),
        ("/v1/rank", b'{"size": 501}', (400, "invalid")),
        ("/v1/rank", b'{"attributes": {"a": {}}}', (400, "invalid")),
        ("/v1/rank", b'{"reply_to": {"topic": "t"}}', (400, "invalid")),
        ("/v1/events", b'{"type": "view"}', (400, "invalid")),
        ("/v1/events", b"[" * 100_000, (400, "too_deep")),
        ("/v1/events", b"[%s{}]" % (b"{}," * 1000), (413, "oversized")),
        ("/v1/rank", b" " * (limits.MESSAGE_BYTES + 1), (413, "oversized")),
        ("/v1/ranks", b"{}", (404, "not_found")),
        ("/v1/items", b"[]", (405, "wrong_method")),
        ("/v1/items/%ff", b"", (400, "malformed")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_with_its_cause(api, path, body, refusal):
    assert api.call("POST", path, body).refusal == refusal


def test_misspelt_field_is_logged_and_counted_but_an_app_s_own_is_not(api):
    def count():
        return api.process.metric("carousel_ignored_fields_total", field="misspelt")

    before, served = count(), api.rank(userId="u7")
    assert api.report(click(served, eventId="e"), click(served, page="home")).status == 202
    api.call("PUT", "/v1/items", [{"item_id": "i1", "atributes": {}}])

    assert count() == before + 3
    assert "'userId' is no field, but user_id is" in api.process.log


def test_items_are_added_and_removed_whatever_their_ids_hold(api, site):
    name = "ü/ber ?#%41"
    item = {"item_id": name, "attributes": {"category": "jazz"}}

    assert api.call("PUT", "/v1/items", [item]).status == 202
    assert site.messages("items")[-1] == item | {"active": True}
    wait_for(lambda: api.rank(candidates=[name])["items"] == [name], "the item to be served")

    assert api.call("DELETE", f"/v1/items/{quote(name, safe='')}").status == 202
    wait_for(lambda: api.rank(candidates=[name])["items"] == [], "the item to be gone")


def test_requests_and_refusals_are_counted_by_the_route_s_pattern(api):
    def counts():
        metric = api.process.metric
        return (
            metric("carousel_http_requests_total", route="/v1/rank", status="200"),
            metric("carousel_http_requests_total", route="/v1/items/{id}", status="401"),
            metric("carousel_http_rank_latency_seconds_count"),
            metric("carousel_requests_total", outcome="ok"),
        )

    before = counts()
    api.rank()
    api.call("DELETE", "/v1/items/i1", key=None)

    assert counts() == tuple(count + 1 for count in before)


@pytest.fixture
def own_api(kafka, tmp_path):
    """A ranker with a surface, whose catalogue and rules the test may change."""
    settings = KEYS | {"topics.partitions": 1, "http.kafka_timeout": 60, "surfaces": '{"home": {}}'}
    with Deployment(kafka, tmp_path, settings) as deployment:
        yield Api.start(deployment.init())


def test_rules_are_stored_and_wrong_rules_and_surfaces_refused(own_api):
    api, rules = own_api, "/v1/surfaces/home/rules"

    assert api.call("PUT", rules, {"pin": {"2": "I1"}}).json["warnings"] == [
        "the pinned 'I1' is not active, or does not pass the filter."
    ]
    assert api.call("PUT", rules, {"pin": {"2": "i1"}}).json == {"accepted": 1}
    wait_for(lambda: b'"i1"' in api.call("GET", rules).body, "the rules to be read back")
    assert api.rank(surface="home")["items"][1] == "i1"

    assert api.call("PUT", rules, {"pin": {"13": "i1"}}).refusal == (409, "bad_rules")
    assert api.call("PUT", rules, {"pins": {}}).refusal == (400, "invalid")
    assert api.call("GET", "/v1/surfaces/hom/rules").refusal == (404, "unknown_surface")
    unknown = api.call("POST", "/v1/rank", {"surface": "hom"})
    assert unknown.refusal == (400, "unknown_surface") and b"are home" in unknown.body


@pytest.mark.slow
def test_schemathesis_finds_no_failure_and_no_departure_from_the_document(own_api, tmp_path):
    # 413 is a refusal too, which it does not expect of a list that is too long.
    (tmp_path / "schemathesis.toml").write_text(
        "[checks.negative_data_rejection]\nexpected-statuses = [400, 401, 404, 405, 413]\n"
    )
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{own_api.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {SECRET}", "--checks", "all"),
        # After a DELETE, a user is empty and a surface has its settings' rules. Neither is a 404.
        *("--exclude-checks", "use_after_free"),
        *("--max-examples", "25", "--seed", "1", "--generation-database", "none"),
        *("--suppress-health-check", "all", "--request-timeout", "90"),
    ]
    environment = INHERITED | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    storing = ("events", "items", "items/{id}", "surfaces/{name}/rules", "users/{id}/merge")
    for route in (f"/v1/{name}" for name in storing):
        assert own_api.process.metric("carousel_http_requests_total", route=route, status="202")
    assert own_api.rank()["items"]
