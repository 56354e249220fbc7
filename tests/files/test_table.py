import csv
import gzip
import json
import random
from importlib import import_module
from itertools import product

import pytest

from stream.errors import CarouselError
from stream.files import parquet, text
from stream.files.cells import FLAG, ID, NUMBER, TEXT
from stream.files.database import database
from stream.files.table import Reading, Table

zstd = import_module(text._ZSTD)

COLUMNS = {"user_id": ID, "item_id": ID, "score": NUMBER}
CLEAN = "user_id,item_id,score\n007,café,1.5\n9223372036854775809,NA,-0.25\n"
ROWS = [("007", "café", 1.5), ("9223372036854775809", "NA", -0.25)]


def read(path, columns=COLUMNS, on_bad=text.refuse, also=(), **options):
    batches = Table(path, columns, **options).batches(columns, on_bad)
    names = [*columns, *also]
    return [row for b in batches for row in zip(*(b[n].tolist() for n in names), strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "header case and spaces": CLEAN.replace("user_id,item_id,score", " User ID , itemId,SCORE"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Score for each user, March\nsep=,\n\n" + CLEAN,
    "spaces after commas": CLEAN.replace(",", ", ").replace("café", '"café"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("5\n", "5,\n"),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "two files end to end": CLEAN.replace("1.5\n", "1.5\nuser_id,item_id,score\n"),
    "a typographic minus": CLEAN.replace("-", "−"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "double colons": CLEAN.replace(",", "::"),
    "spaces": CLEAN.replace(",", "  "),
    "two spaces before a quote": CLEAN.replace("café", '  "café"'),
    "a trailing separator in the header alone": CLEAN.replace("score", "score,"),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "RecBole's types": CLEAN.replace("_id", "_id:token").replace("score", "score:float"),
    "JSON Lines": "\n".join(json.dumps(dict(zip(COLUMNS, row, strict=True))) for row in ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, form):
    assert read(saved(FORMS[form])) == ROWS


@pytest.mark.parametrize(
    ("content", "scores"),
    [
        ('a,score\nx,"1,234"\ny,"1,234.5"\nz,1.234\n', [1234, 1234.5, 1.234]),
        ("a;score\nx;1,234\ny;1.234,5\nz;1.234\nw;1 234,5\n", [1.234, 1234.5, 1234, 1234.5]),
        ("a;score\nx;1.234\n", [1.234]),
        ("a,score\nx,−1.234\ny,1.234\u00a0\n", [-1.234, 1.234]),
        ("a\tscore\nx\t−1.234\n", [-1.234]),
        ("a;score\nx;−1,234\n", [-1.234]),
        ('a;score\n"1,5";1.234\ny;0.5\n', [1.234, 0.5]),
    ],
)
def test_the_numbers_of_a_file_settle_its_decimal_mark(saved, content, scores):
    assert [score for (score,) in read(saved(content), {"score": NUMBER})] == scores


def test_a_number_that_reads_two_ways_is_refused(saved):
    with pytest.raises(CarouselError, match=r"line 2: score is '1,234'.*1234 or 1\.234"):
        read(saved("a\tscore\nx\t1,234\n"), {"score": NUMBER})


def test_each_bad_line_is_named_and_the_rest_keep_their_own_lines(saved):
    path = saved(
        'Title\n\nuser_id,item_id,score\nu,"two\nlines",1\n\nu,short\nu,i,n/a\n'
        'u,"cut off\nu,i,2\n,i,3\nu,i,4,5\nu,i,inf\nu,5" disk,6\n'
    )
    bad = []
    rows = read(path, on_bad=bad.append, also=["line"])
    assert rows == [("u", "two\nlines", 1, 4), ("u", "i", 2, 10), ("u", '5" disk', 6, 14)]
    assert {int(b.place.removeprefix(f"{path} line ")): b.detail for b in bad} == {
        7: "the table has 3 columns, but this row has 2",
        8: "score is 'n/a', not a number",
        9: "a quoted cell does not end properly; is the line cut off?",
        11: "user_id is empty",
        12: "the table has 3 columns, but this row has 4",
        13: "score is 'inf', not a number",
    }


def test_lines_are_numbered_alike_wherever_the_blocks_end(saved, monkeypatch):
    rng, lines, expected, broken = random.Random(0), ["user_id,item_id,score"], [], []
    for number in range(120):
        line = len(lines) + 1
        item = rng.choice(["plain", "a,b", "x\ny\nz", 'say "hi"', None, "broken"])
        if item is None:
            lines.append("")
        elif item == "broken":
            lines.append("u,i")
            broken.append(line)
        else:
            quoted = item.replace('"', '""')
            lines += f'u,"{quoted}",{number}'.split("\n")
            expected.append(("u", item, number, line))
    monkeypatch.setattr(text, "BLOCK", 100)
    bad = []
    assert read(saved("\n".join(lines)), on_bad=bad.append, also=["line"]) == expected
    assert [int(b.place.split()[-1]) for b in bad] == broken


@pytest.mark.parametrize("below", [0, 3])
def test_a_quote_that_never_closes_costs_only_its_own_line(saved, below):
    bad, path = [], saved('a,note\nw,\nx,"cut\n' + "y,\n" * below)
    assert read(path, {"a": ID}, bad.append) == [("w",), *[("y",)] * below]
    assert [b.place for b in bad] == [f"{path} line 3"]


def test_a_quote_that_closes_far_below_does_not_swallow_the_lines_between(saved):
    bad, path = [], saved('a,note\nx,"cut\n' + "y,\n" * 60 + 'z,5"\n')
    assert len(read(path, {"a": ID}, bad.append)) == 61
    assert [b.place for b in bad] == [f"{path} line 2"]


def test_a_long_cell_is_read_wherever_the_blocks_end(saved, monkeypatch):
    chart = "\n".join(f'<td class="size">{n}</td>' for n in range(300))
    path = saved(f'a,note\nx,"{chart.replace(chr(34), 2 * chr(34))}"\ny,short\n')
    monkeypatch.setattr(text, "BLOCK", 100)
    assert read(path, {"a": ID, "note": TEXT}) == [("x", chart), ("y", "short")]


def test_a_cell_that_holds_what_looks_like_rows_is_named(saved):
    path, notes = saved('a,b,c\nx,"Oak” shelf,1\ny,bin,2\nz,stone 12",3\n'), []
    read(path, {"a": ID}, reading=Reading(warn=notes.append))
    assert len(notes) == 1 and "line 2: a quoted cell holds 3 lines that look like rows" in notes[0]
    with pytest.raises(CarouselError, match=r"line 2: .* 62 lines .* past the limit of 50"):
        read(saved('a,b,c\nx,"cut\n' + "y,,\n" * 60 + 'z,5",1\n'), {"a": ID})


@pytest.mark.parametrize("query", [None, "FROM input"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "titles", [['"Oak" shelf', "bin", "mat"], ['"Oak” shelf', "bin", 'stone 12"'], ["a", "b", '"c']]
)
def test_quotes_between_tabs_need_no_escape(saved, titles, end, query):
    path = saved(f"title\tn{end}" + "".join(f"{title}\t{n}{end}" for n, title in enumerate(titles)))
    found = read(path, {"title": TEXT, "n": NUMBER}, reading=Reading(query=query))
    assert found == [(title, n) for n, title in enumerate(titles)]


@pytest.mark.parametrize("query", [None, "FROM input"])
def test_cells_between_tabs_may_still_be_quoted_as_spreadsheets_do_it(tmp_path, query):
    cells = ["plain", '"Oak" shelf', "a\tb", 'one\n"two"', 'one\n"']
    rows = [*product(cells, repeat=3)]
    with (tmp_path / "table.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(["abc", *rows])
    columns = dict.fromkeys("abc", TEXT)
    assert read(tmp_path / "table.tsv", columns, reading=Reading(query=query)) == rows


@pytest.mark.parametrize(
    ("cell", "value"), [(r'"a \"b\", c"', 'a "b", c'), (r'"c:\"', "c:\\"), ('"a ""b"""', 'a "b"')]
)
def test_quotes_may_be_escaped_as_spark_does_it_or_doubled(saved, cell, value):
    assert read(saved(f"a,b\n{cell},1\nx,2\n"), {"a": ID}) == [(value,), ("x",)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n", 1),
        CLEAN.replace("café", "'café'"),
        CLEAN.replace("1.5\n", "1.5\n  \n,,\n"),
    ],
)
def test_a_query_reads_csv_as_spreadsheets_save_it(saved, content):
    assert read(saved(content), reading=Reading(query="FROM input")) == ROWS


def test_a_query_takes_the_encoding_and_the_partitions_of_csv(saved, tmp_path):
    (tmp_path / "shop=01").mkdir()
    path = saved("a,b\nджаз,1\n".encode("cp1251"), "shop=01/table.csv")
    reading = Reading(encoding="cp1251", query="FROM input")
    assert read(path, {"a": ID, "shop": ID}, reading=reading) == [("джаз", "01")]


def test_a_query_unquotes_a_cell_far_below_the_header(saved):
    path = saved("a,b\n" + "x,y\n" * 30_000 + 'z,"12"" oak"\n')
    reading = Reading(query="FROM input WHERE a = 'z'")
    assert read(path, {"b": TEXT}, reading=reading) == [('12" oak',)]


def test_another_script_than_the_western_needs_its_encoding(saved):
    path, notes = saved("a\nx\nджаз\n".encode("cp1251")), []
    with pytest.raises(CarouselError, match=r"line 3 is not UTF-8.*--encoding cp1251"):
        read(path, {"a": ID})
    assert read(path, {"a": ID}, reading=Reading(encoding="cp1251")) == [("x",), ("джаз",)]
    with pytest.raises(CarouselError, match="line 3 is not utf-8"):
        read(path, {"a": ID}, reading=Reading(encoding="utf-8"))
    read(saved("a\nŁódź\n".encode("cp1250")), {"a": ID}, reading=Reading(warn=notes.append))
    assert "line 2 is not UTF-8, so it is read as Windows-1252" in notes[0]


@pytest.mark.parametrize(
    ("cells", "ids"), [("10.0 7", ["10", "7"]), ("1.0 1.10", ["1.0", "1.10"]), ("1.000", ["1.000"])]
)
def test_a_point_and_zero_is_dropped_from_ids_that_are_all_whole(saved, cells, ids):
    assert read(saved("a\n" + cells.replace(" ", "\n")), {"a": ID}) == [(each,) for each in ids]


def test_an_id_that_only_looks_like_another_is_named(saved):
    notes = []
    read(saved("a\nx\ncafe\u0301\n"), {"a": ID}, reading=Reading(warn=notes.append))
    assert len(notes) == 1 and "line 3: 'cafe\\u0301' has a hidden character" in notes[0]


def test_a_cut_off_zstd_file_is_not_taken_for_a_whole_one(saved):
    whole = zstd.compress("".join(["a\n", *(f"{n * n}\n" for n in range(60_000))]).encode())
    with pytest.raises(CarouselError, match="cut off"):
        read(saved(whole[: len(whole) // 2]), {"a": ID})


def test_a_cut_off_gzip_file_keeps_its_whole_lines_and_says_where_it_ends(saved):
    whole = gzip.compress(("user_id,item_id,score\n" + "u,i,1.25\n" * 1000).encode(), 0)
    bad = []
    rows = read(saved(whole[:4000]), on_bad=bad.append)
    assert len(rows) > 400 and set(rows) == {("u", "i", 1.25)}
    assert [(b.reason, int(b.place.split()[-1])) for b in bad] == [("cut_off", len(rows) + 2)]


def test_an_endless_line_is_skipped_and_named(saved, monkeypatch):
    monkeypatch.setattr(text, "LINE_LENGTH", 100)
    monkeypatch.setattr(text, "BLOCK", 30)
    bad = []
    path = saved(CLEAN.replace("1.5\n", "1.5\n" + "x" * 1000 + "\n"))
    assert read(path, on_bad=bad.append) == ROWS
    assert [(b.reason, b.place) for b in bad] == [("oversized", f"{path} line 3")]


@pytest.mark.parametrize("name", ["a[1]*?.parquet", "it's'); --.parquet", "score=9/t.parquet"])
def test_a_parquet_file_is_read_whatever_its_name(tmp_path, name):
    with database() as db:
        rows = "(7, 9223372036854775807, 1.5), (8, 1, NULL)"
        query = f'SELECT * FROM (VALUES {rows}) t("User ID", item_id, score)'
        db.sql(query).write_parquet(str(tmp_path / "a1xy.parquet"))
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((tmp_path / "a1xy.parquet").read_bytes())
    bad = []
    assert read(path, on_bad=bad.append) == [("7", "9223372036854775807", 1.5)]
    assert [(b.place, b.detail) for b in bad] == [(f"{path} row 2", "score is empty")]


@pytest.mark.parametrize("step", [700, 2048, 5000])
def test_parquet_parts_cover_every_row_once(tmp_path, monkeypatch, step):
    with database() as db:
        numbers = db.sql("SELECT range AS score FROM range(9000)")
        numbers.write_parquet(str(tmp_path / "t.parquet"), row_group_size=2048)
    monkeypatch.setattr(parquet, "_CELLS", step)
    found = read(tmp_path / "t.parquet", {"score": NUMBER}, also=["line"])
    assert found == [(number, number + 1) for number in range(9000)]


def test_whole_floats_in_parquet_are_the_same_ids_as_integers(tmp_path):
    with database() as db:  # as pandas leaves a column of integers with a gap
        db.sql("SELECT 7::DOUBLE AS user_id").write_parquet(str(tmp_path / "t.parquet"))
    assert read(tmp_path / "t.parquet", {"user_id": ID}) == [("7",)]


@pytest.mark.parametrize("content", ["1::2::5\n3::4::5\n", "1 2  5\n 3 4 5\n", "1\t2\n3\t4\n"])
def test_a_file_with_no_header_is_read_by_position(saved, content):
    ids = {"user_id": ID, "item_id": ID}
    assert read(saved(content), ids, headless=list(ids)) == [("1", "2"), ("3", "4")]


def test_optional_columns_may_be_absent_or_empty_but_not_wrong(saved):
    columns, bad = {"a": ID, "on": FLAG.optional, "absent": NUMBER.optional}, []
    rows = read(saved("a,on\nx,TRUE\ny,\nz,0\nw,maybe\n"), columns, bad.append)
    assert rows == [("x", True, None), ("y", None, None), ("z", False, None)]
    assert len(bad) == 1


def test_an_optional_number_may_be_missing_as_r_and_numpy_write_it(saved):
    columns, bad = {"a": ID, "p": NUMBER.optional}, []
    rows = read(saved("a,p\nNA,NA\nx,nan\ny, \nz,#DIV/0!\n"), columns, bad.append)
    assert rows == [("NA", None), ("x", None), ("y", None)] and len(bad) == 1


def test_duckdb_may_not_fetch_extensions():
    with database() as db:
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
        assert db.sql(query).fetchall() == [("false",), ("false",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user_id,sku,score\n", "has no column item_id. Its header reads 'user_id, sku, score'"),
        ("user_id,item_id,score,Score\n", "two columns named score"),
        (b"PK\x03\x04....", "Excel workbook"),
        ("\n<!DOCTYPE html>\n<h1>502 Bad Gateway</h1>\n", "is HTML or XML"),
        ('user_id\titem_id\tscore\n"u"\t"i"\t"1', r"line 2: .* cut off\? Fix the line"),
        (b"PAR1 and no more", "cannot be read"),
        (CLEAN + "u,i,3 4\n", "line 4: score is '3 4', not a number"),
        (CLEAN + "Total,2,1.25\n\n", "line 4: it looks like a row of totals"),
        (CLEAN + "u,\\N,1\n", "line 4: item_id is .N, which stands for no value"),
        (CLEAN + "u,1.23457E+18,1\n", "line 4: item_id is 1.23457E.18, an id that lost digits"),
        (CLEAN + "u,i,x\n", "line 4: score is 'x', not a number. Fix the line"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(saved, content, message):
    with pytest.raises(CarouselError, match=message):
        read(saved(content))
