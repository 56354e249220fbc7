"""Columns of tables as attributes."""

import json

import pytest

from stream import config
from stream.core.user_context import UserContext
from stream.errors import CarouselError
from stream.files.database import database
from stream.files.features import users_file
from stream.files.items import read_items


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return tmp_path / "table.csv"

    return save


def described(path, *names):
    return [attributes for _, _, attributes in read_items(path, names or None).rows]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "-2", "", "NA"], [1.5, -2, None, None]),
        (["1,5", "1.234,5"], [1.5, 1234.5]),
        (["01067", "10115"], ["01067", "10115"]),
        (["8|27", "11", "a | b|"], [["8", "27"], "11", ["a", "b"]]),
        (["TRUE", "false"], [True, False]),
        (["DE", "NA", "7"], ["DE", "NA", "7"]),
        (["12.03.2024", "13.03.2024"], ["12.03.2024", "13.03.2024"]),
        (["['a', 'b']", "[]"], [["a", "b"], []]),
        (["['a b' 'c']", "[1 2]", "[np.int64(7)]"], [["a b", "c"], ["1", "2"], ["7"]]),
        (["DE", "NULL", r"\N"], ["DE", None, None]),
    ],
)
def test_a_column_is_read_by_what_it_holds(saved, cells, values):
    path = saved("item_id;x\n" + "".join(f"i{n};{cell}\n" for n, cell in enumerate(cells)))

    assert described(path) == [{"x": value} for value in values]


def test_text_among_numbers_is_refused_with_a_way_on(saved):
    path = saved("item_id,size\na,38\nb,40\nc,42\nd,XL\n")

    with pytest.raises(CarouselError, match=r"line 5: size is 'XL', not a number.*size:text"):
        read_items(path)
    assert [row["size"] for row in described(path, "size:text")] == ["38", "40", "42", "XL"]
    with pytest.raises(CarouselError, match=r"line 2: price is '\$9.50', not a number"):
        read_items(saved("item_id,price\na,$9.50\n"))


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("number", ["1,119.99 USD", "19 USD", "5.50USD", ""], [1119.99, 19, 5.5, None]),
        ("number", ["1.119,99\u00a0zł", "1.200 zł", "-5,5 zł"], [1119.99, 1200, -5.5]),
        ("number", ["R$ 9,50", "R$12"], [9.5, 12]),
        ("number", ["CHF 9.50", "CHF 12", "7"], [9.5, 12, 7]),
        ("list", ["gift, gold", "gold", "a,b|c", ""], [["gift", "gold"], ["gold"], [*"abc"], None]),
        ("list", [r"Cups\, mugs, Sale", "['a, b']"], [["Cups, mugs", "Sale"], ["a, b"]]),
    ],
)
def test_units_and_commas_get_a_note_with_the_type_that_reads_them(saved, kind, cells, values):
    path = saved("item_id;x\n" + "".join(f"i{n};{cell}\n" for n, cell in enumerate(cells)))

    (note,) = read_items(path).notes

    assert f"x is read as categories, such as {cells[0]!r}" in note and f"x:{kind}" in note
    assert described(path, f"x:{kind}") == [{"x": value} for value in values]
    assert not read_items(path, [f"x:{kind}"]).notes and not read_items(path, ["x:text"]).notes


@pytest.mark.parametrize(("first", "second"), [("5 USD", "5 EUR"), ("500 g", "1 kg")])
def test_a_second_unit_is_refused(saved, first, second):
    message = f"line 3: x is '{second}', not a number in {first.split()[1]}"
    with pytest.raises(CarouselError, match=message):
        described(saved(f"item_id,x\na,{first}\nb,{second}\n"), "x:number")


def test_item_messages_keep_their_attributes_and_types(saved):
    own = {"genre": "jazz", "price": 9.5, "zip": "10115", "tags": ["a"], "new": True}
    lines = [{"item_id": "a", "attributes": own}, {"item_id": "b", "active": False}]

    assert described(saved("\n".join(map(json.dumps, lines)))) == [own, None]
    with pytest.raises(CarouselError, match=r"line 1: .*attribute 'size'"):
        described(saved('{"item_id": "a", "attributes": {"size": {"eu": 38}}}'))


def test_the_types_in_item_messages_are_named_so_that_a_quoted_number_shows(saved):
    own = [{"price": 9.5, "year": 1999, "tags": ["a"]}, {"price": "4.50", "genre": "soul"}]
    lines = (json.dumps({"item_id": f"i{n}", "attributes": each}) for n, each in enumerate(own))

    types = read_items(saved("\n".join(lines))).types

    assert types == {"price": "number and text", "year": "number", "tags": "list", "genre": "text"}


@pytest.mark.parametrize(
    ("labels", "brand"), [('{"brand": "A"}', "A"), ('[{"brand": "A"}]', ["A"])]
)
def test_other_objects_are_left_out_until_their_fields_are_named(saved, labels, brand):
    path = saved(f'{{"item_id": "a", "Labels": {labels}}}')

    table = read_items(path)

    assert table.rows == [("a", True, {"Labels": None})] and "Labels.FIELD" in table.notes[0]
    assert described(path, "Labels.brand") == [{"Labels.brand": brand}]


def test_any_header_is_just_a_name_and_a_data_frames_index_is_none(saved):
    path = saved(',item_id,line,"size ("")",Größe\n0,a,x,1,y\n')

    assert described(path) == [{"line": "x", 'size (")': 1, "Größe": "y"}]


def test_what_is_left_out_is_named(saved):
    path = saved(f"item_id,text,url\na,{'x' * 300},u\nb,short,v\n")

    table = read_items(path, ["text"])

    assert [row[2] for row in table.rows] == [{"text": None}, {"text": "short"}]
    assert "not used: url." in table.notes[0] and "1 cells of text" in table.notes[1]
    with pytest.raises(CarouselError, match="no column colour"):
        read_items(path, ["colour"])


def test_parquet_gives_numbers_booleans_and_lists(tmp_path):
    with database() as db:
        query = "SELECT 7 item_id, 2.5::DOUBLE price, true sale, ['a', 'b'] tags"
        db.sql(query).write_parquet(str(tmp_path / "items.parquet"))

    assert described(tmp_path / "items.parquet") == [
        {"price": 2.5, "sale": True, "tags": ["a", "b"]}
    ]


def test_a_users_file_gives_the_named_columns(saved, caplog):
    path = str(saved("user_id,Country,email\nu,DE,u@example.org\n"))

    def find(names):
        return users_file(config.load({"users.file": path, "users.attributes": names}))("u")

    assert find("country") == UserContext(attributes={"country": "DE"})
    assert "not used: email." in caplog.text
    with pytest.raises(CarouselError, match="no column device"):
        find("country,device")
    with pytest.raises(CarouselError, match="--attributes; its columns are user_id, Country"):
        find("")


def test_words_are_read_as_they_stand_and_cut_at_the_limit(saved):
    long = "word " * 1000 + "end"
    table = read_items(
        saved(f'item_id,Title,description\na,1984,{long}\nb,2001,"Mug | red, big"\n')
    )

    assert [attributes for _, _, attributes in table.rows] == [
        {"Title": "1984", "description": long[:4000]},
        {"Title": "2001", "description": "Mug | red, big"},
    ]
    (note,) = table.notes
    assert note.endswith("1 cells of description were cut to 4,000 characters.")


@pytest.mark.parametrize(
    "cell", ["[0.1, -2]", "[ 0.1 -2. ]", "{0.1,-2}", "0.1|-2", "0.1,-2", "1e-1 -2", "[0.1,\n -2]"]
)
def test_an_embedding_is_a_list_of_numbers_and_no_attribute(saved, cell):
    table = read_items(saved(f'item_id,price,Embedding\na,1,"{cell}"\nb,2,\nc,3,[]\n'))

    assert {name: own.tolist() for name, own in table.embeddings.items()} == {"a": [0.1, -2]}
    assert table.types == {"price": "number"} and not table.notes


@pytest.mark.parametrize(
    "cell, message",
    [
        ("[1 2 3]", "line 3: embedding has 3 numbers, but that of 'a' has 2"),
        ("[1 ... 3]", "line 3: embedding is '.1 ... 3.', not a list of 2 to 2,048 finite"),
        ("[1 nan]", "line 3: embedding is"),
        ("|".join("1" * 2049), "line 3: embedding is"),
    ],
    ids=["length", "abridged", "nan", "too long"],
)
def test_a_bad_embedding_is_named_with_its_line(saved, cell, message):
    with pytest.raises(CarouselError, match=message):
        read_items(saved(f"item_id,embedding\na,[1 2]\nb,{cell}\n"))


def test_a_column_of_that_name_with_no_lists_is_an_attribute(saved):
    assert described(saved("item_id,embedding\na,resin\n")) == [{"embedding": "resin"}]
