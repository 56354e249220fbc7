"""One small synthetic log, and the means to save it as other tools would."""

import csv
import json
from datetime import UTC, datetime

from stream.files.database import database, file_literal

NOON = 1_772_625_600  # 4 March 2026
# Each carousel's id, user, time, items and clicked items.
CAROUSELS = [
    ("r1", "u1", NOON, [11, 12, 13, 14], [14]),
    ("r2", "u2", NOON + 1800, [13, 11, 14, 12], [11]),
    ("r3", "u1", NOON + 3600, [12, 14, 11, 13], []),
]
# The item, position and reward of the observed rows: three slots, or up to the last click.
OBSERVED = [
    *[("11", 1, 0), ("12", 2, 0), ("13", 3, 0), ("14", 4, 1)],
    *[("13", 1, 0), ("11", 2, 1), ("14", 3, 0)],
    *[("12", 1, 0), ("14", 2, 0), ("11", 3, 0)],
]
SLOTS = [
    {"request_id": name, "user_id": user, "item_id": item, "position": position}
    | {"click": int(item in clicked), "timestamp": time}
    for name, user, time, items, clicked in CAROUSELS
    for position, item in enumerate(items, 1)
]
LISTS = [
    {"request_id": name, "user_id": user, "timestamp": time, "items": items}
    | {"clicked_items": clicked}
    for name, user, time, items, clicked in CAROUSELS
]
CLICKS = [
    {"request_id": name, "item_id": item, "position": items.index(item) + 1, "timestamp": time + 9}
    for name, _, time, items, clicked in CAROUSELS
    for item in clicked
]


def changed(rows, *dropped, **changes):
    """The rows without some fields, and with others set, each to a value or a function of a row."""
    return [
        {name: value for name, value in row.items() if name not in dropped}
        | {name: new(row) if callable(new) else new for name, new in changes.items()}
        for row in rows
    ]


SHOWN = changed(SLOTS, "click")
IMPRESSIONS = changed(LISTS, "clicked_items")
EVENTS = changed(IMPRESSIONS, type="impression") + changed(CLICKS, "position", type="click")


def iso(row):
    return f"{datetime.fromtimestamp(row['timestamp'], UTC):%Y-%m-%dT%H:%M:%S}Z"


def save(path, content):
    """Write text, bytes, or rows in the format of the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, [*{name: 0 for row in content for name in row}])
            writer.writeheader()
            writer.writerows(content)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in content))
        if path.suffix == ".parquet":
            with database() as db:
                source = f"read_json({file_literal(path)}, hive_partitioning = 0)"
                db.execute(f"CREATE TEMP TABLE t AS FROM {source}")
                db.table("t").write_parquet(str(path))
    return path


def _tracked(shown, clicked):
    """The events of an analytics tool, whose clicks name their user and not their carousel."""
    users = {row["request_id"]: row["user_id"] for row in LISTS}
    clicks = changed(CLICKS, user_id=lambda row: users[row["request_id"]])
    return [*map(clicked, clicks), *map(shown, LISTS)]


def _segment(row, event, **properties):
    ids = {"messageId": f"{event}-{row['request_id']}", "anonymousId": row["user_id"]}
    return {"type": "track", "event": event, **ids, "timestamp": iso(row), "properties": properties}


def _ga4(row, event, items):
    return {
        "event_timestamp": str(row["timestamp"] * 10**6),
        "event_name": event,
        "event_params": [{"key": "ga_session_id", "value": {"int_value": "7"}}],
        "user_pseudo_id": row["user_id"],
        "items": [{"item_id": str(item), "item_list_id": "home"} for item in items],
    }


def _snowplow(row, action, items):
    vendor = "com_snowplowanalytics_snowplow_ecommerce"
    return {
        "event_id": f"{action}-{row['request_id']}",
        "domain_userid": row["user_id"],
        "derived_tstamp": iso(row),
        f"unstruct_event_{vendor}_snowplow_ecommerce_action_1": {"type": action, "name": "home"},
        f"contexts_{vendor}_product_1": [{"id": str(item), "price": 9.5} for item in items],
    }


def kcat(topic, row, message):
    place = {"topic": topic, "partition": 0, "offset": 0, "tstype": "create"}
    return place | {"ts": row["timestamp"] * 1000, "key": None, "payload": json.dumps(message)}


# What each query of docs/queries is for.
TOOLS = {
    "segment": _tracked(
        lambda row: _segment(
            row,
            "Product List Viewed",
            list_id="home",
            products=[{"product_id": str(item)} for item in row["items"]],
        ),
        lambda row: _segment(row, "Product Clicked", product_id=str(row["item_id"])),
    ),
    "ga4": [
        *_tracked(
            lambda row: _ga4(row, "view_item_list", row["items"]),
            lambda row: _ga4(row, "select_item", [row["item_id"]]),
        ),
        _ga4(LISTS[0], "page_view", []),
    ],
    "snowplow": _tracked(
        lambda row: _snowplow(row, "list_view", row["items"]),
        lambda row: _snowplow(row, "list_click", [row["item_id"]]),
    ),
    "kcat": _tracked(
        lambda row: kcat("shown", row, {"list": row["request_id"], "skus": row["items"]}),
        lambda row: kcat("tapped", row, {"list": row["request_id"], "sku": row["item_id"]}),
    ),
}
