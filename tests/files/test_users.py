import struct

import pytest

from stream.batch import NO_SEGMENT, segment_key
from stream.core.user_context import UserContext
from stream.errors import CarouselError
from stream.files.items import read_items, read_weights
from stream.files.table import Reading
from stream.files.users import read_users


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file.csv").write_text(content)
        return tmp_path / "file.csv"

    return save


def test_users_are_found_by_id(saved):
    table = read_users(saved("dim_1;User ID;segment;dim_0\n2,5;007;a;1\n4;7;;3\n"))
    assert table.find("007") == UserContext(features=struct.pack("2f", 1, 2.5), segment="a")
    assert table.find("7") == UserContext(features=struct.pack("2f", 3, 4))
    assert table.find("8") is None
    assert table.users.segments.tolist() == [segment_key("a"), NO_SEGMENT]


def test_users_without_ids_are_their_row_numbers(saved):
    table = read_users(saved("segment,dim_0\n5,0.5\n\n6,1.5\n"))
    assert (list(table.ids), list(table.segments)) == (["0", "1"], ["5", "6"])
    assert table.users.features.tolist() == [[0.5], [1.5]]


def test_users_may_have_segments_alone(saved):
    assert read_users(saved("user_id,segment\nu,s\n")).find("u") == UserContext(segment="s")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user_id,dim_0\nu,1\nu,2\n", r"line 3: user 'u' is also at .* line 2"),
        ("dim_0,dim_2\n1,2\n", "no column dim_1"),
        ("dim_0,dim_1\n1,n/a\n", "line 2: dim_1 is 'n/a'"),
        ("dim_0\n1e300\n", "line 2: dim_0"),
        ("user_id,age\nu,3\n", "no column dim_0 or segment"),
        ("user_id,dim_0\n", "no users"),
    ],
)
def test_a_bad_users_file_is_refused(saved, content, message):
    with pytest.raises(CarouselError, match=message):
        read_users(saved(content))


@pytest.mark.parametrize("last", ["dim_2", "bias", "2"])
def test_the_bias_is_the_last_weight_under_any_of_its_names(saved, last):
    assert read_weights(saved(f"dim_0,dim_1,{last}\n1,2,-3\n")).tolist() == [[1, 2, -3]]


@pytest.mark.parametrize(
    ("content", "items"),
    [
        ("Item ID,active\n007,no\nb,\n", [("007", False), ("b", True)]),
        ("007\n\nhits, 2026\n", [("007", True), ("hits, 2026", True)]),
        ("active rock\njazz\n", [("active rock", True), ("jazz", True)]),
        ("dim_0,dim_1\n1,2\n3,4\n", [("0", True), ("1", True)]),
    ],
)
def test_items_come_from_a_table_a_list_or_weights(saved, content, items):
    assert read_items(saved(content)).rows == [(*item, None) for item in items]


@pytest.mark.parametrize(
    "content",
    [
        *["sku\n1\n2\n3\n", "SKU\njazz\n", "Artikel\na1\nb2\n", "sku,name\na1,x\nb2,y\n"],
        'Handle,Body\nmug,"Glazed\nby hand\nand fired"\ncup,Tin\n',
        "Products\nHandle;Title\nmug;Mug\ncup;Cup\n",
        "sku|name\nmug|Mug\n",
    ],
)
def test_a_table_with_other_names_is_not_taken_for_a_list(saved, content):
    with pytest.raises(CarouselError, match="no column item_id"):
        read_items(saved(content))


def test_a_row_with_the_status_active_is_not_taken_for_the_header(saved):
    with pytest.raises(CarouselError, match=r"no column item_id. Its header reads 'Handle,Status'"):
        read_items(saved("Handle,Status\nmug,active\n"))


def test_of_an_ids_whole_rows_the_last_counts_with_a_note(saved):
    table = read_items(saved("item_id,price\na,1\nb,2\nb,2\na,3\n"))
    assert table.rows == [("a", True, {"price": 3}), ("b", True, {"price": 2})]
    assert len(table.notes) == 1 and "line 5: item 'a' is also at" in table.notes[0]


@pytest.mark.parametrize(("column", "first"), [("active", (False, None)), ("x", (True, {"x": 0}))])
def test_a_later_row_that_would_empty_a_cell_needs_a_choice(saved, column, first):
    path = saved(f"item_id,{column}\na,0\na,\n")
    with pytest.raises(CarouselError, match=f"line 3: item 'a' .* line 2, .* {column}.* --keep"):
        read_items(path, reading=Reading({}))
    assert read_items(path, keep="first").rows == [("a", *first)]
    assert read_items(path, keep="last").rows == [("a", True, first[1] and {"x": None})]


def test_items_and_categories_that_look_alike_are_named(saved, caplog):
    table = read_items(saved("item_id,genre\nSKU1,Jazz\nsku1,jazz\n"))
    assert "'SKU1' and 'sku1' look alike" in caplog.text
    assert "'Jazz' and 'jazz' look alike" in table.notes[0]


def test_the_files_of_one_table_may_order_their_columns_differently(tmp_path):
    (tmp_path / "a.csv").write_text("user_id,dim_0\nu,1\n")
    (tmp_path / "b.csv").write_text("dim_0;segment;user_id\n2,5;s;v\n")
    assert read_users(tmp_path).find("v") == UserContext(
        features=struct.pack("f", 2.5), segment="s"
    )
    (tmp_path / "c.csv").write_text("user_id,dim_0\nw,1\nv,1\n")
    with pytest.raises(CarouselError, match=r"c.csv line 3: user 'v' is also at .*b.csv line 2"):
        read_users(tmp_path)
