import csv
import json
from math import log2
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from stream.cli.main import main
from stream.config.ranking import XquadSettings
from stream.offline import rerank as offline
from tests.diversity.test_xquad import plain_xquad
from tests.files.exports import save

# Ten items, so h1 and h2 are the head. Ann's share of the tail is 0, and Bo's is 0.8.
INTERACTIONS = ["ann,h1", "ann,h2", "cy,h1", "cy,h2", "bo,h1", "bo,h2"]
INTERACTIONS += [f"bo,t{number}" for number in range(1, 9)]
SCORES = {"h1": 9, "h2": 8, "t1": 7, "t2": 5}


def scores_of(*users, scores=SCORES):
    return [f"{user},{item},{score}" for user in users for item, score in scores.items()]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(scores, *flags, interactions=INTERACTIONS):
    Path("scores.csv").write_text("\n".join(["user_id,item_id,score", *scores]))
    Path("past.csv").write_text("\n".join(["user_id,item_id", *interactions]))
    files = ["--scores", "scores.csv", "--interactions", "past.csv", "--out", "out.csv"]
    return CliRunner().invoke(main, ["rerank", *files, "--json", *map(str, flags)])


def rerank(*arguments, **files):
    result = invoke(*arguments, **files)
    assert result.exit_code == 0, result.output
    lists = {}
    for row in csv.DictReader(Path("out.csv").read_text().splitlines()):
        lists.setdefault(row["user_id"], []).append(row["item_id"])
        assert int(row["position"]) == len(lists[row["user_id"]])
    return lists, json.loads(result.stdout)


def test_a_user_gets_the_tail_by_their_own_share_of_it():
    Path("later.csv").write_text("user_id,item_id\nbo,t1\nbo,t1\nbo,other\ncy,h1\n")
    flags = ["--xquad", "binary", "--lambda", 0.5, "--size", 2, "--held-out", "later.csv"]
    lists, summary = rerank(scores_of("ann", "bo"), *flags)
    assert lists == {"ann": ["h1", "h2"], "bo": ["t1", "h1"]}  # for Bo, 0.5 + 0.8 > 1 + 0.2
    assert summary["before"] == {"arp": 3, "aplt": 0, "aclt": 0, "tail_coverage": 0, "ndcg": 0}
    assert summary["after"] == pytest.approx(
        {
            "arp": 2.5,
            "aplt": 0.25,
            "aclt": 0.5,
            "tail_coverage": 1 / 8,
            "ndcg": 1 / (1 + 1 / log2(3)),
        }
    )


def test_raw_scores_are_not_scaled():
    lists, _ = rerank(scores_of("bo"), "--lambda", 0.5, "--size", 2, "--raw-scores")
    assert lists == {"bo": ["h1", "h2"]}


def test_new_users_take_the_default_and_new_items_are_tail():
    scores = scores_of("new", scores={"h1": 2, "fresh": 1})
    lists, summary = rerank(scores, "--lambda", 1, "--set", "xquad.default_preference=0.9")
    assert lists == {"new": ["fresh", "h1"]}
    assert (summary["new_users"], summary["new_items"], summary["head_items"]) == (1, 1, 2)


def test_equal_scores_keep_the_order_of_the_file_and_repeats_their_highest():
    scores = ["bo,t3,1", "ann,h2,0", "bo,t1,1", "bo,t4,0", "bo,t2,1", "bo,t4,2", "bo,t3,1"]
    assert rerank(scores, "--lambda", 0.5)[0] == {"bo": ["t4", "t3", "t1", "t2"], "ann": ["h2"]}


@pytest.mark.parametrize("mark", ["-inf", "-3.4028235e+38", "-9999", "NaN", "nan", ""])
def test_scores_that_mark_a_filtered_item_are_left_out_and_counted(mark):
    expected, plain = rerank(scores_of("ann", "bo"))
    lists, summary = rerank([f"cy,known,{mark}", *scores_of("ann", "bo"), f"bo,t3,{mark}"])
    assert (lists, summary) == (expected, plain | {"masked_scores": 2})


@pytest.mark.parametrize("name", ["cold.json", "cold.parquet"])
def test_the_nan_of_a_cold_item_is_left_out_in_any_format(name):
    rows = [{"user_id": "bo", "item_id": "t3", "score": float("nan")}]
    cold = save(Path(name), [*rows, {"user_id": "cy", "item_id": "t3", "score": 0.5}])
    lists, summary = rerank(["bo,h1,-1"], "--scores", cold)
    assert (lists, summary["masked_scores"]) == ({"bo": ["h1"], "cy": ["t3"]}, 1)


def test_scores_that_are_merely_low_are_kept():
    lists, _ = rerank(scores_of("bo", scores={"h1": -10, "h2": -500, "t1": -2000}), "--lambda", 0)
    assert lists == {"bo": ["h1", "h2", "t1"]}


def test_scores_may_be_in_several_files_with_other_names():
    Path("more.json").write_text('{"user": "bo", "rec": {"sku": "t1"}, "score": 1}')
    flags = "--scores", "more.json", "--column", "item_id=rec.sku"
    assert rerank(["ann,h1,1"], *flags)[0] == {"ann": ["h1"], "bo": ["t1"]}


def test_a_query_reads_the_scores():
    query = "SELECT user_id, unnest(split(item_id, '+')) AS item_id, score FROM input"
    assert rerank(["ann,h1+h2,1"], "--query", query)[0] == {"ann": ["h1", "h2"]}


def test_with_no_interactions_the_order_stands():
    lists, _ = rerank(scores_of("bo"), "--lambda", 1, interactions=[])
    assert lists == {"bo": list(SCORES)}


def test_held_out_interactions_of_other_users_give_no_ndcg():
    Path("later.csv").write_text("user_id,item_id\nzed,t1\n")
    assert rerank(scores_of("bo"), "--held-out", "later.csv")[1]["after"]["ndcg"] is None


@pytest.mark.parametrize("kind", ["binary", "smooth", "smooth-count"])
def test_shuffled_rows_over_many_blocks_give_the_plain_formula(kind, monkeypatch):
    monkeypatch.setattr(offline, "_BLOCK", 20)
    rng = np.random.default_rng(0)
    items = ["h1", "h2", *(f"t{number}" for number in range(1, 30))]
    scores = {
        f"u{user}": {item: rng.normal() for item in rng.permutation(items)[: rng.integers(1, 32)]}
        for user in range(30)
    }
    rows = [row for user in scores for row in scores_of(user, scores=scores[user])]
    flags = ["--xquad", kind, "--lambda", 0.8, "--size", 5, "--candidates", 10]
    lists, _ = rerank(rng.permutation(rows), *flags, "--set", "xquad.default_preference=0.4")
    for user, own in scores.items():
        best = sorted(own, key=own.get, reverse=True)[:10]
        tail, settings = [item[0] == "t" for item in best], XquadSettings(kind=kind, weight=0.8)
        order = plain_xquad([own[item] for item in best], tail, 0.4, 5, settings)
        assert lists[user] == [best[place] for place in order]


@pytest.mark.parametrize(
    ("scores", "flags", "message"),
    [
        (scores_of("bo"), ["--lambda", 1.5], "xquad.lambda cannot be '1.5'"),
        (scores_of("bo"), ["--lambda", "nan"], "xquad.lambda cannot be 'nan'"),
        (scores_of("bo"), ["--xquad", "soft"], "expected one of"),
        (scores_of("bo"), ["--out", "scores.csv"], "would overwrite the input"),
        (scores_of("bo"), ["--out", "nowhere/out.csv"], "there is no folder"),
        (["bo,h1,1", "bo,h2,high"], [], "scores.csv line 3: score is 'high', not a number"),
        (["bo,h1,nan"], [], "no scores but those that mark a filtered item or are missing"),
        (["bo,h1,1"], ["--query", "SELECT user_id, item_id FROM input"], "no column score"),
        (["bo,h1,inf"], [], "scores.csv line 2: score is 'inf', not a number"),
        (["bo,h1,-inf"], [], "no scores but those that mark a filtered item"),
        ([], [], "no scores"),
        (scores_of("bo"), ["--column", "score=p"], "no table has a column p"),
        (scores_of("bo"), ["--held-out", "later*"], "later* does not exist"),
        (scores_of("bo"), ["--encoding", "ansi-ish"], "--encoding cannot be"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(scores, flags, message):
    result = invoke(scores, *flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("out.csv").exists()
