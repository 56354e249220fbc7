import json
import math
from datetime import UTC, datetime

import pytest

from stream import events, limits
from stream.errors import BadMessage
from stream.events import Click, Impression, Request, Response


def test_integer_ids_null_and_unknown_fields_read_as_the_contract_says():
    data = b'{"request_id": 12345678901234567890123, "items": [7, "007"], "visible": null, "x": {}}'

    assert events.decode(data, Impression) == Impression("12345678901234567890123", ["7", "007"])


@pytest.mark.parametrize("before", [b"", b"\x00\x00\x00\x00\x07", b"\xef\xbb\xbf"])
def test_schema_registry_header_or_byte_order_mark_is_skipped(before):
    assert events.decode(before + b'{"request_id": "r", "item_id": "a"}', Click) == Click("r", "a")


@pytest.mark.parametrize(
    "spelling",
    [
        '"2023-11-14T22:13:20.5Z"',
        '"2023-11-14T23:13:20.500+01:00"',
        "1700000000.5",
        "1700000000500",
    ],
)
def test_every_spelling_of_a_timestamp_means_the_same(spelling):
    click = events.decode(
        f'{{"request_id": 1, "item_id": 1, "timestamp": {spelling}}}'.encode(), Click
    )

    assert events.seconds(click.timestamp) == 1_700_000_000.5


def test_output_has_rfc_3339_and_leaves_out_what_is_absent():
    response = Response("r", items=[], model_version=0, timestamp=datetime(2025, 1, 2, tzinfo=UTC))

    assert events.encode(response) == (
        b'{"request_id":"r","items":[],"model_version":0,"timestamp":"2025-01-02T00:00:00Z"}'
    )


def test_features_that_are_not_finite_do_not_spoil_the_message():
    data = b'{"request_id": "r", "user_id": "u", "features": [NaN, null, -Infinity, 1e999]}'

    assert not any(map(math.isfinite, events.decode(data, Request).features))


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ('"size": true', "size"),
        ('"size": -1', "size"),
        (f'"size": {limits.SLOTS + 1}', "size"),
        ('"tail_preference": 1.5', "tail_preference"),
        ('"tail_preference": NaN', "tail_preference"),
        ('"candidates": [1.5]', "candidates[0]"),
        ('"exclude": "a"', "exclude"),
        ('"features": ["1"]', "features[0]"),
        (f'"features": {[0] * (limits.FEATURES + 1)}', "features"),
        (f'"segment": "{"s" * (limits.ID_LENGTH + 1)}"', "segment"),
        ('"segment": "\\ud800"', "surrogate"),
        ('"candidates": ["\\ud800"]', "surrogate"),
    ],
    ids=lambda value: value[:24],
)
def test_wrong_field_is_named_and_the_request_can_still_be_answered(rest, named):
    data = f'{{"request_id": 5, "user_id": "u", {rest}}}'.encode()

    with pytest.raises(BadMessage) as caught:
        events.decode(data, Request)

    assert caught.value.reason == "invalid"
    assert named in caught.value.detail
    assert events.salvage(data) == ("5", None)


@pytest.mark.parametrize("stamp", ['"2025-01-02T03:04:05"', '"yesterday"', "-1", "1e18"])
def test_timestamp_that_would_need_a_guess_is_refused(stamp):
    with pytest.raises(BadMessage, match="timestamp"):
        events.decode(
            f'{{"request_id": "r", "item_id": "a", "timestamp": {stamp}}}'.encode(), Click
        )


def read(kind, /, **fields):
    """Return a message as a service reads it, and the names of the fields that were left out."""
    ignored = []
    data = json.dumps({"request_id": "r", "item_id": "a", "items": ["a"], **fields}).encode()
    return events.decode(data, kind, lambda field, flaw: ignored.append(field)), ignored


def test_request_needs_no_user_and_takes_every_type_of_attribute():
    attributes = {"age": 41, "country": "DE", "member": True, "tags": ["x", "y"], "city": None}

    request, ignored = read(Request, attributes=attributes, context_items=[7, "b"], visible=2)

    assert request == Request("r", attributes=attributes, context_items=["7", "b"], visible=2)
    assert request.attributes["member"] is True
    assert not ignored


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (Request, "attributes", "DE"),
        (Request, "attributes", {"address": {"city": "Bonn"}}),
        (Request, "attributes", {"name": "\ud800"}),
        (Request, "attributes", {f"a{n}": "x" * 200 for n in range(100)}),
        (Request, "context_items", "a"),
        (Request, "context_items", ["a"] * (limits.CONTEXT_ITEMS + 1)),
        (Request, "visible", True),
        (Impression, "attributes", [1]),
        (Click, "kind", 3),
        (Click, "value", "9.99"),
        (Click, "value", math.nan),
        (Click, "event_id", {}),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_newer_field_of_another_type_is_left_out_and_reported(kind, field, value):
    assert read(kind, **{field: value}) == (read(kind)[0], [field])


def test_one_unreadable_attribute_does_not_cost_the_others():
    attributes = {"country": "DE", "tags": [1, "b"], "age": math.nan, "big": 1e300, "x": {}}

    request, ignored = read(Request, attributes=attributes)

    assert request.attributes == {"country": "DE", "tags": ["1", "b"], "age": None}
    assert ignored == ["attributes"]
