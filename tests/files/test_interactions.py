"""Tables of interactions, as shops export them."""

import gzip
from datetime import UTC, datetime

import duckdb
import pytest

from stream.errors import CarouselError
from stream.events import Interaction
from stream.files.interactions import by_user, read_interactions
from stream.files.table import Reading

NOON = datetime(2011, 3, 14, 12, tzinfo=UTC)
PLAIN = "user_id,item_id,kind,value,timestamp,event_id\n"
ORDERS = """InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID
536365,85123A,6,3/4/2011 12:00,17850.0
C536379,007,-1,3/14/2011 12:00,
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "orders.csv").write_text(text)
        return tmp_path / "orders.csv"

    return save


@pytest.mark.parametrize("form", ["csv", "tsv", "csv.gz", "parquet", "json"])
def test_every_format_gives_the_same_interactions(tmp_path, form):
    rows = """FROM (VALUES (7, '007', 'purchase', 19.99, TIMESTAMP '2011-03-14 12:00', 'o-1'),
        (NULL, 'b', NULL, NULL, TIMESTAMP '2011-03-14 12:00', NULL))
        AS t(user_id, item_id, kind, value, timestamp, event_id)"""
    path = tmp_path / f"orders.{form}"
    options = "(DELIMITER '\t')" if form == "tsv" else ""
    duckdb.connect().execute(f"COPY ({rows}) TO '{path}' {options}")
    assert [*read_interactions(path)] == [
        Interaction("007", "7", "purchase", 19.99, NOON, "o-1"),
        Interaction("b", timestamp=NOON),
    ]


def test_a_shops_own_names_and_dates_are_read_and_the_unused_columns_named(saved):
    notes = []
    reading = Reading({"event_id": "InvoiceNo"}, warn=notes.append)
    assert [*read_interactions(saved(ORDERS), reading, kind="purchase")] == [
        Interaction("85123A", "17850", "purchase", None, NOON.replace(day=4), "536365"),
        Interaction("007", None, "purchase", None, NOON, "C536379"),
    ]
    (note,) = notes
    assert note.endswith("InvoiceNo, StockCode, InvoiceDate, CustomerID, and not Quantity.")


def test_a_query_leaves_out_cancellations(tmp_path):
    (path := tmp_path / "orders.csv.gz").write_bytes(gzip.compress(ORDERS.encode()))
    reading = Reading({}, query="FROM input WHERE Quantity::INT > 0")
    (read,) = read_interactions(path, reading, dates="dmy")
    assert (read.item_id, read.timestamp) == ("85123A", NOON.replace(month=4, day=3))


def test_a_rows_own_kind_stands(saved):
    path = saved(PLAIN + "u,a,cart,,2011-03-14,\nu,b,,,2011-03-14,\n")
    assert [each.kind for each in read_interactions(path, kind="purchase")] == ["cart", "purchase"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user_id,item_id\nu,a\n", "no column timestamp. Each row needs its time"),
        ("email,item_id,timestamp\nu,a,5\n", "no column user_id. If it is one of email"),
        ("user_id,thing,timestamp\nu,a,5\n", "no column item_id"),
        (PLAIN, "a header but no interactions"),
        (PLAIN + "u,a,,,5,\nu,a,,,,\n", "line 3: timestamp is empty. Each row needs its time"),
        (PLAIN + "u,a,,,soon,\n", "line 2: timestamp is 'soon', not a date"),
        (PLAIN + "u,a,,,03/04/2011,\n", "line 2: 03/04/2011 may have the day first"),
        (PLAIN + "u,,,,5,\n", "line 2: item_id is empty"),
        (PLAIN + "u,a,,free,5,\n", "line 2: value is 'free', not a number"),
    ],
)
def test_a_flaw_is_named_with_its_place(saved, content, message):
    with pytest.raises(CarouselError, match=message):
        [*read_interactions(saved(content))]


def test_a_file_of_items_and_times_alone_needs_no_users(saved):
    path = saved("item_id,timestamp\na,2011-03-14T13:00+01:00\n")
    assert [*read_interactions(path)] == [Interaction("a", timestamp=NOON)]


def test_each_users_interactions_come_together_and_unchanged():
    pairs = [("x", "v"), ("y", None), ("y", "u"), ("x", None), ("w", "v"), ("y", None)]
    given = [Interaction(*pair, "view", at, NOON, f"e{at}") for at, pair in enumerate(pairs)]
    with by_user(given) as ordered:
        assert [*ordered] == [given[at] for at in (3, 1, 5, 2, 0, 4)]
