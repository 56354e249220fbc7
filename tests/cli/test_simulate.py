import json

import pytest
from click.testing import CliRunner

from stream.cli.main import main

SMALL = "--world small --rounds 5 --users-per-round 400 --size 5"
FILES = "--users users.csv --items items.csv --rounds 4 --users-per-round 200"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "users.csv").write_text("segment,dim_0\na,-1\nb,1\n")
    (tmp_path / "items.csv").write_text("dim_0,dim_1\n2,0\n-2,0\n0,-3\n")
    return tmp_path


def invoke(arguments):
    return CliRunner().invoke(main, ["simulate", *arguments.split()])


def result(arguments):
    done = invoke(f"{arguments} --json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_compares_policies_over_seeds_and_plots_them(folder):
    found = result(f"{SMALL} --policy logistic-ts,random --seeds 2 --seed 7 --plot regret.png")
    learned, blind = (found["policies"][name] for name in ("logistic-ts", "random"))
    assert len(learned["cumulative_regret"]) == 5
    assert learned["low"][-1] < learned["cumulative_regret"][-1] < blind["cumulative_regret"][-1]
    assert (found["xquad"], found["feedback"], found["visible"]) == ("off", "attention", 3)
    assert blind["feedback"] == "prefix"
    assert (folder / "regret.png").read_bytes().startswith(b"\x89PNG")
    alone = result(f"{SMALL} --seed 8")["policies"]["logistic-ts"]
    assert alone["cumulative_regret"][-1] == learned["regret_by_seed"][1]


def test_takes_users_and_weights_from_files():
    regret = result(f"{FILES} --size 1")["policies"]["logistic-ts"]["cumulative_regret"]
    # Each user's chances are 0.881, 0.119 and 0.047, and the first round is blind.
    assert regret[0] == pytest.approx(200 * (0.881 - 1.047 / 3), rel=0.15)
    assert regret[-1] - regret[-2] < 5


def test_a_list_that_holds_every_item_has_no_regret():
    regret = result(FILES)["policies"]["logistic-ts"]["cumulative_regret"]
    assert regret[-1] == pytest.approx(0, abs=1e-3)


def test_a_sweep_trades_clicks_for_the_tail(folder):
    flags = "--lambda 0.99,0 --set xquad.default_preference=1 --plot sweep.svg"
    plain, diverse = result(f"{SMALL} {flags}")["sweep"]["logistic-ts"]
    assert (plain["lambda"], diverse["lambda"]) == (0, 0.99)
    assert diverse["aplt"] > plain["aplt"] and diverse["reward"] < plain["reward"]
    assert "<svg" in (folder / "sweep.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--policy random,ts-seg-niave", "Did you mean ts-seg-naive?"),
        ("--users users.csv", "Give both --users and --items"),
        (f"{FILES} --world small", "Give both --users and --items"),
        ("--lambda 0,1.5", "expected numbers from 0 to 1"),
        ("--lambda nan", "expected numbers from 0 to 1"),
        ("--size 0", "rank.size cannot be"),
        ("--plot regret.txt", "must end in one of .png"),
        ("--plot nowhere/regret.png", "there is no folder nowhere"),
        ("--users-per-round 1000000 --size 100", "Lower --users-per-round"),
    ],
)
def test_a_mistake_is_refused_before_any_run(arguments, message):
    done = invoke(arguments)
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("items.csv", "dim_0,dim_1\n1,2\n1e300,2\n", "Item 1 has a weight past the limit"),
        ("users.csv", "dim_0\n1\nabc\n", "users.csv line 3"),
        ("items.csv", "dim_0,dim_1\n1,2\n1,x\n", "items.csv line 3"),
        (
            "items.csv",
            "dim_0,dim_1,dim_2\n1,2,3\n",
            "needs 2 weights with the bias last, but the header in line 1",
        ),
    ],
)
def test_a_wrong_file_is_named_with_its_line(folder, name, text, message):
    (folder / name).write_text(text)
    done = invoke(FILES)
    assert done.exit_code == 2 and message in done.stderr and name in done.stderr
