import gzip
import json
import random

import pytest

from stream.files.database import database
from tests.offline.replay.logs import (
    ITEMS,
    T0,
    click,
    impression,
    refusal,
    replay,
    rewards,
    rows,
    write,
)

HEADER = "request_id,item_id,position,click"


def test_rows_are_the_observed_prefixes(tmp_path):
    events = [impression("none"), impression("one", 1), impression("two", 2)]
    events += [click("one", "b"), click("two", "b"), click("two", "f"), click("two", "f", 9)]
    result, found = rows(write(tmp_path / "log.jsonl", events))
    assert rewards(found) == {"none": "000", "one": "010", "two": "010001"}
    assert found[-1] == ("two", "f", 6, 1)
    assert (result["impressions"], result["clicks"], result["rows"]) == (3, 3, 12)
    assert result["slots"][1] == {"position": 2, "shown": 3, "rows": 3, "clicks": 2, "ctr": 2 / 3}
    assert result["ctr"]["value"] == 2 / 9


def test_an_impressions_own_visible_beats_the_flag(tmp_path):
    log = write(tmp_path / "log.jsonl", [impression("own", visible=4.0), impression("flag")])
    assert rewards(rows(log, "--visible", 1)[1]) == {"own": "0000", "flag": "0"}


def test_rejects_are_counted_and_named_and_the_rest_goes_on(tmp_path):
    lines = [
        impression("r"),
        click("r", "a", -600),
        click("r", "b", 601),
        click("r", "z"),
        click("nobody", "a"),
        '{"type": "click", "request_id": "r", "item_',
        {"type": "pageview"},
        impression("empty", items=[]),
        impression("r", 1200),
        "",
        impression("when", timestamp="soon"),
        '{"type": "impression", "request_id": "\\ud800", "items": ["a"]}',
    ]
    log = write(tmp_path / "log.jsonl", lines)
    result, found = rows(log, "--rejects", tmp_path / "rejects")
    assert rewards(found) == {"r": "100"}
    assert result["repeated_impressions"] == 1
    expected = {
        "late_click": [3],
        "item_not_shown": [4],
        "no_impression": [5],
        "malformed": [6],
        "unknown_type": [7],
        "invalid": [8, 11, 12],
    }
    assert result["rejected"] == {reason: len(at) for reason, at in expected.items()}
    places = {reason: [e["place"] for e in each] for reason, each in result["examples"].items()}
    assert places == {reason: [f"{log} line {n}" for n in at] for reason, at in expected.items()}
    assert len((tmp_path / "rejects").read_text().splitlines()) == 8


def test_an_id_used_again_much_later_is_another_carousel(tmp_path):
    events = [impression("r"), impression("r", 5000), click("r", "b", 5001)]
    assert rewards(rows(write(tmp_path / "log.jsonl", events))[1]) == {"r": "000010"}


def test_an_impression_takes_features_and_propensities_from_its_response(tmp_path):
    answer = {"type": "response", "features": [1, 2], "propensities": [0.1] * 12}
    events = [impression("same") | answer, impression("same", items=ITEMS[:5])]
    events += [impression("other") | answer, impression("other", items=ITEMS[::-1])]
    result = replay(write(tmp_path / "log.jsonl", events))
    assert (result["with_features"], result["with_propensities"]) == (2, 1)


def test_the_users_file_fills_in_features(tmp_path):
    log = write(tmp_path / "log.jsonl", [impression("a", user_id=7), impression("b", user_id="07")])
    users = write(tmp_path / "users.csv", ["user_id,dim_0", "7,0.5"])
    assert replay(log, "--users", users)["with_features"] == 1


def test_events_without_types_or_timestamps_keep_the_files_order(tmp_path):
    events = [{"request_id": name, "items": ITEMS} for name in ("z", 12345678901234567890, "007")]
    result, found = rows(write(tmp_path / "dump", [*events, {"request_id": "z", "item_id": "a"}]))
    assert [*rewards(found).items()] == [
        ("z", "100"),
        ("12345678901234567890", "000"),
        ("007", "000"),
    ]
    assert "no timestamp" in result["warnings"][0]


def test_one_id_on_endless_events_is_cut_short(tmp_path):
    result = replay(write(tmp_path / "log.jsonl", [click("r", "a")] * 2009 + [impression("r")]))
    assert (result["clicks"], result["rejected"]) == (1, {"too_many_events": 10})


def test_every_form_of_one_log_gives_the_same_result(tmp_path):
    rng, events, slots, click_rows = random.Random(0), [], [], []
    for number in range(150):
        name, items, at = f"{number:03}", rng.sample(ITEMS, 5), rng.randrange(50)
        fields = {"user_id": str(number % 9), "features": [rng.randrange(8) / 4, number % 2]}
        events.append(impression(name, at, items, propensities=[0.125] * 5, **fields))
        for position, item in enumerate(items, 1):
            if clicked := rng.random() < 0.2:
                events.append(click(name, item, at))  # as a table of slots has it
                click_rows.append(f"{name},{item},{T0 + at}")
            cells = name, item, position, int(clicked), T0 + at, number % 9, 0.125
            slots.append(",".join(map(str, [*cells, *fields["features"]])))
    header = f"{HEADER},timestamp,user_id,propensity,dim_0,dim_1"
    flags = "--policy", "logistic-ts", "--draws", 2
    expected = rows(write(tmp_path / "log.jsonl", events), *flags)
    assert expected[0]["policies"]["logistic-ts"]["estimates"]["ips"]["value"] > 0

    rng.shuffle(events)
    rng.shuffle(slots)
    first, second = write(tmp_path / "1.jsonl", events[::2]), write(tmp_path / "2.gz", events[1::2])
    second.write_bytes(gzip.compress(second.read_bytes()))
    table = write(tmp_path / "table.csv", [header, *slots])
    with database() as db:
        db.read_csv(str(table), dtype={"request_id": "VARCHAR"}).write_parquet(f"{table}.parquet")
    german = [line.replace(",", ";").replace(".", ",") for line in [header.upper(), "", *slots]]
    forms = [
        [second, first],
        [table],
        [tmp_path / "table.csv.parquet"],
        [
            write(tmp_path / "a.csv", [header, *slots[::2]]),
            write(tmp_path / "b.csv", [header, *slots[1::2]]),
        ],
        [write(tmp_path / "excel.csv", ["\ufeffMarch;;", *german])],
        [
            write(tmp_path / "shown.csv", [header.replace("click", "ignored"), *slots]),
            write(tmp_path / "clicks.csv", ["request_id,item_id,timestamp", *click_rows]),
        ],
    ]
    for files in forms:
        result, found = rows(*files, *flags)
        result["warnings"] = [note for note in result["warnings"] if "used: ignored." not in note]
        assert (result, found) == expected, files


def test_a_tables_slots_keep_their_positions_around_a_bad_row(tmp_path):
    lines = [HEADER, "r,a,1,0", "r,b,two,0", "r,c,3,0", "r,d,4,1", "r,e,4,0", "r,f,5,0", "r,a,1,0"]
    result, found = rows(write(tmp_path / "log.csv", lines), "--policy", "logistic-ts")
    assert found == [("r", "a", 1, 0), ("r", "c", 3, 0), ("r", "d", 4, 1)]
    assert result["rejected"] == {"conflicting_slot": 1, "invalid": 1}


def test_positions_from_zero_need_their_flag(tmp_path):
    log = write(tmp_path / "log.csv", [HEADER, "r,a,0,1", "r,b,1,0"])
    assert "line 2: position is 0" in refusal(log) and "--first-position 0" in refusal(log)
    assert rows(log, "--first-position", 0)[1] == [("r", "a", 1, 1), ("r", "b", 2, 0)]
    assert replay(log, "--first-position", 1)["rejected"] == {"invalid": 1}


def test_a_date_that_reads_two_ways_needs_its_flag(tmp_path):
    log = write(tmp_path / "log.csv", [f"{HEADER},timestamp", "r,a,1,1,03/04/2025"])
    assert "line 2: 03/04/2025" in refusal(log) and "--dates dmy" in refusal(log)
    assert replay(log, "--dates", "dmy")["start"] == "2025-04-03T00:00:00Z"


def test_columns_may_have_other_names(tmp_path):
    table = write(tmp_path / "log.csv", ["request_id,SKU,item_id,position,click", "r,a,x,1,1"])
    lines = write(tmp_path / "log.jsonl", [impression("r"), click("r", None) | {"sku": "a"}])
    for log in (table, lines):
        assert rows(log, "--column", "item_id=sku")[1][0] == ("r", "a", 1, 1)
    assert "no log has a column code" in refusal(table, "--column", "item_id=code")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no events"),
        (HEADER, "no events"),
        ("request_id,item_id,rank,click\nr,a,1,0", "--column OURS=THEIRS"),
        (json.dumps([impression("r")])[:-1], "is it cut off?"),
        ("item_id,position,click,user_feature_0\n1,1,0,x", "--format obd"),
    ],
)
def test_what_is_no_log_is_refused(tmp_path, content, message):
    assert message in refusal(write(tmp_path / "log", [content]))


def test_a_log_of_nothing_but_rejects_still_reports(tmp_path):
    log = write(tmp_path / "log.jsonl", [click("r", "a"), "garbage"])
    result = replay(log, "--policy", "logistic-ts", "--report", tmp_path / "page.html")
    assert (result["impressions"], result["rejected"]) == (0, {"malformed": 1, "no_impression": 1})
