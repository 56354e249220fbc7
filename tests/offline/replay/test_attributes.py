"""Attributes in logs, and warm starts with a half-life."""

import pytest

from stream import Recommender
from tests.offline.replay.logs import T0, click, impression, refusal, replay, write

GREEDY = {"policy.exploration": 0, "xquad.kind": "off"}
SHOWN = [(f"r{n}", country, "ab"[country == "FR"]) for n, country in enumerate(["DE", "FR"] * 150)]


def slots(cell):
    """Germans click a and the French b. `cell` gives a row's last cells by its country."""
    return [
        f"{name},{item},{position},{int(item == liked)},{cell(country)}"
        for name, country, liked in SHOWN
        for position, item in enumerate("ab", 1)
    ]


def firsts(model, *requests):
    asked = [{"request_id": "q", "explain": True, **fields} for fields in requests]
    responses = Recommender.load(model, GREEDY).rank(asked)
    assert all(response.scores[0] > response.scores[1] for response in responses)  # and no tie
    return [response.items[0] for response in responses]


@pytest.mark.parametrize("form", ["messages", "table", "users"])
def test_a_saved_model_knows_the_attributes_wherever_they_stood(tmp_path, form):
    header, flags = "request_id,item_id,position,click", ["--attributes", "country"]
    if form == "messages":
        lines, flags = [click(name, liked) for name, _, liked in SHOWN], []
        lines += [impression(n, 0, ["a", "b"], attributes={"country": c}) for n, c, _ in SHOWN]
    elif form == "table":
        lines = [f"{header},country", *slots(str)]
    else:
        lines = [f"{header},user_id", *slots(str.lower)]
        flags += ["--users", write(tmp_path / "users.csv", ["user_id,country", "de,DE", "fr,FR"])]

    replay(write(tmp_path / "log", lines), *flags, "--save-model", tmp_path / "model")

    requests = ({"attributes": {"country": country}} for country in ("DE", "FR"))
    assert firsts(tmp_path / "model", *requests) == ["a", "b"]


def test_context_items_are_learned_through_the_items_table(tmp_path):
    lines = ["request_id,item_id,position,click,context_items", *slots(lambda c: f"{c}1|{c}2")]
    pages = [f"{country}{n}" for country in ("DE", "FR") for n in (1, 2, 3)]
    lines += [f"pages,{page},{position},0," for position, page in enumerate(pages, 1)]
    items = write(tmp_path / "items.csv", ["item_id,shelf", *(f"{p},{p[:2]}" for p in pages)])

    replay(write(tmp_path / "log", lines), "--items", items, "--save-model", tmp_path / "model")

    requests = ({"context_items": [page], "candidates": ["a", "b"]} for page in ("DE1", "FR2"))
    assert firsts(tmp_path / "model", *requests) == ["a", "b"]


def test_unused_columns_missing_attributes_and_ignored_fields_are_named(tmp_path):
    table = write(tmp_path / "log.csv", ["request_id,item_id,position,click,country", *slots(str)])
    messages = write(tmp_path / "log.jsonl", [impression("r"), impression("s", attributes="DE")])

    assert "not used: country." in str(replay(table)["warnings"])
    assert "--attributes device" in refusal(table, "--attributes", "device")
    assert "line 2: attributes: Expected" in str(replay(messages)["warnings"])


def test_one_carousel_dated_2099_does_not_wipe_a_model_with_a_half_life(tmp_path):
    lines = [impression(f"r{n}", n, ["b", "a"]) for n in range(100)]
    lines += [click(f"r{n}", "a", n) for n in range(100)]
    lines += [impression("stray", 4_070_908_800 - T0, ["b", "a"]), click("stray", "b", 4e9)]
    flags = "--set", "policy.half_life=7d", "--save-model", tmp_path / "model", "--window", "9999d"

    result = replay(write(tmp_path / "log", lines), *flags)

    assert "future, up to 2099-01-01" in str(result["warnings"])
    assert firsts(tmp_path / "model", {}) == ["a"]
