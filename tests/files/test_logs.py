"""One log, in the shapes that other tools export it, through `carousel replay`."""

import json
import struct
from pathlib import Path

import pytest

from stream.files.logs import LogOptions, Logs
from stream.files.text import refuse
from tests.docs.pages import ROOT
from tests.files.exports import (
    CLICKS,
    EVENTS,
    IMPRESSIONS,
    LISTS,
    NOON,
    OBSERVED,
    SHOWN,
    SLOTS,
    TOOLS,
    changed,
    iso,
    kcat,
    save,
)
from tests.offline.replay.logs import refusal, replay


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(files):
    return [save(Path(name), content) for name, content in files.items()]


def check(*arguments):
    result = replay(*arguments, "--rows", "rows.out")
    rows = [json.loads(line) for line in Path("rows.out").read_text().splitlines()]
    assert [(row["item_id"], row["position"], row["reward"]) for row in rows] == OBSERVED
    assert (result["rejected"], result["repeated_impressions"]) == ({}, 0)
    assert result["start"] == "2026-03-04T12:00:00Z"
    return result


def entries(name, content, **options):
    logs = Logs([save(Path(name), content)], LogOptions(**options), print)
    return [*logs.entries(refuse)]


def enveloped(rows):
    return [kcat("t", row, changed([row], "timestamp")[0]) for row in rows]


def spaced(name):
    return lambda row: " ".join(map(str, row[name]))


SHAPES = {
    "clicks with a position, and the same header": {
        "a.csv": changed(SHOWN, "user_id"),
        "b.csv": CLICKS,
    },
    "clicks with a position and no time": {
        "a.jsonl": IMPRESSIONS,
        "b.csv": changed(CLICKS, "timestamp"),
    },
    "a dump of clicks with a position": {"a.csv": SHOWN, "b.jsonl": CLICKS},
    "one dump of both topics": {"a.jsonl": CLICKS + IMPRESSIONS},
    "slots as JSON, with no key where there is no click": {
        "a.json": [{k: str(v) for k, v in row.items() if v} for row in SLOTS]
    },
    "an event for each slot": {
        "a.jsonl": changed(SHOWN, type="impression") + changed(CLICKS, type="click")
    },
    "events in one table": {
        "a.csv": changed(SHOWN, event="Impression") + changed(CLICKS, event="Click")
    },
    "both topics in one table": {"a.parquet": CLICKS + IMPRESSIONS},
    "messages in Parquet": {"a.parquet": EVENTS},
    "messages in CSV": {"a.csv": EVENTS},
    "lists in Parquet": {"a.parquet": LISTS},
    "lists in JSON": {"a.jsonl": changed(LISTS, type="impression")},
    "lists parted by spaces": {
        "a.csv": changed(LISTS, items=spaced("items"), clicked_items=spaced("clicked_items"))
    },
    "a flag for each slot": {
        "a.csv": changed(
            LISTS, clicked_items=lambda row: [i in row["clicked_items"] for i in row["items"]]
        )
    },
    "a JSON array": {"a.json": json.dumps(EVENTS, indent=1)},
    "records with nothing between": {"firehose": "".join(map(json.dumps, EVENTS))},
    "kcat's envelopes": {"a": enveloped(IMPRESSIONS), "b": enveloped(CLICKS)},
    "Kafka Connect's envelopes": {"a": [{"schema": {}, "payload": row} for row in EVENTS]},
    "Kafka Connect's strings": {"a.txt": [json.dumps(row) for row in EVENTS]},
    "pandas' floats and gaps": {
        "a.jsonl": changed(EVENTS, item_id=lambda row: float(row.get("item_id", "nan")))
    },
    "floats as ids in one table of two": {
        "a.csv": SHOWN,
        "b.csv": changed(CLICKS, "position", item_id=lambda row: float(row["item_id"])),
    },
    "BigQuery's quoted numbers and empty lists": {
        "a.json": changed(
            EVENTS,
            "type",
            visible="3",
            items=lambda row: row.get("items", []),
            timestamp=lambda row: iso(row).replace("T", " ").replace("Z", " UTC"),
        )
    },
    "nanoseconds": {"a.jsonl": changed(EVENTS, timestamp=lambda row: row["timestamp"] * 10**9)},
    "capital letters": {"a.jsonl": [{k.upper(): v for k, v in row.items()} for row in EVENTS]},
    "a type column of the user's own": {"a.csv": changed(SLOTS, type="album", value="high")},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_rows(shape):
    check(*saved(SHAPES[shape]))


@pytest.mark.parametrize("null", [r"\N", "NULL", "NA", "nan"])
def test_a_databases_null_is_an_empty_cell(null):
    rows = changed(SLOTS, variant=null, click=lambda row: row["click"] or null)
    rows[1] |= {"timestamp": null, "user_id": null}
    assert check(*saved({"a.csv": rows}))["variants"] == {}


def test_slots_that_are_exported_twice_are_not_taken_for_clicks():
    result = replay(*saved({"a.csv": SHOWN, "b.csv": SHOWN[4:], "c.csv": SHOWN}))
    assert (result["impressions"], result["clicks"]) == (3, 0)


@pytest.mark.parametrize(("suffix", "given"), [("parquet", "log"), ("jsonl", "log/*/part*")])
def test_a_folder_is_read_with_its_partitions_and_without_its_markers(suffix, given):
    parts = {"variant=a%20b": LISTS[:1], "variant=c": LISTS[1:2]}
    parts["variant=__HIVE_DEFAULT_PARTITION__"] = LISTS[2:]
    saved({f"log/{folder}/part-0.{suffix}": rows for folder, rows in parts.items()})
    saved({"log/_SUCCESS": "done", "log/variant=c/.part-0.crc": "crc", "log/_temporary/x": "x"})

    result = check(given)

    assert {name: v["impressions"] for name, v in result["variants"].items()} == {"a b": 1, "c": 1}
    saved({"log/_delta_log/0.json": "{}"})
    assert "Delta" in refusal("log")


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
def test_a_dotted_path_reaches_into_objects_and_lists(name):
    def nested(row):
        list_ = {"id": row["request_id"], "products": [{"sku": item} for item in row["items"]]}
        return json.dumps(list_) if name == "a.csv" else list_

    log = saved({name: changed(LISTS, "request_id", "items", list=nested)})
    check(*log, "--column", "request_id=list.id", "--column", "items=list.products.sku")


def test_segments_names_and_products_need_only_their_columns():
    def products(row):
        return [{"product_id": i, "position": n} for n, i in enumerate(row["items"], 1)][::-1]

    events = changed(IMPRESSIONS, "items", products=products, event="Product List Viewed")
    log = saved(
        {"a.jsonl": changed(events + changed(CLICKS, event="Product Clicked"), type="track")}
    )
    flags = "--column", "type=event", "--column", "items=products", "--column", "variant=arm"
    assert "no log has a field arm" in str(check(*log, *flags)["warnings"])


def test_lists_in_place_of_an_id_are_refused_with_the_flags_that_read_them():
    log = saved({"a.parquet": changed(LISTS, "items", seen=lambda row: row["items"])})
    assert "--column items=seen" in refusal(*log, "--column", "item_id=seen")
    check(*log, "--column", "items=seen")


@pytest.mark.parametrize("suffix", ["json", "parquet"])
@pytest.mark.parametrize("query", sorted((ROOT / "docs/queries").iterdir()), ids=lambda p: p.stem)
def test_the_queries_of_the_docs_read_their_tools_exports(query, suffix):
    assert not check(*saved({f"a.{suffix}": TOOLS[query.stem]}), "--query", query)["warnings"]


def joined(tool, events):
    """Each list's surface and items, with the items that were clicked in it."""
    query = (ROOT / f"docs/queries/{tool}.sql").read_text("utf-8")
    read = [entry.event for entry in entries("a.json", events, query=query)]
    clicks = [(each.request_id, each.item_id) for each in read if hasattr(each, "item_id")]
    lists = [each for each in read if hasattr(each, "items")]
    assert len({each.request_id for each in lists}) == len(lists)
    return sorted(
        (
            each.surface or "",
            "".join(each.items),
            "".join(sorted(i for r, i in clicks if r == each.request_id)),
        )
        for each in lists
    )


@pytest.mark.parametrize("unset", [{}, {"item_list_id": "(not set)"}])
def test_ga4s_lists_are_told_apart_by_name_and_keep_their_own_clicks(unset):
    def event(name, at, **lists):
        items = [
            {"item_id": item, "item_list_name": "(not set)" if place == "_" else place, **unset}
            for place, items in lists.items()
            for item in items
        ]
        fields = {"event_name": name, "event_timestamp": (NOON + at) * 10**6}
        return fields | {"user_pseudo_id": "u", "items": items}

    events = [
        event("view_item_list", 0, New="ab"),
        event("view_item_list", 0, Sale="bc", Top="de"),
        event("view_item_list", 1, _="fa"),
        event("view_item_list", 1, _="gh"),
        event("select_item", 2, New="a"),
        event("select_item", 3, Sale="b"),
        event("select_item", 4, Search="c"),
        event("select_item", 5, _="e"),
        event("view_item_list", 6, New="ba"),
    ]
    assert joined("ga4", events) == [
        *[("", "fa", ""), ("", "gh", ""), ("New", "ab", "a"), ("New", "ba", "")],
        *[("Sale", "bc", "b"), ("Top", "de", "e")],
    ]


KNOWN, ANONYMOUS = {"userId": 7}, {"anonymousId": "x"}


@pytest.mark.parametrize(
    ("viewer", "clicker"),
    [
        (KNOWN, KNOWN),
        (KNOWN | ANONYMOUS, KNOWN),
        (ANONYMOUS, KNOWN | ANONYMOUS),
        (KNOWN | ANONYMOUS,) * 2,
    ],
)
def test_segments_clicks_are_joined_by_either_id_to_their_own_list(viewer, clicker):
    def event(name, at, who, **properties):
        fields = {"messageId": f"m{at}", "timestamp": iso({"timestamp": NOON + at}), **who}
        return fields | {"event": name, "properties": properties}

    products = [{"product_id": item} for item in "ab"]
    events = [
        event("Product List Viewed", 0, viewer, list_id="new", products=products),
        event("Product List Viewed", 1, viewer, list_id="sale", products=products),
        event("Product List Viewed", 2, {"userId": 8}, list_id="top", products=products),
        event("Product Clicked", 3, clicker, product_id="a", list_id="new"),
        event("Product Clicked", 4, clicker, product_id="b"),
    ]
    assert joined("segment", events) == [("new", "ab", "a"), ("sale", "ab", "b"), ("top", "ab", "")]


def test_snowplows_click_in_another_list_is_not_joined():
    events = json.loads(json.dumps(TOOLS["snowplow"]))
    next(each for each in events[0].values() if isinstance(each, dict))["name"] = "search"
    assert sorted(clicked for _, _, clicked in joined("snowplow", events)) == ["", "", "11"]


def test_a_type_that_only_tables_need_is_refused_for_messages():
    log = saved({"a.jsonl": changed(EVENTS, tags="a, b")})
    assert "tags:list is for tables" in refusal(*log, "--attributes", "tags:list")
    check(*log, "--attributes", "tags:list", "--query", "FROM input")


def test_a_query_may_name_its_own_files_and_says_why_it_fails():
    saved({"a.csv": SLOTS})
    check("--query", "FROM 'a.csv';")
    assert 'column "slot" not found' in refusal("a.csv", "--query", "SELECT slot FROM input")
    assert "one SELECT" in refusal("--query", "COPY (SELECT 1) TO 'b.csv'")


def test_an_empty_log_is_not_blamed_for_lacking_an_attribute():
    assert "no events in a.csv" in refusal(*saved({"a.csv": ""}), "--attributes", "country")


def test_a_failed_query_names_the_users_own_file_and_suspects_a_title():
    saved({"titled.csv": "Export,,\nrequest_id,sku,position\nr1,a,1\n"})
    assert "any title above its header" in refusal("titled.csv", "--query", "SELECT sku FROM input")

    saved({"broken.csv": 'request_id,sku\n"r1"x,"a\n"r2\',"b"c"\n'})
    message = refusal("broken.csv", "--query", "SELECT sku FROM input")
    assert "broken.csv" in message and "carousel-" not in message


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
@pytest.mark.parametrize("rows", [SLOTS, LISTS], ids=["slots", "carousels"])
def test_features_may_be_one_column_of_lists(rows, name):
    first = entries(name, changed(rows, features=[0.5, -2], surface="home"))[0]
    assert (first.features, first.event.surface) == (struct.pack("2f", 0.5, -2), "home")


PURCHASE = CLICKS[0] | {"value": "19.5", "event_id": 7, "timestamp": CLICKS[0]["timestamp"] + 7200}
BOUGHT = {
    "a message's kind": {"a.jsonl": [*EVENTS, PURCHASE | {"type": "click", "kind": "purchase"}]},
    "a message's type": {"a.jsonl": [*EVENTS, PURCHASE | {"type": "purchase"}]},
    "a table of its own": {
        "a.csv": SLOTS,
        "b.csv": changed([PURCHASE], "position", kind="purchase"),
    },
    "a row among slots": {"a.csv": [*SLOTS, PURCHASE | {"kind": "purchase"}]},
    "a row with no position": {"a.csv": SLOTS + changed([PURCHASE], "position", kind="purchase")},
    "a row among events": {"a.csv": [*EVENTS, *changed([PURCHASE], "position", type="purchase")]},
}


@pytest.mark.parametrize("form", BOUGHT)
def test_a_purchase_keeps_its_kind_value_and_id(form):
    paths = saved(BOUGHT[form])
    check(*paths, "--set", "rewards.purchase.window=1d")
    read = [entry.event for entry in Logs(paths, LogOptions(), print).entries(refuse)]
    read += [slot.event for rows in read for slot in getattr(rows, "slots", ())]
    found = [(e.item_id, e.kind, e.value, e.event_id) for e in read if getattr(e, "kind", None)]
    assert found == [("14", "purchase", 19.5, "7")]


def test_responses_in_a_table_are_not_impressions():
    rows = changed(IMPRESSIONS, model_version=3, attributes={"country": "DE"})
    first = entries("a.parquet", rows)[0].event
    assert (type(first).__name__, first.attributes) == ("Response", {"country": "DE"})


def test_what_the_joiner_would_reject_is_used_with_a_warning():
    events = changed(EVENTS, timestamp=iso)
    assert not check(*saved({"a.jsonl": changed(events, "type")}))["warnings"]
    events[1]["timestamp"] = events[1]["timestamp"].removesuffix("Z")
    (warning,) = check(*saved({"a.jsonl": events}))["warnings"]
    assert "live joiner would reject" in warning and "a.jsonl line 2" in warning
