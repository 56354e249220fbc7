"""`simulate` on a table of preferences."""

import json

import pytest
from click.testing import CliRunner

from stream.cli.main import main

FLAGS = "--users users.csv --items items.csv --chances chances.csv --base-chance 0.01"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Germans like jazz and the French like soul. Half of each arrives in round 6."""
    monkeypatch.chdir(tmp_path)
    genres = {f"{genre}-{n}": (genre, n) for genre in ("jazz", "soul") for n in range(8)}
    items = [f"{i},{g}|music,{'6,' if n % 2 else ',5'}" for i, (g, n) in genres.items()]
    liked = [f"{'hans' if g == 'jazz' else 'odile'},{i},0.4" for i, (g, _) in genres.items()]
    (tmp_path / "users.csv").write_text("user_id,country\nhans,DE\nodile,FR\n")
    (tmp_path / "items.csv").write_text("\n".join(["item_id,tags,first_round,last_round", *items]))
    (tmp_path / "chances.csv").write_text("\n".join(["user_id,item_id,chance", *liked]))
    return tmp_path


def invoke(arguments):
    return CliRunner().invoke(main, ["simulate", *arguments.split()])


def test_attributes_rank_new_items_before_their_first_impression():
    done = invoke(f"{FLAGS} --rounds 6 --users-per-round 600 --size 2 --browse fading --json")
    assert done.exit_code == 0, done.output
    found = json.loads(done.stdout)
    assert found["best_fixed_list"]["expected_clicks"] == pytest.approx(1.7 * (0.4 + 0.01) / 2)
    learned = found["policies"]["logistic-ts"]
    assert 1.5 * 1.7 * 0.205 < learned["expected_clicks"] < 1.7 * 0.4
    regret = learned["cumulative_regret"]
    assert regret[5] - regret[4] < 0.2 * regret[0]  # the first round is blind


def test_the_shop_is_shown_beside_its_best_fixed_list():
    done = invoke("--world shop --browse fading --rounds 2 --users-per-round 100")
    assert done.exit_code == 0 and "best fixed list" in done.stdout


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("chances.csv", "user_id,item_id,chance\nhans,jazz-0,4\n", "line 2: chance is '4'"),
        ("chances.csv", "user_id,item_id,chance\nhans,pop,0.1\n", "item 'pop' is not in items.csv"),
        ("chances.csv", "user_id,item_id,chance\n" + "hans,jazz-0,0.1\n" * 2, "line 3: this user"),
        ("chances.csv", "user_id,item_id,chance\n", "has a header but no chances"),
        ("users.csv", "user_id\nhans\nhans\n", "line 3: user 'hans' is also at"),
        ("items.csv", "item_id,first_round,last_round\na,3,2\n", "line 2: last_round is before"),
    ],
)
def test_a_wrong_table_is_named_with_its_line(folder, name, text, message):
    (folder / name).write_text(text)
    done = invoke(FLAGS)
    assert done.exit_code == 2 and message in done.stderr and name in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--base-chance 0.1", "needs --chances"),
        ("--chances chances.csv", "needs --users and --items"),
        (f"{FLAGS} --base-chance nan", "expected a chance from 0 to 1"),
    ],
)
def test_wrong_flags_are_refused(arguments, message):
    done = invoke(arguments)
    assert done.exit_code == 2 and message in done.stderr


def test_a_round_with_no_active_item_earns_nothing(folder):
    (folder / "items.csv").write_text("item_id,first_round,last_round\na,2,2\n")
    (folder / "chances.csv").write_text("user_id,item_id,chance\nhans,a,0.3\nodile,a,0.3\n")
    found = json.loads(invoke(f"{FLAGS} --rounds 3 --users-per-round 10 --json").stdout)
    assert found["policies"]["logistic-ts"]["expected_clicks"] == pytest.approx(0.1)
